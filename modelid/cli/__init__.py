"""The `modelid` command. Each command's module imports what is slow only when it runs."""

import signal
import sys
from typing import Annotated

import typer

from modelid._version import __version__
from modelid.cli import console
from modelid.cli.evaluate import evaluate
from modelid.cli.predict import predict
from modelid.cli.research import research
from modelid.cli.route import route
from modelid.cli.search import search
from modelid.cli.train import train
from modelid.errors import ModelIdError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(predict)
app.command()(train)
app.command()(evaluate)
app.command()(route)
app.command()(research)
app.command()(search)


def _print_version(asked: bool) -> None:
    if asked:
        console.emit(f"modelid {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Tell which model made a PyTorch profiler trace."""


def main() -> None:
    """Run the command. Exit 1 for a failure, 2 for a wrong call and 130 for Ctrl-C."""
    console.prepare_streams()
    # Job schedulers stop a process this way; unwinding removes its unfinished files and its workers.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="modelid")
    except KeyboardInterrupt:
        sys.exit(130)
    except ModelIdError as error:
        console.report_error(str(error))
        sys.exit(1)
    except OSError as error:
        # Such as the help text, which typer prints itself, meeting a full disk.
        console.discard(sys.stdout)
        console.report_error(str(error))
        sys.exit(1)
