"""The public catalogue made ready for matching, which takes a second and so is stored beside it."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from mmap import mmap
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from zlib_ng.zlib_ng import crc32

from modelid.catalog import read_catalog, serving
from modelid.catalog.store import CATALOG_FILE
from modelid.match import entry_traits, shape_index
from modelid.match.entry_traits import EntryTraits
from modelid.match.shape_index import ShapeIndex
from modelid.support.array_files import Content, mapped, pack_arrays, prefixed, unpack_arrays, within
from modelid.support.files import shipped, write_atomically

INDEX_FILE = "catalog-index.npz"


class PublicIndex(NamedTuple):
    """`lines` are the catalogue's, an entry each. `markers` has a list for each entry, in JSON."""

    lines: list[bytes]
    shapes: ShapeIndex
    traits: EntryTraits
    markers: bytes


@cache
def public_index() -> PublicIndex:
    return stored_index() or _built_index()


def stored_index() -> PublicIndex | None:
    """None if it is missing or damaged, or was built from another catalogue or by other code."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        arrays = unpack_arrays(shipped("datasets") / INDEX_FILE)
        text = mapped(shipped("datasets") / CATALOG_FILE)
        if arrays["sources"].tolist() == _checksums(text):
            lines = _lines(text)
            shapes = ShapeIndex.from_arrays(within("shapes", arrays), len(lines))
            traits = EntryTraits(**within("traits", arrays))
            return PublicIndex(lines, shapes, traits, arrays["markers"].tobytes())
    return None


def write_index() -> Path:
    folder, index = shipped("datasets"), _built_index()
    arrays = prefixed("shapes", index.shapes.arrays()) | prefixed("traits", index.traits._asdict())
    arrays["markers"] = np.frombuffer(index.markers, np.int8)
    arrays["sources"] = np.array(_checksums((folder / CATALOG_FILE).read_bytes()), np.int64)
    write_atomically(folder / INDEX_FILE, pack_arrays(arrays))
    return folder / INDEX_FILE


def _built_index() -> PublicIndex:
    path = shipped("datasets") / CATALOG_FILE
    catalog = read_catalog(path)
    markers = msgspec.json.encode([entry.markers for entry in catalog])
    return PublicIndex(_lines(mapped(path)), ShapeIndex.build(catalog), EntryTraits.of(catalog), markers)


def _lines(text: mmap) -> list[bytes]:
    return [line for line in iter(text.readline, b"") if not line.isspace()]


def _checksums(catalog: Content) -> list[int]:
    return checksums(catalog, (module.__file__ for module in (serving, shape_index, entry_traits)))


def checksums(catalog: Content, sources: Iterable[Path | str | None]) -> list[int]:
    """Of all that an index is made from. Git may check the sources out with either line ending."""
    texts = (Path(source or "").read_bytes() for source in sources)
    return [crc32(catalog), *(crc32(text.replace(b"\r", b"")) for text in texts)]
