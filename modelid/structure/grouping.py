"""Which networks are parts of one model. In doubt they are: only a sign of their own sets two apart."""

from collections.abc import Sequence
from itertools import pairwise

from modelid.structure.layer import IMAGE_CHANNELS
from modelid.structure.model import FEATURES, TOKENS
from modelid.structure.networks import Network

# A classifier without repeated blocks counts as a whole network from this many layers.
_FEWEST_PLAIN_LAYERS = 5


def group_into_models(networks: Sequence[Network]) -> list[list[Network]]:
    """Networks join where one runs right after the other and takes its output."""
    leader = list(range(len(networks)))

    def join(first: int, second: int) -> None:
        old, new = leader[second], leader[first]
        leader[:] = [new if each == old else each for each in leader]

    runs = sorted((int(run.steps[0]), n) for n, network in enumerate(networks) for run in network.runs)
    neighbours = {(a, b) for (_, a), (_, b) in pairwise(runs) if a != b}
    for first, second in neighbours:
        # A network that only ever ran later can follow by chance, as one request follows another.
        if (first < second or (second, first) not in neighbours) and _are_one(
            networks[first], networks[second]
        ):
            join(first, second)
    for second, later in enumerate(networks):
        for first, earlier in enumerate(networks[:second]):
            if _conditions(earlier, later):
                join(first, second)
    return [
        [n for n, own in zip(networks, leader, strict=True) if own == each] for each in dict.fromkeys(leader)
    ]


def _is_whole(network: Network) -> bool:
    main = network.main
    convolutions = sum(layer.kind == "conv" for layer in main.layers)
    return main.is_deep and (bool(main.stack) or main.has_head or convolutions >= _FEWEST_PLAIN_LAYERS)


def _read_widths(network: Network) -> set[int]:
    return {layer.inputs for layer in network.main.uses}


def _conditions(earlier: Network, later: Network) -> bool:
    """A text encoder steers a denoiser and so a VAE, though neither need be the next to run."""
    if not later.main.shows_widths:
        return earlier.reads == TOKENS and later.is_denoiser
    output = earlier.main.layers[-1].outputs
    reads_latents = later.reads == FEATURES or later.main.layers[0].inputs == 4
    is_encoder = earlier.reads == TOKENS and not earlier.main.has_head
    reads_it = reads_latents and output != later.hidden and output in _read_widths(later)
    return is_encoder and not later.main.has_head and (reads_it or later.draws_image)


def _are_one(first: Network, second: Network) -> bool:
    if not first.main.shows_widths:
        # A text reaches a decoder through cross-attention.
        are_texts = first.reads == second.reads == TOKENS and first.main.attends and second.main.attends
        return not are_texts or second.main.crosses
    if not (_is_whole(first) and _is_whole(second)):
        return True
    if first.main.has_head:
        return False
    if first.draws_image:
        # A network that judges images is a model of its own; a further stage of the drawing is not.
        return second.reads == FEATURES or second.draws_image
    if first.main.layers[-1].outputs == 1 and second.draws_image:
        # A discriminator's verdict is no generator's input.
        return False
    if second.reads == FEATURES:
        return not _are_unrelated_stacks(first, second)
    if first.reads == second.reads == TOKENS:
        return _attends_to(second, first)
    ours, theirs = first.main.layers[-1], second.main.layers[-1]
    if first.reads == second.reads:
        return not (ours.kind == theirs.kind == "linear")
    if first.reads == TOKENS:
        # Two towers end in one space, in which a last product may compare them.
        spaces = [{layer.outputs for layer in each.main.layers[-2:]} for each in (first, second)]
        return not spaces[0].isdisjoint(spaces[1]) or _reads_positions(second, first)
    # A projection into the text model's width, or two towers that end in one space.
    return any(ours.outputs in layer.widths for layer in second.main.uses)


def _are_unrelated_stacks(first: Network, second: Network) -> bool:
    """Both are made of attending blocks, and the second reads no multiple of the first's width."""
    if not (first.main.attends and second.main.attends) or second.draws_image:
        return False
    widths = {first.hidden, first.main.layers[-1].outputs} - set(range(IMAGE_CHANNELS + 1))
    start = second.main.layers[0].inputs
    return not (widths & _read_widths(second) or any(start % width == 0 for width in widths))


def _attends_to(decoder: Network, encoder: Network) -> bool:
    """Cross-attention adds layers to each block, and some of them read the encoder's positions."""
    ours, theirs = decoder.main, encoder.main
    if ours.has_head and ours.layers[0] == theirs.layers[0] and theirs.uses[theirs.layers[-1]] > 1:
        # One table serves both, and the first ends in a block, with no output of its own.
        return True
    return ours.crosses or _reads_positions(decoder, encoder)


def _reads_positions(reader: Network, encoder: Network) -> bool:
    ours, theirs = reader.main, encoder.main
    read = [(layer.inputs, tokens) for layer, tokens in zip(ours.layers, ours.tokens, strict=True)]
    own_tokens = next((tokens for inputs, tokens in read if inputs), 0)
    return theirs.tokens[-1] != own_tokens and read.count((theirs.layers[-1].outputs, theirs.tokens[-1])) > 1
