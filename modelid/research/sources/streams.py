"""Tell a config from a trace, in a file or in a stream that can be read only once."""

from typing import IO

from modelid.errors import ModelIdError
from modelid.readers.foreign import has_trace_keys
from modelid.support.user_files import MAX_TEXT_BYTES, decode

_SNIFFED_BYTES = 1 << 16


class Sniffed:
    """A stream whose start has been looked at. Reading it gives all of it."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self.name, self._stream = name, stream
        self.start = self._take(_SNIFFED_BYTES)
        self._text = decode(self.start).lstrip()
        if self._looks_like_config():
            self.start += self._take(MAX_TEXT_BYTES)

    @property
    def is_config(self) -> bool:
        """Whether the stream is a model's config. Traces are JSON too, but have events."""
        return self._looks_like_config() and len(self.start) <= MAX_TEXT_BYTES

    def read(self, size: int) -> bytes:
        if not self.start:
            return self._take(size)
        chunk, self.start = self.start[:size], self.start[size:]
        return chunk

    def _looks_like_config(self) -> bool:
        return not self._text or (self._text.startswith("{") and not has_trace_keys(self._text))

    def _take(self, size: int) -> bytes:
        try:
            return self._stream.read(size)
        except OSError as error:
            raise ModelIdError(f"{self.name}: cannot read: {error.strerror or error}") from error
