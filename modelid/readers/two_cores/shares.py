"""Cut a Chrome trace's file into shares, so that two processes can each read some.

A cut is a guess at where two events meet. A wrong one leaves a share that is no list of events, and
then, as after any damage, the file is read from its start in the usual way.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import count, takewhile

from msgspec import Struct
from msgspec.structs import replace

from modelid.readers import profilers
from modelid.readers.formats import HEAD_BYTES
from modelid.readers.pytorch import json_trace
from modelid.readers.pytorch.collector import Collector
from modelid.readers.pytorch.kineto import finished
from modelid.readers.pytorch.kineto_events import SAMPLE_BYTES, syntax_of
from modelid.readers.streams.compression import Inflater, compression_of
from modelid.readers.streams.json_events import Ending, EventReader
from modelid.readers.streams.stream import CHUNK_BYTES, ByteStream
from modelid.trace import Trace

# Gives as many bytes as asked for, or all that are left, from an offset.
_ReadAt = Callable[[int, int], bytes]

MOST_SHARES = 1024
_LEAST_SHARE_BYTES = 1 << 20
_CUT_WINDOWS = (4 << 10, 1 << 20)
# More than most traces inflate. The last share takes whatever is left.
_INFLATION = 50


class IrregularError(Exception):
    """The shares do not add up to the file."""


class ReadShare(Struct):
    """What one process found. `ending` is set if it read the last events."""

    collector: Collector
    faults: set[str]
    ending: Ending | None = None

    def joined(self, other: "ReadShare") -> "ReadShare":
        """What both processes found. This part's collector takes in the other's."""
        self.collector.merge(other.collector)
        return ReadShare(self.collector, self.faults | other.faults, self.ending or other.ending)


class Shares:
    """Reads numbered shares of one Chrome trace's file.

    Each process inflates all of a packed file, which is quick, and decodes only its own shares.
    """

    def __init__(self, descriptor: int) -> None:
        # The processes share the descriptor, so neither may move it.
        read_at: _ReadAt = partial(os.pread, descriptor)
        packing = compression_of(read_at(HEAD_BYTES, 0))
        self.is_packed = packing is not None
        self._read_at, first = (_Inflated(read_at, packing) if packing else read_at for _ in range(2))
        sizes: list[int] = []
        stream = ByteStream(_tallied(_chunks(first, 0), sizes))
        head = stream.peek(HEAD_BYTES)
        is_json = json_trace.is_json(head) and not profilers.recognise(head)
        opening = json_trace.find_events(stream) if is_json else None
        if opening is None or opening.has_nodes:
            raise IrregularError
        self._header = opening.header
        self._syntax = syntax_of(stream.peek(SAMPLE_BYTES))
        self._start = sum(sizes) - len(stream.read_at_least(0))
        size = os.fstat(descriptor).st_size * (_INFLATION if packing else 1)
        self._share_bytes = max(_LEAST_SHARE_BYTES, size // MOST_SHARES + 1)
        self._is_last = False
        self.count = size // self._share_bytes + 1

    def read(self, numbers: Iterable[int]) -> ReadShare:
        """Read some shares, in rising order."""
        part = ReadShare(Collector(), set())
        for number in numbers:
            offset = self._start + number * self._share_bytes
            start = self._cut(offset) if number else offset
            limit, self._is_last = offset + self._share_bytes, number == self.count - 1
            if start is None or (start > limit and not self._is_last):
                continue
            reader = EventReader(ByteStream(self._share(start, max(start, limit))), self._syntax)
            for events in reader.batches():
                part.collector.add(events)
            outcome = reader.outcome
            if (
                outcome.dropped
                or part.collector.has_brackets
                or not (self._is_last or outcome.trailer == b"]")
            ):
                raise IrregularError
            part.faults |= outcome.faults
            part.ending = outcome if self._is_last else part.ending
        part.collector.flush()
        return part

    def finish(self, whole: ReadShare) -> Trace:
        """The trace, given what was found in all shares."""
        if whole.ending is None:
            raise IrregularError
        return finished(whole.collector, replace(whole.ending, faults=whole.faults), self._header)

    def _share(self, start: int, limit: int) -> Iterator[bytes]:
        """The events up to the first cut past `limit`, closed like a list; or the rest of the file."""
        for offset in range(start, limit, CHUNK_BYTES):
            yield self._read_at(min(CHUNK_BYTES, limit - offset), offset)
        end = None if self._is_last else self._cut(limit)
        self._is_last = end is None
        yield from _chunks(self._read_at, limit) if end is None else [self._read_at(end - limit, limit), b"]"]

    def _cut(self, offset: int) -> int | None:
        """Where the first event ends that another follows."""
        for window in _CUT_WINDOWS:
            text = self._read_at(window, offset)
            if found := self._syntax.boundary.search(text):
                return offset + found.start() + 1
            if len(text) < window:
                return None
        raise IrregularError


class _Inflated:
    """Reads a packed file's content at offsets that never go back."""

    def __init__(self, read_at: _ReadAt, packing: str) -> None:
        self._inflater = Inflater(ByteStream(_chunks(read_at, 0)), packing)
        self._stream = ByteStream(self._inflater)
        self._offset = 0

    def __call__(self, size: int, offset: int) -> bytes:
        while self._offset < offset and (
            skipped := self._stream.read(min(CHUNK_BYTES, offset - self._offset))
        ):
            self._offset += len(skipped)
        data = self._stream.peek(size)
        if self._inflater.damage:
            raise IrregularError
        return data


def _chunks(read_at: _ReadAt, start: int) -> Iterator[bytes]:
    return takewhile(bool, (read_at(CHUNK_BYTES, offset) for offset in count(start, CHUNK_BYTES)))


def _tallied(chunks: Iterable[bytes], sizes: list[int]) -> Iterator[bytes]:
    for chunk in chunks:
        sizes.append(len(chunk))
        yield chunk
