"""Write and read the files of a bundle's folder, so that it holds the whole old bundle or the whole new one.

Each new file is first written under a hidden name that carries its checksum. Replacing the manifest, which
lists the checksums, then switches to all of them in one step. Only after that do they get their own names.
"""

import os
import re
from collections.abc import Container, Mapping
from contextlib import suppress
from pathlib import Path

from zlib_ng.zlib_ng import crc32

from modelid.bundle.manifest import ARRAYS, BACKGROUND, CATALOG, MANIFEST, OWN_CAPTURES
from modelid.errors import ModelIdError

# Format 1 had a copy of the op layouts.
_BUNDLE_FILES = frozenset({MANIFEST, OWN_CAPTURES, CATALOG, ARRAYS, BACKGROUND, "layouts.json"})
_PENDING = re.compile(r"\..+\.[0-9a-f]{8}\.pending")


def _pending(folder: Path, name: str, checksum: int) -> Path:
    return folder / f".{name}.{checksum:08x}.pending"


def read_checked(folder: Path, name: str, checksums: Mapping[str, int]) -> bytes:
    """The content of a file that the manifest lists. Raises ValueError unless it has its checksum."""
    with suppress(FileNotFoundError):
        content = _pending(folder, name, checksums.get(name, 0)).read_bytes()
        if crc32(content) == checksums.get(name):
            return content
    content = (folder / name).read_bytes()
    if crc32(content) != checksums.get(name):
        raise ValueError(f"{name} does not match its checksum")
    return content


def check_destination(folder: Path, expected: Container[str] = ()) -> None:
    """Raise unless the folder can be written, and is new, a bundle, or empty but for `expected` files."""
    # Imported here, so that opening a bundle is no slower.
    import tempfile

    try:
        target = folder.resolve()
        if target.exists() and not target.is_dir():
            raise ModelIdError(f"{folder}: a file, but a bundle is a folder")
        if target.is_dir():
            names = {path.name for path in target.iterdir() if path.name not in expected}
            is_empty = all(map(_PENDING.fullmatch, names))
            # Other tools have a manifest.json too, and a damaged bundle may lack a file.
            ours = {name for name in _BUNDLE_FILES if name in names or any(target.glob(f".{name}.*.pending"))}
            if not is_empty and len(ours) < 2:
                raise ModelIdError(f"{folder}: not a bundle, so it is not replaced; name a new folder")
        Path(tempfile.mkdtemp(dir=next(path for path in (target, *target.parents) if path.exists()))).rmdir()
    except OSError as error:
        raise ModelIdError(f"{folder}: cannot write: {error.strerror or error}") from error


def save_bundle(folder: Path, files: Mapping[str, bytes]) -> None:
    """Put `files`, which include the manifest, in place of the folder's bundle. Its other files stay."""
    pending = {name: _pending(folder, name, crc32(content)) for name, content in files.items()}
    try:
        folder.resolve().mkdir(parents=True, exist_ok=True)
        _write_all({pending[name]: content for name, content in files.items()})
        for name in sorted(files, key=lambda name: name != MANIFEST):
            pending[name].replace(folder / name)
        for path in list(folder.iterdir()):
            if path.name in _BUNDLE_FILES.difference(files) or _PENDING.fullmatch(path.name):
                path.unlink()
    except OSError as error:
        raise ModelIdError(f"{folder}: cannot write: {error.strerror or error}") from error


def _write_all(files: Mapping[Path, bytes]) -> None:
    """Write all of the files or none. One that is there may be the old bundle's, whose save was cut short."""
    missing = [
        path for path, content in files.items() if not (path.exists() and path.read_bytes() == content)
    ]
    try:
        for path in missing:
            with path.open("wb") as stream:
                stream.write(files[path])
                stream.flush()
                os.fsync(stream.fileno())
    except BaseException:
        for path in missing:
            path.unlink(missing_ok=True)
        raise
