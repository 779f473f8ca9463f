"""`modelid route`."""

import json
import shutil
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from modelid.cli import console

# Longer lines of prose are hard to read, however wide the terminal is.
_WIDTH = 80
_NARROWEST = 40


def route(
    profiles: Annotated[
        list[Path],
        typer.Argument(
            metavar="PROFILE", help="Profiles from Exocortex's eval_runner.py, or folders of them."
        ),
    ],
    baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A profile against which to show each score's change.")
    ] = None,
    log: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="The runner's saved output, to check the run. May be repeated."),
    ] = None,
    weights: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="TOML or JSON tables that replace the default weights."),
    ] = None,
    output_format: Annotated[
        Literal["text", "markdown", "json"], typer.Option("--format", help="How to print the report.")
    ] = "text",
) -> None:
    """Rank models as supervisor, specialist and utility model from their eval profiles."""
    from modelid.routing import rank_roles

    report = rank_roles(profiles, baseline=baseline, log=log, weights=weights, skip_unreadable=True)
    record = report.to_dict()
    for warning in record["warnings"]:
        console.warn(warning)
    if record["profiles"]:
        if output_format == "json":
            console.emit(json.dumps(record, indent=2))
        else:
            console.emit(report.to_markdown() if output_format == "markdown" else report.to_text(_width()))
    console.fail_with(record["errors"])


def _width() -> int:
    columns = shutil.get_terminal_size().columns if console.is_terminal(sys.stdout) else _WIDTH
    return max(_NARROWEST, min(_WIDTH, columns))
