"""Read and write corpora: folders of labelled traces, with their catalogue."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from modelid.bundle.captures import Capture, Labels, pack_captures, unpack_captures
from modelid.catalog import Checkpoint
from modelid.catalog.store import CATALOG_FILE, read_catalog
from modelid.errors import ModelIdError
from modelid.fields import DOMAINS, NO_MODEL
from modelid.support.files import write_atomically

__all__ = ["CORPUS_GLOB", "Base", "Capture", "Labels", "read_captures", "read_corpus", "write_captures"]

CORPUS_GLOB = "*.jsonl.xz"


@dataclass(frozen=True)
class Base:
    """A corpus and its catalogue. Teaching needs only the latter, and a bundle without the base neither."""

    captures: Sequence[Capture] = ()
    catalog: Sequence[Checkpoint] = ()

    @property
    def labels(self) -> list[Labels]:
        """The labels of the captures or, without captures, of the entries, and one for each domain."""
        if self.captures or not self.catalog:
            return [capture.labels for capture in self.captures]
        listed = (
            Labels(
                name=entry.name,
                group=entry.lineage,
                family=entry.family,
                lineage=entry.lineage,
                domain=entry.domain,
                architecture=entry.architecture,
            )
            for entry in self.catalog
        )
        known = (*DOMAINS, NO_MODEL)
        return [*listed, *(Labels(name=domain, group=domain, domain=domain) for domain in known)]

    @classmethod
    def read(cls, folder: Path) -> "Base":
        if not (captures := read_corpus(folder)):
            raise ModelIdError(f"{folder}: it holds no captures")
        return cls(captures, read_catalog(folder / CATALOG_FILE))


def write_captures(path: Path, captures: Iterable[Capture]) -> None:
    write_atomically(path, pack_captures(captures))


def read_captures(path: Path) -> list[Capture]:
    try:
        return unpack_captures(path.read_bytes(), path)
    except OSError as error:
        raise ModelIdError(f"{path}: cannot read the captures: {error}") from error


def read_corpus(folder: Path) -> list[Capture]:
    return [capture for path in sorted(folder.glob(CORPUS_GLOB)) for capture in read_captures(path)]
