"""Named arrays in an .npz file. Equal arrays give equal bytes, and reading runs no code."""

import io
import mmap
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.npyio import NpzFile
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
Content = bytes | mmap.mmap
_MOST_BYTES = 1 << 30


def pack_arrays(arrays: Mapping[str, Any], *, compress: bool = False) -> bytes:
    archive = io.BytesIO()
    (np.savez_compressed if compress else np.savez)(archive, **arrays)
    return archive.getvalue()


def mapped(path: Path) -> mmap.mmap:
    """A file's content without a copy. Only for the package's files: overwriting one in use is fatal."""
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def unpack_arrays(source: bytes | Path, is_wanted: Callable[[str], bool] | None = None) -> Arrays:
    """The arrays in an .npz file or its content, or those whose names are wanted.

    Raises:
        ValueError: The content is anything else, a pickle included.
    """
    try:
        with (
            io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file,
            NpzFile(file, allow_pickle=False) as archive,
        ):
            assert archive.zip
            if sum(member.file_size for member in archive.zip.infolist()) > _MOST_BYTES:
                raise ValueError("the arrays take over 1 GiB")
            return {name: np.asarray(archive[name]) for name in filter(is_wanted, archive.files)}
    except (zipfile.BadZipFile, zlib.error, EOFError, MemoryError, RuntimeError) as error:
        raise ValueError(f"the arrays cannot be read: {error}") from error


def prefixed(prefix: str, arrays: Mapping[str, NDArray[Any]]) -> Arrays:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def within(prefix: str, arrays: Mapping[str, NDArray[Any]]) -> Arrays:
    return {name[len(prefix) + 1 :]: array for name, array in arrays.items() if name.startswith(f"{prefix}.")}
