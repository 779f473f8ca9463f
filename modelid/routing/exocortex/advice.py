"""Everything that is said of Exocortex's own profiles alone, gathered for one model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from modelid.routing.exocortex.anomalies import (
    TOO_GOOD,
    Anomaly,
    find_anomalies,
    reproduced_modules,
    silent_modules,
)
from modelid.routing.exocortex.profile import RunnerProfile
from modelid.routing.exocortex.runtime import RuntimeCheck
from modelid.routing.exocortex.scaffolding import Support, supports_for
from modelid.routing.profiles.profile import Doubt
from modelid.support.text import listed


@dataclass(frozen=True)
class Advice:
    profile: RunnerProfile
    runtime: RuntimeCheck | None
    anomalies: Sequence[Anomaly]
    # The modules whose scores an earlier run of the same model bears out.
    reproduced: Sequence[str]
    supports: Sequence[Support]

    def doubts(self) -> Iterator[Doubt]:
        """What the log puts in doubt, and scores so good that a larger model may have answered."""
        yield from self.runtime.problems if self.runtime else ()
        too_good = [
            anomaly.observation
            for anomaly in self.anomalies
            if anomaly.hypothesis == TOO_GOOD and anomaly.module not in self.reproduced
        ]
        if too_good and not self.runtime:
            text = (
                f"A larger model may have answered, or the items are too easy: {listed(too_good)}. "
                "The runner's output, given to --log, tells which model the server had."
            )
            yield Doubt(text, of_identity=True)


def advise(profile: RunnerProfile, runtime: RuntimeCheck | None, baseline: RunnerProfile | None) -> Advice:
    """The anomalies and the scaffolding that a profile's scores show, with the check of its run."""
    return Advice(
        profile,
        runtime,
        find_anomalies(profile, baseline),
        reproduced_modules(profile, baseline),
        supports_for(profile, doubtful=silent_modules(profile)),
    )
