"""Gather the segments that are runs of one network, and choose a whole pass of each."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from msgspec import Struct

from modelid.structure.layer import IMAGE_CHANNELS
from modelid.structure.model import FEATURES, SIGNAL, TOKENS
from modelid.structure.seams import TIME_STEP
from modelid.structure.segments import Segment
from modelid.structure.steps import Steps
from modelid.structure.strays import without_strays

# Layer drop and routing vary a network's depth from pass to pass, but by less than this.
_OTHER_DEPTH = 1.4
_LONGEST_BLOCK = 40


class Network(Struct):
    """`main` is its fullest pass. `runs` also has the shorter and the unfinished ones."""

    main: Segment
    runs: list[Segment] = []
    # A run that the trace's start or end cuts has layers that `main` lacks, or more of them.
    is_outgrown: bool = False

    @property
    def reads(self) -> str:
        """`TOKENS`, `SIGNAL` (an image, a volume or a waveform) or `FEATURES`."""
        first = self.main.layers[0]
        return TOKENS if first.is_lookup else SIGNAL if first.reads_signal else FEATURES

    @property
    def size(self) -> int:
        """Its weights; without shapes, its blocks."""
        return sum(layer.size for layer in self.main.layers) or len(self.main.blocks.kinds)

    @property
    def hidden(self) -> int:
        """The width that most of its layers read."""
        read = Counter(layer.inputs for layer in self.main.layers if layer.inputs)
        return max(read, key=read.__getitem__, default=0)

    @property
    def is_denoiser(self) -> bool:
        """Whether it opens with the sines of a time step, which a small network of its own then reads."""
        blocks = self.main.blocks
        lead = self.main.word[: blocks.anchors[0].start] if blocks.kinds else ""
        return self.reads != TOKENS and bool(TIME_STEP.search(lead))

    @property
    def draws_image(self) -> bool:
        last = self.main.layers[-1]
        if not last.shapes:
            return False
        # One channel may as well be a verdict, unless the network has grown its input.
        is_picture = last.outputs > 1 or self.main.tokens[-1] > 4 * self.main.tokens[0]
        return (
            last.kind == "conv" and len(last.shapes[0]) > 3 and last.outputs < IMAGE_CHANNELS and is_picture
        )


def find_networks(strands: Sequence[Sequence[Segment]], steps: Steps) -> list[Network]:
    """In the order of their first runs. Stray ops are in none."""
    segments = [segment for strand in strands for segment in strand]
    if steps.shows_widths:
        kept = (segment for strand in strands for segment in without_strays(strand, steps))
        segments = [one for segment in kept for one in _passes(segment, steps)]
    networks: list[Network] = []
    known: dict[object, Network] = {}
    for segment in sorted(segments, key=_fullness, reverse=True):
        key = segment.layers if segment.shows_widths else (segment.word, segment.is_first, segment.is_last)
        if key not in known:
            known[key] = _network_of(segment, networks)
        known[key].runs.append(segment)
    for network in networks:
        network.runs.sort(key=lambda run: int(run.steps[0]))
        network.main = _main_run(network)
    return sorted(networks, key=_first_start)


def _first_start(network: Network) -> int:
    """The step at which it first ran. A decoder that the trace opens within ends the pass before."""
    first, main = network.runs[0], network.main
    started_before = first.is_first and not first.reads_input and main.reads_input
    return int(network.runs[started_before and (main.has_head or main.crosses)].steps[0])


def _fullness(segment: Segment) -> tuple[int, int]:
    """Without shapes, the number of matmuls also depends on the kernels that a library chose."""
    return 0 if segment.shows_widths else len(segment.blocks.kinds), len(segment.layers)


def runs_of_one_pass(model: Sequence[Network], known_passes: int = 0) -> list[list[Segment]]:
    """For each network, what one pass of the model runs of it.

    A decoder or a denoiser that runs more often than the rest takes steps, and counts once. A few layers
    that do are a block, which happens to start like a network.
    """
    passes = min(len(network.runs) for network in model)
    if known_passes and passes % known_passes == 0:
        passes = known_passes
    chosen = []
    for network in model:
        main = network.main
        takes_steps = main.has_head or len(main.layers) > _LONGEST_BLOCK or len(main.blocks.kinds) > 1
        takes_steps = takes_steps or not main.shows_widths or bool(main.stack and main.stack.period > 2)
        others = [run for run in network.runs if run is not main]
        chosen.append([*others[: 0 if takes_steps else len(network.runs) // passes - 1], main])
    return chosen


def _network_of(segment: Segment, networks: list[Network]) -> Network:
    """The known network that the segment is a run of, or else a new one."""
    for network in networks:
        if (_is_run_of if segment.shows_widths else _has_blocks_of)(segment, network.main):
            return network
    for network in networks:
        if segment.shows_widths and _are_pieces_of_one(segment, network.main):
            network.is_outgrown = True
            return network
    networks.append(Network(segment))
    return networks[-1]


def _main_run(network: Network) -> Segment:
    """The longest run, unless it owes its length to one more op, or to passes that were cut out of step."""
    longest = network.main
    if not longest.shows_widths:
        deepest = [run for run in network.runs if len(run.blocks.kinds) == len(longest.blocks.kinds)]
        return min(deepest, key=lambda run: (run.is_first and not run.reads_input, run.is_last))
    complete = [run.layers for run in network.runs if run.uses.keys() == longest.uses.keys()]
    candidates = complete if longest.cut_from > 1 else [longest.layers]
    if not longest.has_head:
        candidates += [run.layers for run in network.runs if run.layers == longest.layers[:-1]]
    commonest, runs = Counter(candidates).most_common(1)[0]
    layers = commonest if runs > max(2, complete.count(longest.layers) - 1) else longest.layers
    alike = [run for run in network.runs if run.layers == layers]
    return min(alike, key=lambda run: (run.may_start_late, run.is_last))


def _passes(segment: Segment, steps: Steps) -> list[Segment]:
    """A network without a lookup or a stem shows its passes only by repeating."""
    layers = segment.layers
    if segment.reads_input or segment.has_head or segment.uses[layers[0]] < 2:
        return [segment]
    # The first layer may run more than once a pass. The next pass starts after all layers have run.
    starts = [n for n, layer in enumerate(layers) if layer == layers[0]]
    seen_all = max(layers.index(layer) for layer in segment.uses)
    period = next((n for n in starts if n > seen_all), None)
    if period is None:
        return [segment]
    # What repeats may be just that block, or the next stack's, unless it holds several and comes again.
    again = layers[period : 2 * period]
    if segment.starts_with_block and not (
        segment.part(0, period, steps).stack and again == layers[: len(again)]
    ):
        return [segment]
    spans = list(pairwise([*starts[:: starts.index(period)], len(layers)]))
    return [replace(segment.part(*span, steps), cut_from=len(spans)) for span in spans]


def _is_run_of(run: Segment, main: Segment) -> bool:
    """The same pass with parts left out: a head, an encoder's keys, some experts, or what the trace cut."""
    length = len(run.layers)
    if not run.uses.keys() <= main.uses.keys():
        return False
    if run.crosses != main.crosses and (run.crosses or (len(run.last_stack) > 1 and not run.is_first)):
        return False
    if run.cut_from > 1:
        return True
    if run.layers == main.layers[:length] and (run.is_last or not run.has_head):
        return True
    if run.layers == main.layers[-length:] and run.is_first:
        return True
    if run.layers[-1] != main.layers[-1] and run.uses.keys() != main.uses.keys():
        return False
    if run.blocks.kinds and run.last_stack == main.last_stack:
        # Experts that run one by one vary the layers' counts, but not the blocks.
        return True
    ratios = [
        main.uses[layer] / uses
        for layer, uses in run.uses.items()
        if main.uses[layer] > 1 and not layer.is_lookup
    ]
    return not ratios or min(ratios) < _OTHER_DEPTH or not (run.stack or run.has_head)


def _has_blocks_of(run: Segment, main: Segment) -> bool:
    """Whether a run without shapes has the network's blocks, or those that the trace's ends left of them."""
    ours, theirs = run.last_stack, main.last_stack
    if not ours:
        return run.is_first or run.is_last or "C" not in run.word or not theirs
    if run.is_last and main.word.startswith(run.word):
        return True
    if run.is_last and run.layers[0] == main.layers[0] and ours[:-1] == main.blocks.kinds[: len(ours) - 1]:
        # A decoder's first block looks like any other until it attends again.
        return True
    if run.is_first and not run.reads_input and ours[1:] == theirs[len(theirs) - len(ours) + 1 :]:
        return True
    reads_alike = run.layers[0].reads_signal == main.layers[0].reads_signal
    return reads_alike and [block.mixers for block in ours] == [block.mixers for block in theirs]


def _are_pieces_of_one(piece: Segment, main: Segment) -> bool:
    """The trace's start or end cuts one of them, and they have the same blocks."""
    ends_early = (
        piece.is_last
        and not piece.has_head
        and piece.layers[0] == main.layers[0]
        and piece.layers[-1] in main.uses
    )
    if not (_starts_within(piece, main) or ends_early or (_starts_within(main, piece) and piece.is_last)):
        return False
    if piece.has_head and main.has_head and piece.layers[-1] != main.layers[-1]:
        return False
    repeated = {layer for layer, uses in piece.uses.items() if uses > 1}
    # A stage that the trace's start left out is missing from one of them.
    return 2 * len(repeated & main.uses.keys()) >= len(repeated) and not piece.uses.keys().isdisjoint(
        main.uses
    )


def _starts_within(segment: Segment, other: Segment) -> bool:
    """The trace opens with it, inside its blocks or at a layer that the other runs later in its pass."""
    opens_midway = segment.is_first and not segment.reads_input and segment.layers[0] in other.layers[1:]
    return segment.may_start_late or (opens_midway and other.reads_input)
