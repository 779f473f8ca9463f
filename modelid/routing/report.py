"""The scorer's entry point and its result."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from modelid.routing.analysis import Analysis, analyse
from modelid.routing.document import Block, as_markdown, as_text
from modelid.routing.prose.capabilities import capabilities_section
from modelid.routing.prose.models import models_section
from modelid.routing.prose.next_steps import next_steps_section
from modelid.routing.prose.roles import rankings_section, summary_section
from modelid.routing.prose.runtime import runtime_section
from modelid.routing.prose.scores import scores_section
from modelid.routing.record import as_record

_File = str | os.PathLike[str]
_SECTIONS = (
    runtime_section,
    summary_section,
    scores_section,
    capabilities_section,
    rankings_section,
    models_section,
    next_steps_section,
)


class RoutingReport:
    """What `rank_roles` found, in each of the formats of `modelid route`."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis

    def to_dict(self) -> dict[str, Any]:
        """The data that `--format json` prints; `["routing"][role]` is best first."""
        return as_record(self._analysis)

    def to_text(self, width: int = 80) -> str:
        """Prose wrapped at `width` columns. Commands are never wrapped."""
        return as_text(self._blocks(), width)

    def to_markdown(self) -> str:
        return as_markdown(self._blocks())

    def _blocks(self) -> list[Block]:
        return [block for section in _SECTIONS for block in section(self._analysis)]


def rank_roles(
    profiles: _File | Iterable[_File],
    *,
    baseline: _File | None = None,
    log: _File | Iterable[_File] | None = None,
    weights: _File | None = None,
    skip_unreadable: bool = False,
) -> RoutingReport:
    """Rank models as supervisor, specialist and utility model. Prints and writes nothing.

    Args:
        profiles: Exocortex eval profiles, or folders of them.
        baseline: A profile against which to show each score's change.
        log: The runner's saved console output, one file or several.
        weights: A TOML or JSON file whose tables replace the default weights.
        skip_unreadable: List a bad profile under the report's `errors` instead of raising.

    Raises:
        ModelIdError: A file cannot be used. The message names the file, and the key if there is one.
    """
    baseline_path, weights_path = (None if file is None else Path(file) for file in (baseline, weights))
    return RoutingReport(analyse(_paths(profiles), baseline_path, _paths(log), weights_path, skip_unreadable))


def _paths(files: _File | Iterable[_File] | None) -> list[Path]:
    return [Path(files)] if isinstance(files, str | os.PathLike) else [Path(file) for file in files or ()]
