"""A one-line progress bar that steps aside for whatever else is printed."""

import io
import sys
import threading
from contextlib import ExitStack, redirect_stderr, redirect_stdout, suppress
from typing import Self, TextIO

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

_ERASE_LINE = "\r\x1b[2K"
_REDRAW_SECONDS = 0.1


class ProgressBar:
    """Draws on stderr. rich's own live display would re-wrap the results and move them to stderr."""

    def __init__(self, description: str, total: int) -> None:
        self._terminal = sys.stderr
        self._console = Console(file=self._terminal)
        self._progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            console=self._console,
        )
        self._task = self._progress.add_task(description, total=total)
        self._lock = threading.RLock()
        self._bar = ""
        self._drawn = False
        self._mid_line = False
        self._just_piped = False
        self._finished = threading.Event()
        self._painter = threading.Thread(target=self._paint, daemon=True)
        self._redirections = ExitStack()

    def __enter__(self) -> Self:
        # Results that go to a file never meet the bar.
        if sys.stdout is not None and (sys.stdout.isatty() or not sys.stdout.seekable()):
            self._redirections.enter_context(redirect_stdout(_Beside(self, sys.stdout)))
        self._redirections.enter_context(redirect_stderr(_Beside(self, sys.stderr)))
        self._painter.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._redirections:
            self._finished.set()
            self._painter.join()
            self._erase()

    def advance(self) -> None:
        self._progress.advance(self._task)

    def write_above(self, stream: TextIO, text: str) -> None:
        if not text:
            return
        with self._lock:
            self._erase()
            stream.write(text)
            stream.flush()
            self._mid_line = not text.endswith("\n")
            # A pipe's reader may print on this terminal in a moment, so the bar skips a turn.
            self._just_piped |= not stream.isatty()
            self._draw()

    def _erase(self) -> None:
        if self._drawn:
            self._drawn = False
            self._send(_ERASE_LINE)

    def _draw(self) -> None:
        if not (self._mid_line or self._just_piped):
            self._drawn = True
            self._send(_ERASE_LINE + self._bar)

    def _send(self, codes: str) -> None:
        # A batch outlives a closed terminal.
        with suppress(OSError):
            self._terminal.write(codes)
            self._terminal.flush()

    def _paint(self) -> None:
        while True:
            with self._console.capture() as capture:
                self._console.print(self._progress.get_renderable(), width=self._console.width - 1)
            with self._lock:
                self._bar = capture.get().partition("\n")[0]
                self._draw()
                self._just_piped = False
            if self._finished.wait(_REDRAW_SECONDS):
                return


class _Beside(io.TextIOBase):
    """A stream that erases the bar before each write."""

    def __init__(self, bar: ProgressBar, stream: TextIO) -> None:
        self._bar = bar
        self._stream = stream

    def write(self, text: str) -> int:
        self._bar.write_above(self._stream, text)
        return len(text)

    def isatty(self) -> bool:
        return self._stream.isatty()

    def fileno(self) -> int:
        return self._stream.fileno()
