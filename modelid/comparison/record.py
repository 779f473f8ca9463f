"""What a comparison returns."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from modelid.comparison.timing import PhaseChange

Verdict = Literal["same", "different", "undecided"]


class Difference(NamedTuple):
    """One thing in which A and B differ, with the value of each.

    `key` is one of a result's own: a field, a size of `geometry` or a fact of `run`.
    """

    key: str
    a: Any
    b: Any


@dataclass(frozen=True)
class Comparison:
    """The verdict on two models, their differences and the change in their times.

    Unpacks as `verdict, differences`.

    Attributes:
        verdict: Of the model alone.
        differences: Those of the model, then of the precision, then of the run.
        reason: Why that is the verdict; for `undecided`, what would decide it.
        titles: What each side is, in a line.
        warnings: Each side's.
        timing: Each phase that both ran.
    """

    verdict: Verdict
    differences: tuple[Difference, ...] = ()
    reason: str = ""
    titles: tuple[str, str] = ("", "")
    warnings: tuple[tuple[str, ...], tuple[str, ...]] = ((), ())
    timing: tuple[PhaseChange, ...] = ()

    def __iter__(self) -> Iterator[Any]:
        return iter((self.verdict, self.differences))

    def to_dict(self) -> dict[str, Any]:
        """What `--format json` prints."""
        return {
            "verdict": self.verdict,
            "differences": [each._asdict() for each in self.differences],
            "timing": [each.to_dict() for each in self.timing],
        }

    def to_markdown(self) -> str:
        from modelid.comparison.views import comparison_markdown

        return comparison_markdown(self)

    def to_html(self) -> str:
        """One page that needs neither a network nor a script."""
        from modelid.comparison.views import comparison_html

        return comparison_html(self)

    def _repr_html_(self) -> str:
        from modelid.comparison.views import comparison_html

        return comparison_html(self, is_page=False)

    def __str__(self) -> str:
        from modelid.comparison.views import comparison_text

        return comparison_text(self)
