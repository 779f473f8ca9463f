"""Judge answers against labels, and sum the verdicts up."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from modelid.bundle.captures import USER_DEVICE, Labels
from modelid.catalog import Checkpoint
from modelid.classify.decision import Choice
from modelid.fields import DOMAINS, FIELDS, NO_DOMAIN, NO_MODEL, SCALES, UNKNOWN, scale_index, scale_span

SCORED = (*FIELDS, "params", "layers")
_BINS = 10
# A model this close to a bucket's edge belongs to either side.
_EDGE_SLACK = 0.1
_WIDEST_RANGE, _WIDEST_CONDENSED_RANGE = 2, 3


class FieldOutcome(NamedTuple):
    """One field of one labelled input.

    Attributes:
        correct: Whether the guess is right, given or not.
        checkable: False for a domain guessed for a user's new family, whose domain no label tells.
        vague: True for a range of scales that is too wide to count as an answer.
        specific: Whether a right guess is a family, or one bucket; None where the label allows nothing finer.
        source: In a fit, the position of its capture. The user's come after the corpus's.
    """

    field: str
    truth: str
    choice: Choice
    correct: bool
    checkable: bool = True
    vague: bool = False
    specific: bool | None = None
    source: int = 0

    @property
    def verdict(self) -> str:
        if self.choice.answered and self.checkable and not (self.vague and self.correct):
            return "right" if self.correct else "wrong"
        return "right" if self.truth in (NO_MODEL, NO_DOMAIN) else "abstained"


class Figures(msgspec.Struct, frozen=True):
    """One field's figures over `inputs` labelled inputs.

    Attributes:
        accuracy: Right answers, as a share of the inputs. For no model, abstaining is right.
        coverage: The share that was answered right or wrong.
        wrong: Wrong answers, as a share of the inputs.
        ece: The expected calibration error of all guesses, withheld ones too, over ten bins.
        specific: Of the inputs that have a family, the share where it is named; for the scale, the share
            that is answered rightly with one bucket. None for the other fields.
    """

    inputs: int
    accuracy: float
    coverage: float
    wrong: float
    ece: float
    specific: float | None = None


class Relatives:
    """The families and lineages of a catalogue, by the wider names that a label may give for them."""

    def __init__(self, catalog: Iterable[Checkpoint]) -> None:
        self._members: defaultdict[str, set[str]] = defaultdict(set)
        for entry in catalog:
            self._members[entry.lineage].add(entry.family)
            self._members[entry.domain] |= {entry.family, entry.lineage}

    def within(self, labels: Labels) -> set[str]:
        """The answers that are finer than the model's label, and agree with it."""
        label = true_label("model", labels)
        return self._members.get(label, set()) - {""} if label else set()


def true_scale(labels: Labels) -> str | None:
    if NO_MODEL in (labels.domain, labels.architecture):
        return NO_MODEL
    return SCALES[scale_index(labels.params)] if labels.params else labels.scale


def true_label(field: str, labels: Labels) -> str | None:
    return {
        "model": labels.family or labels.domain,
        "architecture": labels.architecture,
        "scale": true_scale(labels),
        "precision": labels.precision,
    }[field]


def judge_scale(guess: str, labels: Labels) -> bool:
    """Whether the bucket or range holds the labelled size."""
    if (truth := true_scale(labels)) not in SCALES:
        return False
    low = high = SCALES.index(truth)
    if labels.params:
        low, high = (scale_index(labels.params * (1 + slack)) for slack in (-_EDGE_SLACK, _EDGE_SLACK))
    span = scale_span(guess)
    return span[0] <= high and span[-1] >= low


def judge(
    field: str, choice: Choice, labels: Labels, also_right: Iterable[str] = (), *, condensed: bool = False
) -> FieldOutcome | None:
    """The outcome of one field's answer; None where the field is unlabelled.

    `also_right` has further names that the model field may give. A `condensed` input has no call counts.
    """
    if (truth := true_label(field, labels)) is None:
        return None
    guess = choice.guess
    if field == "model":
        correct = guess is not None and guess in {labels.family, labels.lineage, labels.domain, *also_right}
        if labels.device == USER_DEVICE and labels.domain is None and guess in DOMAINS:
            return FieldOutcome(field, truth, choice, correct, checkable=False, specific=False)
        return FieldOutcome(
            field, truth, choice, correct, specific=guess not in DOMAINS if labels.family else None
        )
    if field == "scale" and truth in SCALES:
        buckets = len(scale_span(guess)) if guess else 0
        vague = buckets > (_WIDEST_CONDENSED_RANGE if condensed else _WIDEST_RANGE)
        correct = guess is not None and judge_scale(guess, labels)
        return FieldOutcome(field, truth, choice, correct, vague=vague, specific=buckets == 1)
    return FieldOutcome(field, truth, choice, guess == truth)


def reliability(outcomes: Iterable[FieldOutcome]) -> list[tuple[float, float, int]]:
    """Per bin of confidence that has guesses: their mean confidence, the share right, their number."""
    bins = defaultdict(list)
    for outcome in outcomes:
        if outcome.choice.guess and outcome.checkable:
            bins[min(int(outcome.choice.confidence * _BINS), _BINS - 1)].append(outcome)
    return [
        (
            sum(o.choice.confidence for o in group) / len(group),
            sum(o.correct for o in group) / len(group),
            len(group),
        )
        for _, group in sorted(bins.items())
    ]


def summarize(outcomes: Sequence[FieldOutcome]) -> dict[str, Figures]:
    """The figures of each field that has a label."""
    figures = {}
    for field in SCORED:
        if not (own := [outcome for outcome in outcomes if outcome.field == field]):
            continue
        verdicts, bins = Counter(outcome.verdict for outcome in own), reliability(own)
        gap = sum(abs(confidence - right) * count for confidence, right, count in bins)
        shares = (verdicts["right"], len(own) - verdicts["abstained"], verdicts["wrong"])
        ece = gap / max(1, sum(count for *_, count in bins))
        accuracy, coverage, wrong = (round(count / len(own), 4) for count in shares)
        finer = [bool(o.specific) and o.verdict == "right" for o in own if o.specific is not None]
        specific = round(sum(finer) / len(finer), 4) if finer else None
        figures[field] = Figures(len(own), accuracy, coverage, wrong, round(ece, 4), specific)
    return figures


def confusion(outcomes: Iterable[FieldOutcome]) -> Counter[tuple[str, str]]:
    """How often each (truth, answer) occurs."""
    return Counter(
        (o.truth, o.choice.guess if o.choice.answered and o.choice.guess else UNKNOWN) for o in outcomes
    )


def confusion_records(outcomes: Sequence[FieldOutcome]) -> dict[str, list[dict[str, str | int]]]:
    """The confusion matrix of each field that has a label, ready for JSON."""
    counts = {field: confusion(o for o in outcomes if o.field == field) for field in FIELDS}
    return {
        field: [
            {"label": truth, "answer": answer, "count": n} for (truth, answer), n in sorted(pairs.items())
        ]
        for field, pairs in counts.items()
        if pairs
    }
