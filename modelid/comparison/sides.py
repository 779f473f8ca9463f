"""What is established of each side, in one form for traces and for descriptions."""

from dataclasses import dataclass
from typing import Any

from modelid.catalog import Checkpoint
from modelid.catalog.counts import parts_of
from modelid.catalog.serving import head_dim
from modelid.fields import format_params
from modelid.report import wording
from modelid.report.result import Identification, ModelAnswers
from modelid.structure.model import Gap
from modelid.trace import Trace

SIZES = ("layers", "hidden", "ffn", "heads", "kv_heads", "head_dim", "vocab", "experts", "top_k")

# An answer under this confidence cannot alone make two models different.
_SURE = 0.95
_SPLIT_BY = {
    "TP": ("params", "ffn", "heads", "kv_heads", "vocab"),
    "PP": ("params", "layers"),
    "CP": ("heads", "kv_heads"),
}
_WORKLOAD = ("mode", "batch", "sequence", "tensor_parallel")


@dataclass(frozen=True)
class Model:
    """One model.

    Attributes:
        answers: `model`, `architecture` and `scale`, as far as they are sure.
        params_span: The least and the most that a fair count of its parameters could give.
        is_exact: `params` is a description's, or a count of whole passes.
        checkpoints: The entries whose shapes and depth it has.
        resembles: The entries whose shapes it has, where its depth is not established.
        ranks: The ranks that it is split over, for which a runtime pads the vocabulary.
    """

    name: str
    answers: dict[str, str]
    sizes: dict[str, int]
    params: int | None = None
    params_span: tuple[float, float] | None = None
    is_exact: bool = False
    checkpoints: frozenset[str] = frozenset()
    resembles: frozenset[str] = frozenset()
    ranks: int = 1
    entry: Checkpoint | None = None


@dataclass(frozen=True)
class Side:
    """One of the two things compared: its models, its precision and its run.

    `remedy` says how to establish more of it; `run` is None for a description.
    """

    title: str
    models: list[Model]
    precision: str | None = None
    run: dict[str, Any] | None = None
    remedy: str | None = None
    warnings: tuple[str, ...] = ()


def described_side(entry: Checkpoint) -> Side:
    special = {"head_dim": head_dim(entry), "ffn": entry.expert_ffn or entry.ffn}
    sizes = {key: size for key in SIZES if (size := special.get(key, getattr(entry, key)))}
    parts = parts_of(entry)
    # A config of no known family has its own name for one, which says nothing.
    family = {} if entry.own and entry.family == entry.name else {"model": entry.family}
    model = Model(
        name=entry.name,
        answers={"architecture": entry.architecture} | family,
        sizes=sizes,
        params=entry.params or None,
        # A run may leave out the head, and the encoders of images that it was not given.
        params_span=(entry.params - parts.head - parts.encoders, entry.params) if entry.params else None,
        is_exact=bool(entry.params),
        checkpoints=frozenset({entry.name}),
        entry=entry,
    )
    size = f", {format_params(entry.params)} parameters" if entry.params else ""
    origin = "a config" if entry.own else "the catalogue"
    return Side(f"{entry.name}{size}, from {origin}", [model], entry.weight_precision, warnings=entry.doubts)


def traced_side(trace: Trace, found: Identification) -> Side:
    remedy = _what_is_hidden(trace, found)
    models = [_model(each, _split_figures(each, found), is_whole=remedy is None) for each in found.models]
    run = {key: getattr(found.geometry, key) for key in _WORKLOAD} | found.run.to_dict()
    reasons = (wording.remedy(answer.reason) for answer in found.answers.values() if answer.reason)
    precision = wording.known(found.precision)
    return Side(
        wording.headline(found), models, precision, run, remedy or next(reasons, None), found.warnings
    )


def _what_is_hidden(trace: Trace, found: Identification) -> str | None:
    """What to record instead, if a part of the model is out of sight; else None.

    Where a part of the model is out of sight, a checkpoint that fits the rest is only a likely one.
    """
    if not any(row.dims for row in trace.rows):
        return "It has no shapes: record with record_shapes=True."
    if not trace.has_counts:
        return "It has no call counts, which show the depth: supply the trace or unified_perf_summary.csv."
    if trace.truncated or trace.top_rows_only or any(gap.value in found.warnings for gap in Gap):
        return "It does not show a whole pass with all of its matmuls: record one, without graphs."
    if "PP" in (found.run.parallelism or ()):
        return "It shows one stage of a pipeline: record the model on one rank."
    return None


def _split_figures(model: ModelAnswers, found: Identification) -> set[str]:
    """The figures that may be one rank's share, and not the model's."""
    kinds = set(found.run.parallelism or ())
    if (model.geometry.tensor_parallel or 1) > 1:
        kinds.discard("TP")
    return {figure for kind in kinds for figure in _SPLIT_BY.get(kind, ())}


def _model(found: ModelAnswers, split: set[str], *, is_whole: bool) -> Model:
    sizes, trusted = found.geometry, ("counted", "catalogue") if is_whole else ("counted",)
    established = {key for key, basis in sizes.basis.items() if basis in trusted} - split
    # Without the weights in view, a catalogue's count may be a look-alike's.
    is_borrowed = not is_whole and sizes.basis.get("params") == "catalogue"
    params = None if "params" in split or is_borrowed else sizes.params
    is_listed = is_whole and sizes.basis.get("params") == "catalogue"
    return Model(
        name=wording.model_name(found),
        answers=_sure_answers(found, with_scale="params" not in split),
        sizes={key: getattr(sizes, key) for key in SIZES if key in established},
        params=params,
        params_span=_span(params, sizes.params_range, is_established="params" in established),
        is_exact=is_whole and "params" in established,
        checkpoints=frozenset(found.candidates if is_listed else ()),
        resembles=frozenset(() if is_whole else found.candidates),
        ranks=sizes.tensor_parallel or 1,
    )


def _sure_answers(found: ModelAnswers, *, with_scale: bool) -> dict[str, str]:
    keys = ("model", "architecture", "scale") if with_scale else ("model", "architecture")
    known = {key: wording.known(found.answers[key]) for key in keys}
    return {key: value for key, value in known.items() if value and found.confidence[key] >= _SURE}


def _span(
    params: int | None, doubt: tuple[int, int] | None, *, is_established: bool
) -> tuple[int, int] | None:
    if not params:
        return None
    low, high = doubt or (params, params)
    return (low, high) if is_established else (low // 2, high * 2)
