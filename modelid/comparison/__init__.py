"""Whether two traces, or a trace and a description, are of the same model, and what differs."""

from collections.abc import Iterable
from typing import Any

from modelid.catalog import Checkpoint
from modelid.comparison.changes import run_differences
from modelid.comparison.record import Comparison, Difference
from modelid.comparison.sides import described_side, traced_side
from modelid.comparison.sources import Compared, resolve
from modelid.comparison.timing import phase_changes
from modelid.comparison.verdict import verdict_on
from modelid.explanation import explain_trace
from modelid.identify.predictor import PathLike, Predictor
from modelid.ops.layouts import Layouts
from modelid.readers.pytorch.host_times import keeping_host_times
from modelid.trace import Trace

__all__ = ["Comparison", "Difference", "compare"]


def compare(
    a: Compared,
    b: Compared,
    *,
    catalog: PathLike | Iterable[PathLike] = (),
    model: PathLike | None = None,
    layouts: PathLike | Iterable[PathLike] | Layouts = (),
) -> Comparison:
    """Compare two models, and the times of two runs.

    Other ranks, another batch size or another precision are the same model.

    Args:
        a, b: Anything that `predict` takes, a `config.json` or its dict, a model's folder, or the name of a
            catalogue entry. A path that exists comes before a name.
        catalog, model, layouts: As for `Predictor`.

    Raises:
        ModelIdError: One of the two is none of those, or cannot be read.
    """
    own = _own_entries(catalog)
    with keeping_host_times():
        resolved = [resolve(operand, own) for operand in (a, b)]
    described = [each for each in resolved if isinstance(each, Checkpoint)]
    # With the config among the known models, its shapes are recognised when sharded or packed too.
    entries = {entry.name: entry for entry in (*own, *described) if entry.own}
    predictor: Any = Predictor(model, None, entries.values(), layouts) if len(described) < 2 else None
    runs = {n: explain_trace(each, predictor) for n, each in enumerate(resolved) if isinstance(each, Trace)}
    first, second = (
        described_side(each) if isinstance(each, Checkpoint) else traced_side(each, runs[n].identification)
        for n, each in enumerate(resolved)
    )
    verdict, reason, differences = verdict_on(first, second)
    return Comparison(
        verdict,
        (*differences, *run_differences(first, second)),
        reason,
        (first.title, second.title),
        (first.warnings, second.warnings),
        tuple(phase_changes(*runs.values(), are_other_models=verdict == "different"))
        if not described
        else (),
    )


def _own_entries(catalog: PathLike | Iterable[PathLike]) -> tuple[Checkpoint, ...]:
    if not catalog:
        return ()
    from modelid.catalog.own_entries import read_own_entries

    return read_own_entries(catalog)
