"""Split an XPlane's bytes into parts that can be decoded one at a time.

Decoded whole, a plane takes ten times its size. Nearly all of it is the events of its lines.
"""

from collections.abc import Iterator
from typing import Any

from modelid.errors import ModelIdError
from modelid.readers.profilers.xla.schema import DAMAGED, parse

LENGTH_DELIMITED = 2
_FIXED_BYTES = {1: 8, 5: 4}
# The tags of a plane's lines and of a line's events.
_LINES, _EVENTS = 3 << 3 | LENGTH_DELIMITED, 4 << 3 | LENGTH_DELIMITED
_BATCH_BYTES = 256 << 10


class StreamedPlane:
    """A plane whose events are decoded a batch at a time.

    `without_events` is the rest of it, in which each line has only its name and its start.
    """

    def __init__(self, data: bytes | bytearray) -> None:
        self._data = data
        self._batches: list[tuple[int, int, int]] = []
        self.without_events = parse("Plane", b"")
        try:
            for tag, start, content, end in _runs(data, 0, len(data), None):
                if tag == _LINES:
                    self._add_line(content, end)
                else:
                    self.without_events.MergeFrom(parse("Plane", data[start:end]))
        except IndexError:
            raise ModelIdError(DAMAGED) from None

    def batches(self) -> Iterator[tuple[int, Any]]:
        """A line's number and some of its events, for all of them in turn. Their stats are still bytes."""
        for line, start, end in self._batches:
            yield line, parse("Batch", self._data[start:end]).events

    def _add_line(self, start: int, end: int) -> None:
        number, line = len(self.without_events.lines), self.without_events.lines.add()
        for tag, first, _, last in _runs(self._data, start, end, _EVENTS):
            if tag == _EVENTS:
                self._batches.append((number, first, last))
            else:
                line.MergeFrom(parse("Line", self._data[first:last]))


def _runs(
    data: bytes | bytearray, at: int, end: int, joined: int | None
) -> Iterator[tuple[int, int, int, int]]:
    """Each field of a message: its tag, where it and its content start, and where it ends.

    Fields with the tag `joined` that follow one another are given as one, up to a batch's size.
    """
    while at < end:
        start = at
        tag, at = varint(data, at)
        content = at
        if tag & 7 in _FIXED_BYTES:
            at += _FIXED_BYTES[tag & 7]
        else:
            value, content = varint(data, at)
            at = content + (value if tag & 7 == LENGTH_DELIMITED else 0)
        stop = min(end, start + _BATCH_BYTES) if tag == joined else 0
        while at < stop and data[at] == joined:
            length, at = varint(data, at + 1)
            at += length
        if at > end:
            raise ModelIdError(DAMAGED)
        yield tag, start, content, at


def varint(data: bytes | bytearray, at: int) -> tuple[int, int]:
    """The number that starts here, and where it ends."""
    if (value := data[at]) < 0x80:
        return value, at + 1
    value = 0
    for count in range(10):
        value |= (data[at + count] & 0x7F) << 7 * count
        if data[at + count] < 0x80:
            return value, at + count + 1
    raise ModelIdError(DAMAGED)
