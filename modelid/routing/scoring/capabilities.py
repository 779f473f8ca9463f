"""One model's score in each capability."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from modelid.routing.exocortex.metrics import METRICS
from modelid.routing.exocortex.references import leads_over_references
from modelid.routing.profiles.readings import Readings
from modelid.routing.scoring.basis import without_parts
from modelid.routing.scoring.uncertainty import Estimate, weighted_estimate
from modelid.routing.scoring.weights import Weights


@dataclass(frozen=True)
class CapabilityLevel:
    estimate: Estimate
    # The weights of the metrics that were measured.
    shares: Mapping[str, float]
    # Its lead over each of Exocortex's reference models, on the metrics that both have.
    leads: Mapping[str, float]


def capability_levels(readings: Readings, weights: Weights) -> dict[str, CapabilityLevel | None]:
    """Each capability's weighted mean of what was measured, or None where nothing was."""
    counted = without_parts(readings, weights)
    placements: dict[str, CapabilityLevel | None] = dict.fromkeys(weights.capabilities)
    for capability, table in weights.capabilities.items():
        measured = {key: weight for key, weight in table.items() if key in counted}
        # A run of Exocortex's is expected to have all of its metrics; benchmarks are each optional.
        expected = METRICS if measured.keys() & METRICS.keys() else {}
        shares = {key: weight for key, weight in table.items() if key in measured or key in expected}
        if estimate := weighted_estimate(readings, shares):
            estimate = replace(estimate, coverage=round(min(1.0, sum(measured.values())), 4))
            placements[capability] = CapabilityLevel(
                estimate, measured, leads_over_references(readings, measured)
            )
    return placements
