"""From what a user names as a model to a local bundle folder."""

import os
from pathlib import Path

from modelid.files import shipped


def locate_bundle(model: str | os.PathLike[str] | None) -> Path:
    if model is None:
        return shipped("models")
    return Path(model).expanduser()
