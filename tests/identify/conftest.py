import pytest

from modelid import Predictor


@pytest.fixture(scope="session")
def predictor():
    return Predictor()
