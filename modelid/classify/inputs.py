"""What the classifiers are shown.

Forests read the feature vector alone. Rankers then score each possible answer from the forests' output and
the catalogue's, one row per answer, so that what they learn of one class holds for all, a user's included.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from math import log2, log10
from operator import attrgetter

import numpy as np
from numpy.typing import ArrayLike, NDArray

from modelid.classify.features import featurize
from modelid.classify.layer_features import estimate_params, shows_blocks_weights
from modelid.classify.votes import (
    CatalogVotes,
    Proposal,
    ScaleVotes,
    best_quality,
    count_scale_votes,
    count_votes,
    propose_families,
)
from modelid.fields import NO_DOMAIN, NO_MODEL, PRECISION_BITS, SCALE_UPPER_EDGES, SCALES
from modelid.match.fits import Match
from modelid.ops.layouts import COMPUTING
from modelid.ops.precision import shares, work_by_format
from modelid.ops.tally import HABITS
from modelid.sizes.description import Description
from modelid.structure.blocks import ATTENTION, UNKNOWN_MIXER
from modelid.structure.model import TOKENS, Gap, Structure
from modelid.trace.dtypes import SOME_4_BIT, SOME_8_BIT

FeatureRows = NDArray[np.float32]

_FIT = ("top_score", "explained", "recall", "count_error", "rarity")
_FORM = ("weights", "counted", "partial", "calls_explained", "facts", "exact_counts", "popularity", "blocks")
# Each ranker's columns, with the direction in which a column may move the probability (0 for either).
_CONTEXT = dict.fromkeys((*_FIT, *_FORM, "by_block", "on_device"), 0)
# fmt: off
_CLASS_COLUMNS = {
    "forest": 1, "rival": -1, "vote": 1, "score": 1, "named": 1, "by_mixers": 1, "is_no_model": 0, **_CONTEXT,
}
RANKER_COLUMNS = {
    "domain": _CLASS_COLUMNS,
    "architecture": _CLASS_COLUMNS,
    "scale": {
        "inside_count": 1, "inside_estimate": 1, "above_estimate": 0,
        "inside_regression": 1, "inside_regression_z": 1,
        "above_regression": 0, "vote": 1, "exact_vote": 1, "inside_top_fit": 1, "above_top_fit": 0,
        "spread": 0, "shows_passes": 0, "hidden_experts": 0, "companions": 0,
        "fit_over_estimate": 0, "exact_share": 0, "countable": 0, **_CONTEXT,
    },
    "precision": {
        "work": 1, "work_of_its_width": 1, "activations": 0, "kernels": 1, "elements": 1, "opaque": 1,
        "quantizer": 0, "published_in": 0, "bits": 0, "is_integer": 0, "multiplies": 0, "has_work": 0,
        "has_kernels": 0, "narrow_kernels": 0, "narrow_work": 0, "hides_format": 0, "hidden_experts": 0,
        "replayed": 0,
    },
    "family": {
        "vote": 1, "score": 1, "its_explained": 1, "its_recall": 1, "its_rarity": 1, "margin": 1, "named": 1,
        "name_votes": 1, "rival_name_votes": -1, "domain": 1, **_CONTEXT,
    },
}
# fmt: on

_UPPER = np.log10(np.minimum(list(SCALE_UPPER_EDGES.values()), 1e14))
_LOWER = np.concatenate([[0.0], _UPPER[:-1]])
ABSENT = -9.0
_SAME_BLOCKS = 0.9


@dataclass(frozen=True)
class ClassifierInputs:
    """All that the classifiers need of one trace.

    Attributes:
        form: The end of every ranker's context: how much the input shows, and in what form.
        class_votes: The catalogue's votes on `domain` and on `architecture`.
        quality: That of the best fit of all.
        without_evidence: The rankers that the trace has nothing for. They could only repeat the corpus's mix.
        counted_range: The least and the most parameters of a whole pass, where no checkpoint settles which.
        by_mixers: The architecture that the blocks' mixers point to.
        unproven: The classes that differ from a neighbour only in what the trace does not show.
    """

    features: FeatureRows
    form: tuple[float, ...]
    class_votes: Mapping[str, CatalogVotes]
    scale_votes: ScaleVotes
    log_estimate: float
    countable: int
    scale_context: tuple[float, ...]
    precision_rows: FeatureRows
    proposals: tuple[Proposal, ...]
    quality: tuple[float, ...]
    without_evidence: tuple[str, ...]
    without_shapes: bool = False
    counted_range: tuple[int, int] | None = None
    by_mixers: str | None = None
    unproven: frozenset[str] = frozenset()


def classifier_inputs(description: Description, match: Match) -> ClassifierInputs:
    structure, sizes = description.structure, description.sizes
    by_scale, estimate = count_scale_votes(match), sizes.params or estimate_params(description)
    log_estimate = log10(estimate) if estimate else 0.0
    disagreement = by_scale.log_top_fit - log_estimate if by_scale.log_top_fit and estimate else ABSENT
    exact_share = by_scale.votes[1].sum()
    voters = replace(match, fits=match.alike) if match.alike else match
    countable = _countability(description, match)
    is_open = countable and exact_share < 0.5 and description.shows_all_weights and not sizes.may_share_blocks
    return ClassifierInputs(
        features=featurize(description),
        form=_form(description, match),
        class_votes={field: count_votes(voters, attrgetter(field)) for field in ("domain", "architecture")},
        scale_votes=by_scale,
        log_estimate=log_estimate,
        countable=countable,
        scale_context=(
            sizes.shows_passes if structure.shows_weights else bool(structure.passes),
            sizes.hidden_experts or bool(description.tally["moe"]),
            len(match.companions) if structure.shows_weights else len(structure.towers) - 1,
            disagreement,
            exact_share,
        ),
        precision_rows=_precision_rows(description, match),
        proposals=_proposals(match),
        quality=best_quality(match.fits),
        without_evidence=_without_evidence(description, match, estimate),
        without_shapes=not structure.shows_weights,
        counted_range=sizes.params_range if is_open else None,
        by_mixers=_architecture_by_mixers(structure),
        unproven=frozenset(() if match.named else _unproven(description, match)),
    )


def _form(description: Description, match: Match) -> tuple[float, ...]:
    structure, ops, tally = description.structure, description.ops, description.tally
    kinds = sum(map(bool, map(tally.counted, tally.counts.keys() - HABITS)))
    is_cut = structure.trace.truncated or structure.trace.top_rows_only or structure.gap is Gap.WINDOW
    return (
        log2(1 + (len(ops.weights) if structure.shows_weights else kinds)),
        ops.counted if structure.shows_weights else bool(structure.passes and not structure.gap),
        is_cut + 2 * (ops.replayed and structure.shows_weights),
        -1 if structure.explained is None else structure.explained,
        len(description.facts) * (not structure.shows_weights),
        tally.exact,
        match.popularity,
        log2(1 + (description.blocks or 0)),
        bool(match.alike),
        description.on_device + bool(tally["kv_cache"]),
    )


def _architecture_by_mixers(structure: Structure) -> str | None:
    mixers = {mixer for block in structure.main.blocks for mixer in block.mixers}
    if not mixers or UNKNOWN_MIXER in mixers:
        return None
    if mixers == {ATTENTION, "conv"} and structure.main.reads != TOKENS:
        # Transformers of images and sounds have short convolutions for their positions.
        return None
    if ATTENTION in mixers:
        return "Hybrid" if len(mixers) > 1 else "Transformer"
    return "SSM" if mixers <= {"mamba", "linear"} else None


def _unproven(description: Description, match: Match) -> Iterator[str]:
    structure, main = description.structure, description.structure.main
    is_known = any(fit.explained > _SAME_BLOCKS for fit in match.fits) and structure.shows_weights
    mixers = {block.mixer for block in main.blocks}
    if {ATTENTION, UNKNOWN_MIXER} <= mixers and structure.shows_weights and not is_known:
        yield "Transformer"
    best = next(iter(match.fits), None)
    if main.crosses and best and best.checkpoint.domain == "Vision" and not best.has_same_counts:
        # Blocks that attend over time too have an image model's shapes, but in other numbers.
        yield from (best.checkpoint.family, best.checkpoint.lineage)
    if structure.gap not in (Gap.WINDOW, Gap.BLOCKS) or (is_known and not description.may_be_cut_variant):
        return
    # A decoder or an encoder of images has a text encoder's blocks, but neither its segments nor its head.
    has_segments = any(table.shape[0] <= 2 for table in description.ops.of_kind("embedding"))
    if not (has_segments or description.sizes.has_head):
        yield "Text encoder"
    if main.crosses and len(structure.towers) == 1 and not is_known:
        # The encoder that it attends to may have read a text or a sound.
        yield from ("LLM", "Speech")


def _proposals(match: Match) -> tuple[Proposal, ...]:
    """By counts, a lineage with the name of one of its families, as BERT has, would be read as that one."""
    named, proposals = {family.name for family in match.named}, propose_families(match)
    return (*proposals[:1], *(p for p in proposals[1:] if p.name in named or p.name not in match.families))


def _without_evidence(description: Description, match: Match, estimate: int) -> tuple[str, ...]:
    ops, formats = description.ops, description.formats
    shown: dict[str, object]
    if description.structure.shows_weights:
        dtypes = ops.elements or ops.kernel_time or ops.opaque_work or any(w.precision for w in ops.weights)
        # A part of a pass shows no depth, unless a checkpoint has those blocks.
        is_part = description.structure.gap in (Gap.WINDOW, Gap.STAGE) and not any(
            fit.explained > _SAME_BLOCKS for fit in match.fits
        )
        shown = {
            "scale": (ops.weights or ops.opaque_inputs or match.named) and not is_part,
            "precision": dtypes,
        }
    else:
        # Counts alone give a size only through a checkpoint that has them.
        shown = {"scale": estimate or match.close(), "precision": formats.weights or formats.others}
    return tuple(name for name, evidence in shown.items() if not evidence)


def _countability(description: Description, match: Match) -> int:
    """0 where calls do not give the parameters, 2 where they also show whole blocks and an output head."""
    structure, ops, sizes = description.structure, description.ops, description.sizes
    if not structure.shows_weights:
        return shows_blocks_weights(description)
    is_one_network = not match.companions or structure.main.is_denoiser
    if not (ops.counted and sizes.shows_passes and is_one_network) or sizes.hidden_experts:
        return 0
    return 0 if ops.replayed or ops.opaque_work else 1 + bool(sizes.layers and sizes.has_head)


def _precision_rows(description: Description, match: Match) -> FeatureRows:
    """One row per precision."""
    ops, sizes, tally = description.ops, description.sizes, description.tally
    by_source: dict[str, Mapping[str, float]] = {
        "kernels": description.formats.weights,
        "elements": description.formats.others,
    }
    context: dict[str, float] = {
        "multiplies": bool(tally.total(("linear", "conv", "bmm", "attention"))),
        "replayed": bool(tally["kv_cache"]),
    }
    if description.structure.shows_weights:
        # A checkpoint can be served in any format, so its own counts only where the trace hides it.
        listed = ((fit.checkpoint.weight_precision or "any", fit.share) for fit in match.fits)
        by_source = {
            "work": work_by_format(ops),
            "activations": work_by_format(ops, activations=True),
            "kernels": shares(ops.kernel_time.items()),
            "elements": shares(ops.elements.items()),
            "opaque": shares(ops.opaque_work.items()),
            "quantizer": dict.fromkeys(ops.quantizers, 1.0),
            "published_in": shares(listed) if sizes.hidden_experts else {},
        }
        context = {
            "multiplies": any(map(ops.has, COMPUTING)) or ops.replayed,
            "hides_format": ops.has("recasting"),
            "hidden_experts": sizes.hidden_experts,
            "replayed": ops.replayed,
        }
    work, kernels = by_source.get("work", {}), by_source["kernels"]
    of_width = {8: work.get(SOME_8_BIT, 0), 4: work.get(SOME_4_BIT, 0)}
    narrow = [name for name, bits in PRECISION_BITS.items() if bits <= 8]
    context |= {
        "has_work": bool(work),
        "has_kernels": bool(kernels),
        "narrow_kernels": sum(kernels.get(name, 0) for name in narrow),
        "narrow_work": sum(work.get(name, 0) for name in narrow) + sum(of_width.values()),
    }
    rows = (
        {source: own.get(name, 0) for source, own in by_source.items()}
        | {"work_of_its_width": of_width.get(bits, 0), "bits": min(bits, 16), "is_integer": name[0] == "I"}
        | context
        for name, bits in PRECISION_BITS.items()
    )
    return np.array(
        [[row.get(column, 0) for column in RANKER_COLUMNS["precision"]] for row in rows], np.float32
    )


def class_rows(inputs: ClassifierInputs, field: str, forest: Mapping[str, float]) -> FeatureRows:
    """One row per class of `domain` or `architecture`, in the forest's order."""
    votes, quality = inputs.class_votes[field]
    first, second, *_ = [*sorted(forest.values(), reverse=True), 0.0]
    return np.array(
        [
            (
                p,
                second if p == first else first,
                *votes.get(name, (0, 0, 0)),
                # Attention alone says less than a scan does, since convolutions may run beside it.
                (name == inputs.by_mixers) * (1 if name == "Transformer" else 2),
                name == NO_MODEL,
                *quality,
                *inputs.form,
            )
            for name, p in forest.items()
        ],
        np.float32,
    )


def scale_rows(inputs: ClassifierInputs, correction: float, spread: float) -> FeatureRows:
    """One row per bucket. `correction` is the size forest's log10(parameters / estimate)."""

    def placed(log_params: float) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        if not log_params:
            return np.full(len(SCALES), ABSENT), np.zeros(len(SCALES), bool)
        return np.minimum(log_params - _LOWER, _UPPER - log_params), log_params < _LOWER

    inside, above = placed(inputs.log_estimate + correction)
    columns: tuple[ArrayLike, ...] = (
        placed(inputs.log_estimate * bool(inputs.countable))[0],
        *placed(inputs.log_estimate),
        *(inside, inside / (spread + 0.03), above),
        *inputs.scale_votes.votes,
        *placed(inputs.scale_votes.log_top_fit),
        spread,
        *inputs.scale_context,
        inputs.countable,
        *inputs.scale_votes.quality,
        *inputs.form,
    )
    rows = np.empty((len(SCALES), len(columns)), np.float32)
    for position, column in enumerate(columns):
        rows[:, position] = column
    return rows


def family_rows(inputs: ClassifierInputs, domains: Mapping[str, float]) -> FeatureRows:
    """One row per proposal. A user's family may have no domain, which then speaks neither way."""
    rows = [
        (
            *p.columns,
            1.0 if p.domain == NO_DOMAIN else domains.get(p.domain, 0),
            *inputs.quality,
            *inputs.form,
        )
        for p in inputs.proposals
    ]
    return np.array(rows, np.float32).reshape(-1, len(RANKER_COLUMNS["family"]))
