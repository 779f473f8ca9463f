"""Inflate gzip data of any number of members, as far as it is intact."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from zlib_ng import zlib_ng

from modelid.errors import ModelIdError
from modelid.readers import limits
from modelid.readers.stream import CHUNK_BYTES, GZIP_MAGIC, ByteStream

# The package's type stubs misdeclare its exception and omit the decoder's `copy`.
_zlib: Any = zlib_ng
_GZIP_FRAMING = 16 + zlib_ng.MAX_WBITS
_INPUT_BYTES = 16 << 10


class Inflater:
    """An iterable of inflated chunks. Afterwards `damage` says why it stopped early, if it did."""

    def __init__(self, packed: ByteStream) -> None:
        self.damage: str | None = None
        self._packed = packed
        self._bytes_in = 0

    def __iter__(self) -> Iterator[bytes]:
        bytes_out = 0
        # Whatever follows the last member is padding or junk, which gzip itself ignores too.
        while self.damage is None and self._packed.peek(2) == GZIP_MAGIC:
            for chunk in self._member():
                bytes_out += len(chunk)
                if bytes_out > max(limits.INFLATION_ALLOWANCE, limits.INFLATION_RATIO * self._bytes_in):
                    raise ModelIdError(
                        f"the gzip data exceeds the limit of inflating {limits.INFLATION_RATIO} times"
                    )
                yield chunk

    def _member(self) -> Iterator[bytes]:
        decoder = _zlib.decompressobj(_GZIP_FRAMING)
        while not decoder.eof:
            data = decoder.unconsumed_tail
            if not data:
                data = self._packed.read(_INPUT_BYTES)
                self._bytes_in += len(data)
            before = decoder.copy()
            try:
                chunk = decoder.decompress(data, CHUNK_BYTES)
            except _zlib.error:
                self.damage = "the gzip data is corrupt"
                # The failed call's output is lost, so approach the fault again byte by byte.
                intact = bytearray()
                with suppress(_zlib.error):
                    for index in range(len(data)):
                        intact += before.decompress(data[index : index + 1])
                yield bytes(intact)
                return
            if not (data or chunk or decoder.eof):
                self.damage = "the gzip data ends early"
                return
            yield chunk
        self._bytes_in -= len(decoder.unused_data)
        self._packed.put_back(decoder.unused_data)
