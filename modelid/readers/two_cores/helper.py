"""The second process that reads a JSON trace."""

import os
import pickle
import signal
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from modelid.errors import ModelIdError
from modelid.readers.two_cores.shares import MOST_SHARES, IrregularError, Shares
from modelid.trace import Trace

_TICKET_BYTES = 2
_LEAST_PACKED_BYTES = 6 << 20
_PARENT_CHECK_SECONDS = 0.5


class Helper:
    """Reads a Chrome trace share by share, and its parent joins in.

    Raises:
        IrregularError: The file is no Chrome trace. No process has been started.
    """

    def __init__(self, path: Path) -> None:
        # Having freed so large a block, glibc keeps the chunks' memory and saves the page faults.
        bytes(2 << 20)
        self._file = path.open("rb", buffering=0)
        try:
            self._shares = Shares(self._file.fileno())
        except (IrregularError, ModelIdError):
            self._file.close()
            raise IrregularError from None
        # Each share's number is in a pipe, from which only one of the two can take it.
        self._tickets, inlet = os.pipe()
        os.write(inlet, b"".join(number.to_bytes(_TICKET_BYTES) for number in range(self._shares.count)))
        os.close(inlet)
        self._outlet, inlet = os.pipe()
        self._parent = os.getpid()
        self._pid = os.fork()
        if not self._pid:
            self._work(inlet)
        os.close(inlet)

    def result(self) -> Trace | None:
        """Read shares beside the helper, and join both parts. None if the file must be read the usual way."""
        try:
            found = self._shares.read(self._numbers() if self._joins_in() else ())
            with os.fdopen(self._outlet, "rb", closefd=False) as pipe:
                # This frees the parent's own part before the sorting, when most memory is in use.
                found = pickle.load(pipe).joined(found)
            return self._shares.finish(found)
        except (IrregularError, ModelIdError, EOFError, pickle.UnpicklingError):
            return None

    def stop(self) -> None:
        """Kill the helper, and close the file and the pipes."""
        # A worker that was forked from the parent has the pipes too, but no child to wait for.
        if os.getpid() == self._parent:
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(self._pid, signal.SIGKILL)
                os.waitpid(self._pid, 0)
        os.close(self._tickets)
        os.close(self._outlet)
        self._file.close()

    def _joins_in(self) -> bool:
        """Whether the parent should read shares too.

        The helper is through a small packed file before its parent has inflated as far.
        """
        is_small = os.fstat(self._file.fileno()).st_size < _LEAST_PACKED_BYTES
        return not (self._shares.is_packed and is_small)

    def _numbers(self) -> Iterator[int]:
        return map(int.from_bytes, iter(partial(os.read, self._tickets, _TICKET_BYTES), b""))

    def _work(self, inlet: int) -> None:
        """Read shares in the forked process, send the part to the parent, and exit.

        After any failure the pipe is just empty, and the parent reads the file itself.
        """
        try:
            os.close(self._outlet)
            signal.signal(signal.SIGALRM, lambda *_: os.getppid() == self._parent or os._exit(0))
            signal.setitimer(signal.ITIMER_REAL, _PARENT_CHECK_SECONDS, _PARENT_CHECK_SECONDS)
            found = self._shares.read(self._numbers())
            with os.fdopen(inlet, "wb") as pipe:
                pickle.dump(found, pipe, pickle.HIGHEST_PROTOCOL)
        except Exception:
            # Shares that the parent would read in vain.
            os.read(self._tickets, MOST_SHARES * _TICKET_BYTES)
        finally:
            os._exit(0)
