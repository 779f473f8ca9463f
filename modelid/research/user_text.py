"""Decode the small text files that people save: configs, price lists and `.env`."""

import codecs
from pathlib import Path

from modelid.errors import ModelIdError

MAX_TEXT_BYTES = 16 << 20


def decode(content: bytes) -> str:
    """Text with `\\n` line ends, from UTF-8, UTF-16 (PowerShell's default) or a Windows code page."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = content.decode("utf-16", "replace")
    elif content[:4].count(0) == 2:
        text = content.decode("utf-16-le" if content[0] else "utf-16-be", "replace")
    else:
        try:
            text = content.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = content.decode("cp1252", "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a\0")


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as stream:
            content = stream.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise ModelIdError(f"{path}: cannot read: {error.strerror or error}") from error
    if len(content) > MAX_TEXT_BYTES:
        raise ModelIdError(f"{path}: too large for a settings file (over {MAX_TEXT_BYTES >> 20} MiB)")
    return decode(content)
