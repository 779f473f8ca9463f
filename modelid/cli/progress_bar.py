"""A one-line progress bar that steps aside for whatever else is printed."""

import io
import sys
import threading
from contextlib import ExitStack, redirect_stderr, redirect_stdout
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
        self._drawn = False
        self._mid_line = False
        self._finished = threading.Event()
        self._painter = threading.Thread(target=self._paint, daemon=True)
        self._redirections = ExitStack()

    def __enter__(self) -> Self:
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
        with self._lock:
            self._erase()
            stream.write(text)
            stream.flush()
            if text:
                self._mid_line = not text.endswith("\n")

    def _erase(self) -> None:
        if self._drawn:
            self._drawn = False
            self._terminal.write(_ERASE_LINE)
            self._terminal.flush()

    def _paint(self) -> None:
        while not self._finished.is_set():
            with self._console.capture() as capture:
                self._console.print(self._progress.get_renderable(), width=self._console.width - 1)
            with self._lock:
                if not self._mid_line:
                    self._drawn = True
                    self._terminal.write(_ERASE_LINE + capture.get().partition("\n")[0])
                    self._terminal.flush()
            self._finished.wait(_REDRAW_SECONDS)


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
