"""The evidence for each guess, and why a guess was withheld."""

from collections.abc import Iterable

from modelid.identify.decision import Choice
from modelid.identify.matching import Match
from modelid.ops.calls import WeightCall, shape_at, type_at
from modelid.ops.canonical import CanonicalOps
from modelid.ops.dtypes import precision_of
from modelid.ops.sizes import Sizes
from modelid.optable import OpRow

_MOST_ROWS = 3
_LONGEST_NAME = 70
_TELLING_KINDS = {
    "Transformer": ("attention", "softmax", "moe", "layer_norm", "rms_norm"),
    "CNN": ("conv", "batch_norm", "max_pool"),
    "RNN": ("recurrent", "sigmoid", "tanh"),
    "SSM": ("scan", "conv", "softplus"),
    "DLRM": ("embedding_bag",),
    "GNN": ("scatter", "sparse", "gather"),
    "Hybrid": ("attention", "scan", "conv", "softmax"),
}


def describe(row: OpRow, ops: CanonicalOps) -> str:
    """A row in one line, such as `aten::mm BF16 [32,4096] [4096,151936] ×36`."""
    name = row.name if len(row.name) <= _LONGEST_NAME else f"{row.name[:_LONGEST_NAME]}..."
    slots = [slot for slot in range(len(row.dims)) if shape_at(row, slot)]
    slots = ([slot for slot in slots if len(row.dims[slot]) > 1] or slots)[:2]
    types = [type_at(row, slot) for slot in slots if type_at(row, slot) != "long int"]
    formats = dict.fromkeys(precision_of(spelling) or spelling for spelling in types)
    shapes = [f"[{','.join(map(str, row.dims[slot]))}]" for slot in slots]
    calls = f"×{row.calls}" if ops.table.has_counts and row.calls > 1 else ""
    return " ".join(filter(None, (name, "/".join(filter(None, formats)), *shapes, calls)))


def _heaviest(weights: Iterable[WeightCall]) -> list[OpRow]:
    return [weight.row for weight in sorted(weights, key=lambda weight: -weight.work)]


def _of_kind(ops: CanonicalOps, sizes: Sizes, kind: str) -> list[OpRow]:
    if kind == "attention" and sizes.attention:
        return [sizes.attention.row]
    rows = _heaviest(ops.of_kind(kind)) or sorted(ops.rows.get(kind, ()), key=lambda r: (-r.calls, repr(r)))
    return rows[:1]


def evidence(field: str, guess: str | None, ops: CanonicalOps, sizes: Sizes, match: Match) -> tuple[str, ...]:
    if guess is None:
        return ()
    notes: list[str] = []
    rows = _heaviest(ops.weights)
    if field == "model":
        notes = [f"name: {f.sighting.example}" for f in match.named if guess in (f.name, f.example.lineage)][
            :1
        ]
        vocabulary = [w.row for w in ops.weights if sizes.vocab in w.shape][:1]
        rows = vocabulary + ([sizes.stem.row] if sizes.stem and not match.companions else []) + rows
    elif field == "architecture":
        rows = [row for kind in _TELLING_KINDS.get(guess, ()) for row in _of_kind(ops, sizes, kind)][
            :2
        ] + rows
    elif field == "scale":
        rows = [weight.row for weight in sorted(ops.weights, key=lambda weight: -weight.size * weight.calls)]
        notes = [f"name: {family.sighting.example}" for family in match.named[:1] if not rows]
    else:
        rows = _heaviest(w for w in ops.weights if w.precision == guess) or rows
        if guess in ops.kernel_of_precision and not any(w.precision == guess for w in ops.weights):
            rows = [OpRow(ops.kernel_of_precision[guess]), *rows]
    if not rows:
        kinds = ("embedding_bag", "attention", "kv_cache", "conv", "recurrent", "matmul")
        rows = [row for kind in kinds for row in _of_kind(ops, sizes, kind)] or _of_kind(ops, sizes, "other")
    return tuple(dict.fromkeys([*notes, *(describe(row, ops) for row in rows[: 2 * _MOST_ROWS])]))[
        :_MOST_ROWS
    ]


def reason(field: str, choice: Choice, threshold: float | None, ops: CanonicalOps, no_model: bool) -> str:
    """Why the field is unknown, then what to do."""
    if threshold is None:
        return "This bundle was fitted without two kinds of label for this field. Retrain with more labels."
    if no_model and field != "precision":
        cause = "The ops look like no model, but like a benchmark or a numerical workload."
        return f"{cause} {_remedy(field, ops) or 'If a model ran, profile a whole forward pass of it.'}"
    cause = "Nothing in the trace points to an answer."
    if choice.guess:
        cause = f"The confidence is under the threshold of {threshold:.0%}."
    advice = "Teach" if ops.table.modules else "Record with with_stack=True for module names, or teach"
    fallback = f"The shapes fit no known model well. {advice} it with modelid train."
    if field == "precision":
        fallback = "The dtypes do not settle it. Record GPU activity too: kernel names carry the format."
    return f"{cause} {_remedy(field, ops) or fallback}"


def _remedy(field: str, ops: CanonicalOps) -> str | None:
    if ops.replayed:
        return (
            "A graph replay hides its ops: put the traces of the graph's capture in a capture_traces folder "
            "beside this one, or record without graphs."
        )
    if not ops.has_shapes:
        return "The trace has no shapes: record with record_shapes=True."
    if ops.table.truncated:
        return "The trace is cut short: record it again, or supply the whole file."
    if field == "precision" and not any(row.types for row in ops.table.rows):
        return "The input has no dtypes: supply the trace from export_chrome_trace."
    if field == "scale" and not ops.table.has_counts:
        return "Depth cannot be seen without call counts: supply the trace or unified_perf_summary.csv."
    return None
