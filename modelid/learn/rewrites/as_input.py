"""Choose the form of input in which a rewritten capture is shown. All of these have shapes."""

from random import Random

from modelid.catalog import Checkpoint
from modelid.learn.corpus import Capture
from modelid.learn.rewrites import forms, resizing
from modelid.learn.rewrites.rows import with_trace
from modelid.trace import GRAPH_LAUNCH


def as_input(
    capture: Capture, model: Checkpoint, rng: Random, *, needs_counts: bool, may_replay: bool
) -> Capture:
    """The capture in a random form of input. With `needs_counts`, the form keeps its counts."""
    if rng.random() < 0.6:
        capture = forms.leaves_only(capture, rng)
    if rng.random() < 0.7:
        capture = forms.without_names(capture)
    # Only a GPU trace has kernels; a quantiser's are dropped with the rest.
    capture = forms.with_kernels(capture, rng) if rng.random() < 0.5 else with_trace(capture, kernels={})
    draw = 1.0 if needs_counts else rng.random()
    capture = forms.jitter(capture, rng)
    if may_replay and rng.random() < 0.15:
        # TraceLens merges a replay with the traces of its capture.
        capture = with_trace(capture, annotations={GRAPH_LAUNCH: 1})
    if draw < 0.38:
        return forms.without_counts(capture)
    if draw < 0.41:
        return forms.without_dtypes(capture)
    if draw < 0.46:
        return resizing.cut_short(capture, rng) if draw < 0.44 else with_trace(capture, truncated=True)
    return forms.repeat(capture, rng.choice((1, 1, 1, 2, 3, 5, 10))) if capture.trace.has_counts else capture
