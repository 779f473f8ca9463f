"""Choose the type, and the sizes, whose config gives a target's weights."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from modelid.catalog.configs.buildable import Buildable, Values, buildable_types
from modelid.errors import ModelIdError
from modelid.rebuild.check import Checked, check
from modelid.rebuild.habits import Habits
from modelid.rebuild.proposals import propose
from modelid.rebuild.target import Target

_COST_OF_DIFFERENCE, _COST_OF_FUSING, _COST_OF_PLACE = 1.5, 0.1, 0.05
# A type that differs in more shapes is not worth naming.
_MOST_MISSES = 6


class ChosenConfig(NamedTuple):
    """A config that gives the target's weights, and in `differences` what its blocks do otherwise."""

    buildable: Buildable
    checked: Checked
    differences: list[str]
    cost: float


def choose_config(
    target: Target, habits: Habits, known: Values, named: Mapping[str, float], *, may_be_fused: bool
) -> ChosenConfig:
    """The config whose blocks are most like the target's, of those that give its weights.

    Args:
        known: Sizes that overrule the proposals.
        named: By how much each marker's type is preferred.

    Raises:
        ModelIdError: No type's does; the message says how the closest differs.
    """
    proposals = [values | known for values in propose(target)]
    costs = [(habits.cost_of_type(own) - named.get(own.marker, 0), own) for own in buildable_types()]
    best: ChosenConfig | None = None
    closest: Checked | None = None
    for cost, own in sorted(costs, key=lambda pair: pair[0]):
        if best and cost >= best.cost:
            break
        for checked in _attempts(own, proposals, target, habits, may_be_fused=may_be_fused):
            if checked.misses:
                closest = checked if closest is None or checked.misses < closest.misses else closest
                continue
            differences = habits.differences(own, checked.model, checked.tensors)
            if differences and target.patches:
                # An image's tables of positions are no op's weights, so only the type tells of them.
                break
            cost += _COST_OF_DIFFERENCE * len(differences) + _COST_OF_FUSING * checked.is_fused
            # Where none does just the same, a usual type is of more use than a rare one a little closer.
            cost += _COST_OF_PLACE * buildable_types().index(own) * bool(differences)
            best = best if best and best.cost <= cost else ChosenConfig(own, checked, differences, cost)
            break
    if best:
        return best
    if closest is None or closest.misses > _MOST_MISSES:
        raise ModelIdError("modelid can write no model_type with such blocks")
    raise ModelIdError(f"the closest model_type, {closest.config['model_type']}, {closest.difference}")


def _attempts(
    own: Buildable, proposals: Sequence[Values], target: Target, habits: Habits, *, may_be_fused: bool
) -> Iterator[Checked]:
    """The check of each distinct config that the type can make of the proposals."""
    # These are matrices too, though no op applies them as weights.
    has_class_tokens = not target.patches or target.length in (None, target.patches + own.class_tokens)
    if not has_class_tokens or habits.holds not in (None, own.holds):
        return
    tried, switches = [], habits.values(own)
    for values in (switches | proposal for proposal in proposals):
        if own.takes(values) and (written := own.write(values)) not in tried:
            tried.append(written)
            yield check(own, values, target, may_be_fused=may_be_fused)
