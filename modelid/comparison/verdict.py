"""The verdict. `same` needs figures that agree, and `different` a figure that conflicts."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from modelid.catalog import shipped_catalog
from modelid.comparison.record import Difference, Verdict
from modelid.comparison.sides import SIZES, Model, Side
from modelid.fields import DOMAINS, SCALES, scale_index, scale_span

# Another head or a few adapters move a count by less than this.
_PARAMS_SLACK = 1.12
# Runtimes round each rank's share of the vocabulary up to one of these.
_PADDINGS = (64, 128)
# Each of these covers models that another, too, is a fair name for.
_LOOSE_ANSWERS = {"Hybrid", "MLP", "Multimodal", "Text encoder"}


class Judgement(NamedTuple):
    verdict: Verdict
    reason: str
    differences: list[Difference]


def verdict_on(a: Side, b: Side) -> Judgement:
    """The verdict on the largest model of each side and, between two traces, on the others too."""
    if not (a.models and b.models):
        return Judgement("undecided", f"No model was identified in {_which(not a.models, not b.models)}.", [])
    first = _judge_models(a.models[0], b.models[0]) or _undecided(a, b)
    if len(a.models) == len(b.models) == 1:
        return first
    whole = _judge_in_pairs(a, b, first) if len(a.models) == len(b.models) else _judge_unequal(a, b, first)
    if whole.verdict == "same" and len(a.models) == len(b.models):
        return whole
    listed = Difference("models", *([model.name for model in side.models] for side in (a, b)))
    return whole._replace(differences=[*first.differences, listed])


def _judge_in_pairs(a: Side, b: Side, first: Judgement) -> Judgement:
    others = [
        _judge_models(*pair) or _undecided(a, b) for pair in zip(a.models[1:], b.models[1:], strict=True)
    ]
    worst = max([first, *others], key=lambda each: ("same", "undecided", "different").index(each.verdict))
    return (
        first
        if worst is first
        else worst._replace(reason=f"Of the models beside the largest: {worst.reason}")
    )


def _judge_unequal(a: Side, b: Side, first: Judgement) -> Judgement:
    if first.verdict == "same" and (a.run is None or b.run is None):
        return Judgement("same", "The largest of the models that ran is that one.", [])
    pairs = (_judge_models(one, other) for one in a.models for other in b.models)
    if any(pair and pair.verdict == "same" for pair in pairs):
        return Judgement("undecided", "They share a model, but one of them ran another too.", [])
    return first


def _judge_models(a: Model, b: Model) -> Judgement | None:
    """The verdict on two models; None for too little evidence."""
    conflicts = list(_conflicts(a, b))
    if conflicts and not (a.entry or b.entry) and _may_be_one_checkpoint(a, b):
        return None
    if conflicts or _are_other_entries(a, b):
        return _different(a, b, conflicts)
    if a.checkpoints & b.checkpoints:
        return Judgement("same", "The weights have the same shapes and the same depth.", [])
    if kinds := list(_other_kinds(a, b)):
        return Judgement("different", f"They differ in {', '.join(each.key for each in kinds)}.", kinds)
    if not (agreed := _agreement(a, b)):
        return None
    if kin := [
        each for each in _named_otherwise(a, b) if each.key == "model" and _are_unrelated(each.a, each.b)
    ]:
        return Judgement("undecided", "The sizes agree, but they point to different families.", kin)
    return Judgement("same", f"They agree in {', '.join(agreed)}.", [])


def _different(a: Model, b: Model, conflicts: list[Difference]) -> Judgement:
    keys = [each.key for each in conflicts]
    counts = (
        [Difference("params", a.params, b.params)] if _counts_differ(a, b) and "params" not in keys else []
    )
    differences = [*_named_otherwise(a, b), *counts, *conflicts] or [Difference("model", a.name, b.name)]
    return Judgement(
        "different", f"They differ in {', '.join(keys) or 'the shapes of their weights'}.", differences
    )


def _may_be_one_checkpoint(a: Model, b: Model) -> bool:
    """Whether some checkpoint has the shapes of both.

    A part of a network whose stages differ in width can show other widths than the whole does.
    """
    return bool(a.resembles & (b.resembles | b.checkpoints) or b.resembles & a.checkpoints)


def _conflicts(a: Model, b: Model) -> Iterator[Difference]:
    """The figures that both sides establish, and that cannot be those of one model."""
    if a.params_span and b.params_span:
        slack = 1 if a.entry and b.entry else _PARAMS_SLACK
        if a.params_span[0] > slack * b.params_span[1] or b.params_span[0] > slack * a.params_span[1]:
            yield Difference("params", a.params, b.params)
    for key in SIZES:
        one, other = a.sizes.get(key), b.sizes.get(key)
        if one and other and one != other and not (key == "vocab" and _is_padding(a, b)):
            yield Difference(key, one, other)


def _is_padding(a: Model, b: Model) -> bool:
    def padded(model: Model, ranks: int) -> set[int]:
        return {-(-model.sizes["vocab"] // (size * ranks)) * size * ranks for size in _PADDINGS}

    plain, larger = sorted((a, b), key=lambda model: model.sizes["vocab"])
    return larger.entry is None and larger.sizes["vocab"] in padded(plain, 1) | padded(plain, larger.ranks)


def _counts_differ(a: Model, b: Model) -> bool:
    return a.is_exact and b.is_exact and a.params != b.params


def _are_other_entries(a: Model, b: Model) -> bool:
    if a.entry and b.entry:
        return _counts_differ(a, b) and a.entry.weights != b.entry.weights
    # Two networks of one size, such as ResNet and ResNeXt, have no widths to conflict in.
    is_listed = a.checkpoints and b.checkpoints and not a.checkpoints & b.checkpoints
    return bool(is_listed) and "hidden" not in a.sizes and _counts_differ(a, b) and _other_families(a, b)


def _agreement(a: Model, b: Model) -> list[str]:
    """The figures in which both agree, if those are enough to pin a model down."""
    equal = [key for key in SIZES if key in a.sizes and a.sizes[key] == b.sizes.get(key)]
    if a.is_exact and b.is_exact and a.params == b.params:
        return ["params", *equal]
    return equal if _has_same_blocks(a, b, set(equal)) else []


def _has_same_blocks(a: Model, b: Model, equal: set[str]) -> bool:
    """Whether they have the same blocks and vocabulary, so that only a head or adapters can differ."""
    are_other_checkpoints = a.checkpoints and b.checkpoints and not (a.entry or b.entry)
    if are_other_checkpoints or ("experts" in a.sizes) != ("experts" in b.sizes):
        return False
    is_padded = "vocab" in a.sizes and "vocab" in b.sizes and max(a.ranks, b.ranks) > 1
    return {"layers", "hidden", "ffn"} <= equal and ("vocab" in equal or is_padded)


def _named_otherwise(a: Model, b: Model) -> Iterator[Difference]:
    for key in ("model", "architecture"):
        one, other = a.answers.get(key), b.answers.get(key)
        if one and other and one != other and (one in DOMAINS) == (other in DOMAINS):
            yield Difference(key, one, other)


def _other_kinds(a: Model, b: Model) -> Iterator[Difference]:
    """Where sizes cannot decide: the answers that are sure on both sides, and far apart."""
    domains = {_domain(model) for model in (a, b)}
    if len(domains - _LOOSE_ANSWERS - {None}) == 2:
        yield Difference("model", *(model.answers.get("model") or _domain(model) for model in (a, b)))
    architectures = [model.answers.get("architecture") for model in (a, b)]
    if len(set(architectures) - _LOOSE_ANSWERS - {None}) == 2:
        yield Difference("architecture", *architectures)
    one, other = _buckets(a), _buckets(b)
    if one and other and max(one[0] - other[-1], other[0] - one[-1]) > 1:
        yield Difference(
            "scale", *(m.answers.get("scale") or SCALES[s[0]] for m, s in ((a, one), (b, other)))
        )


def _buckets(model: Model) -> range | None:
    if model.is_exact and model.params:
        return scale_span(SCALES[scale_index(model.params)])
    return scale_span(model.answers["scale"]) if "scale" in model.answers else None


def _domain(model: Model) -> str | None:
    name = model.answers.get("model")
    if model.entry or name in DOMAINS:
        return model.entry.domain if model.entry else name
    domains = {entry.domain for entry in shipped_catalog() if name in (entry.family, entry.lineage)}
    return domains.pop() if len(domains) == 1 else None


def _other_families(a: Model, b: Model) -> bool:
    return any(each.key == "model" for each in _named_otherwise(a, b))


@cache
def _lineages() -> dict[str, str]:
    return {entry.family: entry.lineage for entry in shipped_catalog()}


def _are_unrelated(one: str, other: str) -> bool:
    return _lineages().get(one, one) != _lineages().get(other, other)


def _undecided(a: Side, b: Side) -> Judgement:
    lacking = [(name, side.remedy) for name, side in zip("AB", (a, b), strict=True) if side.remedy]
    if len(lacking) == 2 and a.remedy == b.remedy:
        lacking = [("Each", a.remedy or "")]
    advice = "".join(f" {name}: {remedy}" for name, remedy in lacking)
    return Judgement(
        "undecided", f"Nothing conflicts, but too few sizes are established on both sides.{advice}", []
    )


def _which(first: bool, second: bool) -> str:
    return "either" if first and second else "A" if first else "B"
