"""The `modelid` program, and `python -m modelid`: the command, in a process that is its own."""

import atexit
import gc
import os
import sys
from contextlib import AbstractContextManager, nullcontext, suppress

from modelid.cli import main, signals

# Nearly all that start-up allocates is kept, so the collector's usual turns would find nothing.
_ALLOCATIONS_PER_COLLECTION = 200_000


def run() -> None:
    signals.exit_at_once()
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    if sys.argv[1:2] in (["predict"], ["explain"], ["compare"]):
        # Their matrices are too small to share out, and starting a thread per core takes time.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    status: list[object] = []
    try:
        if sys.argv[1:2] in (["predict"], ["explain"]):
            from modelid.readers.two_cores import ahead

            # Registered first, it runs last.
            atexit.register(_leave, status)
            with _what_is_kept(sys.argv[1]), ahead.reading(sys.argv[2:]) as is_reading:
                if is_reading:
                    _load_what_traces_need()
                main()
        else:
            main()
    except SystemExit as stop:
        status.append(stop.code)
        raise
    finally:
        gc.freeze()


def _leave(status: list[object]) -> None:
    """End a successful process without taking its modules apart, which would only free its memory."""
    if status == [0]:
        with suppress(OSError, ValueError, AttributeError):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(0)


def _what_is_kept(command: str) -> AbstractContextManager[None]:
    if command == "predict":
        return nullcontext()
    from modelid.readers.pytorch.host_times import keeping_host_times

    return keeping_host_times()


def _load_what_traces_need() -> None:
    """Once the file is read, the second core would stand idle for this."""
    import modelid.structure.ordered
    import modelid.trace.sorting  # noqa: F401
    from modelid.ops.kernels import describe_kernel

    describe_kernel("void gemm_bf16<1>(int)")


if __name__ == "__main__":
    run()
