"""What the log of Exocortex's runner says of each run. Its problems stand among the doubts."""

from collections.abc import Iterator

from modelid.routing.analysis import ProfileAnalysis
from modelid.routing.exocortex.runtime import RuntimeCheck
from modelid.routing.prose.document import Block, Heading
from modelid.support.text import counted, listed

_UNCHECKED = "total time, API calls, time per call and which model was answering"


def runtime_section(analysis: ProfileAnalysis) -> Iterator[Block]:
    if not analysis.advised:
        return
    yield Heading("Runtime")
    if not analysis.has_log:
        yield f"Not checked: {_UNCHECKED}. Profiles do not store them; pass the runner's output with --log."
        return
    checked = [" ".join(_sentences(a.profile.name, a.runtime)) for a in analysis.advised if a.runtime]
    yield from checked
    if unlogged := [advice.profile.name for advice in analysis.advised if not advice.runtime]:
        mismatch = "" if checked else " The log may be another model's."
        yield f"Not checked for {listed(unlogged)}, as no logged run has that target: {_UNCHECKED}.{mismatch}"


def _sentences(name: str, check: RuntimeCheck) -> Iterator[str]:
    run = check.run
    if run.seconds_per_call is None:
        yield f"The log for {name} records no completed API call."
    else:
        minutes = f" ({run.seconds / 60:.0f} min)" if run.seconds >= 120 else ""
        yield (
            f"The logged run for {name} took {run.seconds:.1f} s{minutes} over "
            f"{counted(run.calls, 'API call')}, "
            f"{run.seconds_per_call:.2f} s per call on average."
        )
    if run.repeats and check.expected_calls == run.calls:
        yield f"That is the clean count for its modules at {counted(run.repeats, 'run')} per test."
    if check.model_matches:
        yield f"The server listed the intended model first ({run.detected}); the runner logs no more."
    elif check.model_matches is None:
        yield "The log does not say which model the server had loaded, so that was not checked."
    yield from check.remarks
