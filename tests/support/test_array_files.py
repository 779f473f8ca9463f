import time

import numpy as np
import pytest

from modelid.support import array_files
from modelid.support.array_files import pack_arrays, unpack_arrays

ARRAYS = {"a": np.arange(3, dtype=np.int8), "größe": np.arange(5.0), "two.axes": np.eye(3, dtype=np.float32)}


@pytest.mark.parametrize("compress", [False, True])
def test_arrays_come_back_whole_from_bytes_that_do_not_depend_on_the_time(compress, monkeypatch):
    packed = pack_arrays(ARRAYS, compress=compress)
    np.testing.assert_equal(unpack_arrays(packed), ARRAYS)
    monkeypatch.setattr(time, "time", lambda: 2e9)
    assert pack_arrays(ARRAYS, compress=compress) == packed


def test_arrays_past_the_limit_are_not_unpacked(monkeypatch):
    monkeypatch.setattr(array_files, "_MOST_BYTES", 10**6)
    with pytest.raises(ValueError, match="take over"):
        unpack_arrays(pack_arrays({"zeros": np.zeros(10**6)}, compress=True))


def test_only_the_wanted_arrays_are_unpacked():
    assert list(unpack_arrays(pack_arrays(ARRAYS), lambda name: "." in name)) == ["two.axes"]
