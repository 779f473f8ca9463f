"""The public catalogue made ready for traces without shapes. It is stored, like its shape index."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from modelid.catalog import Checkpoint, read_catalog
from modelid.catalog import checkpoint as description
from modelid.catalog.store import CATALOG_FILE
from modelid.match import entry_columns, expected, layer_misfit, popularity
from modelid.match.entry_columns import EntryColumns
from modelid.match.public_index import checksums
from modelid.ops import tally
from modelid.support.array_files import mapped, pack_arrays, unpack_arrays
from modelid.support.files import shipped, write_atomically

INDEX_FILE = "passes-index.npz"


class CountIndex(NamedTuple):
    columns: EntryColumns
    families: frozenset[str]

    @classmethod
    def build(cls, catalog: Sequence[Checkpoint], is_own: Sequence[bool]) -> "CountIndex":
        return cls(EntryColumns.of(catalog, is_own), frozenset(entry.family for entry in catalog))


def stored_index() -> CountIndex | None:
    """None if it is missing or damaged, or was built from other data or by other code."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        arrays = unpack_arrays(shipped("datasets") / INDEX_FILE)
        if arrays.pop("sources").tolist() == _checksums():
            families = msgspec.json.decode(arrays.pop("families").tobytes(), type=frozenset[str])
            return CountIndex(EntryColumns(**arrays), families)
    return None


def write_index() -> Path:
    folder = shipped("datasets")
    catalog = read_catalog(folder / CATALOG_FILE)
    expected.counted_passes.cache_clear()
    columns, families = CountIndex.build(catalog, [False] * len(catalog))
    names = np.frombuffer(msgspec.json.encode(sorted(families)), np.int8)
    arrays = {**columns._asdict(), "families": names, "sources": np.array(_checksums(), np.int64)}
    write_atomically(folder / INDEX_FILE, pack_arrays(arrays))
    return folder / INDEX_FILE


def _checksums() -> list[int]:
    folder, code = (
        shipped("datasets"),
        (description, entry_columns, expected, layer_misfit, popularity, tally),
    )
    texts = (folder / expected.PASSES_FILE, popularity.TIERS_FILE, *(module.__file__ for module in code))
    return checksums(mapped(folder / CATALOG_FILE), texts)
