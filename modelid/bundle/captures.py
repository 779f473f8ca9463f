"""Labelled traces on disk: xz-compressed JSON Lines, one capture a line."""

import hashlib
import lzma
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from modelid.bundle.folded_order import decode_order, encode_order
from modelid.bundle.manifest import FormatNumber
from modelid.errors import ModelIdError
from modelid.trace import Collective, Header, KernelUse, Launch, OpRow, Trace
from modelid.trace.timeline import Item, Timeline

CORPUS_FORMAT = 2
# The `device` of a capture that comes from a LABELS.csv.
USER_DEVICE = "user"


class Labels(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    """What is known of a capture; None is unlabelled.

    Attributes:
        name: The model's name, which is its catalogue entry's if it has one.
        group: Captures of one group are never on both sides of a split.
        domain: One of `DOMAINS`, or `NO_MODEL`; likewise `architecture`.
        scale: The bucket, where `params` is not known.
        run: What was recorded, such as `forward`, `training` or `generate`.
    """

    name: str
    group: str
    family: str | None = None
    lineage: str | None = None
    domain: str | None = None
    architecture: str | None = None
    params: int | None = None
    scale: str | None = None
    precision: str | None = None
    run: str | None = None
    device: str | None = None


@dataclass(frozen=True)
class Capture:
    labels: Labels
    trace: Trace


_NO_ORDER = msgspec.Raw(b"null")


class _Record(msgspec.Struct, omit_defaults=True):
    """Format 1 ends at `truncated`. `scalars` and the orders refer to `rows` and `launches` by position."""

    format: int
    labels: Labels
    rows: list[tuple[str, msgspec.Raw, msgspec.Raw, int]]
    has_counts: bool = True
    kernels: dict[str, tuple[int, float]] = {}
    modules: dict[str, int] = {}
    sources: list[str] = []
    annotations: dict[str, int] = {}
    truncated: bool = False
    scalars: list[tuple[int, tuple[str, ...]]] = []
    order: msgspec.Raw = _NO_ORDER
    launches: list[tuple[Launch, tuple[int, float]]] = []
    launch_order: msgspec.Raw = _NO_ORDER
    header: Header | None = None
    collectives: list[tuple[Collective, int]] = []
    top_rows_only: bool = False


def _frozen(dims: Any) -> Any:
    return tuple([_frozen(item) if type(item) is list else item for item in dims])


def _raw(value: object) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(value))


# Rows repeat their types and shapes. Sharing them makes a corpus quicker to read, and far smaller to pickle.
@lru_cache(maxsize=1 << 16)
def _types(text: bytes) -> tuple[str, ...]:
    return msgspec.json.decode(text, type=tuple[str, ...])


@lru_cache(maxsize=1 << 16)
def _dims(text: bytes) -> Any:
    return _frozen(msgspec.json.decode(text))


def _single_calls(rows: Iterable[OpRow]) -> list[OpRow]:
    return [row if row.calls == 1 else OpRow(row.name, row.types, row.dims, 1, row.scalars) for row in rows]


def _stored(order: Timeline[Item] | None, items: Sequence[Item]) -> msgspec.Raw:
    text = encode_order(order, items)
    return msgspec.Raw(text) if text else _NO_ORDER


def _encode(capture: Capture) -> bytes:
    trace = capture.trace
    rows = sorted(trace.rows, key=repr)
    launches = sorted((launch, use[:2]) for launch, use in trace.launches.items())
    # The device's name is the header's only free text, and no fit reads it.
    header = trace.header._replace(device=None)
    plain = _Record(
        1,
        capture.labels,
        [(row.name, _raw(row.types), _raw(row.dims), row.calls) for row in rows],
        trace.has_counts,
        {name: use[:2] for name, use in trace.kernels.items()},
        dict(trace.modules),
        sorted(trace.sources),
        dict(trace.annotations),
        trace.truncated,
    )
    record = msgspec.structs.replace(
        plain,
        scalars=[(position, row.scalars) for position, row in enumerate(rows) if row.scalars],
        order=_stored(trace.op_order, _single_calls(rows)),
        launches=launches,
        launch_order=_stored(trace.launch_order, [launch for launch, _ in launches]),
        header=None if header == Header() else header,
        collectives=sorted(trace.collectives.items()),
        top_rows_only=trace.top_rows_only,
    )
    # A table that format 1 can hold keeps that format, and so the digest that its bundles recorded.
    if record != plain:
        record.format = CORPUS_FORMAT
    return msgspec.json.encode(record, order="deterministic") + b"\n"


def _decode(record: _Record) -> Capture:
    scalars = dict(record.scalars)
    rows = tuple(
        OpRow(sys.intern(name), _types(bytes(types)), _dims(bytes(dims)), calls, scalars.get(position, ()))
        for position, (name, types, dims, calls) in enumerate(record.rows)
    )
    launches = {launch: KernelUse(*use) for launch, use in record.launches}
    order, launch_order = (
        bytes(raw) if raw != _NO_ORDER else b"" for raw in (record.order, record.launch_order)
    )
    trace = Trace(
        rows=rows,
        has_counts=record.has_counts,
        kernels={name: KernelUse(*use) for name, use in record.kernels.items()},
        modules=record.modules,
        sources=frozenset(record.sources),
        annotations=record.annotations,
        truncated=record.truncated,
        launches=launches,
        op_order=decode_order(order, _single_calls(rows)) if order else None,
        launch_order=decode_order(launch_order, list(launches)) if launch_order else None,
        header=record.header or Header(),
        collectives=dict(record.collectives),
        top_rows_only=record.top_rows_only,
    )
    return Capture(record.labels, trace)


def pack_captures(captures: Iterable[Capture]) -> bytes:
    return lzma.compress(b"".join(map(_encode, captures)))


def unpack_captures(packed: bytes, path: Path) -> list[Capture]:
    """The captures in the content of a file. `path` names it in errors."""
    try:
        lines = lzma.decompress(packed)
        numbers = msgspec.json.Decoder(FormatNumber).decode_lines(lines)
        if any(line.format > CORPUS_FORMAT for line in numbers):
            raise ModelIdError(f"{path}: written by a newer modelid; upgrade modelid to read it")
        return list(map(_decode, msgspec.json.Decoder(_Record).decode_lines(lines)))
    except (TypeError, lzma.LZMAError, msgspec.DecodeError) as error:
        raise ModelIdError(f"{path}: cannot read the captures: {error}") from error


def corpus_hash(captures: Iterable[Capture]) -> str:
    """A digest of the captures' content, whatever their order and compression."""
    digests = sorted(hashlib.sha256(_encode(capture)).digest() for capture in captures)
    return hashlib.sha256(b"".join(digests)).hexdigest()
