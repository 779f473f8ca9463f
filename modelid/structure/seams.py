"""Find where one run of a network ends and the next begins, from the kinds of step between two blocks."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from modelid.structure.blocks import Sublayer, find_sublayers

# What ends a pass or opens one, the surest first, with the share of the gaps between blocks that it may run
# in and still mark a pass. Some models look positions up, or work out sines, in each block.
_SIGNS = (
    (re.compile(r"[Cc](?=[^ASDs]*W)"), 0.25),
    (re.compile(r"E(?=.*W)"), 0.5),
    (re.compile(r"(?<=o)[^okm]"), 0.5),
    (re.compile(r"t+WaW"), 0.2),
)
_FEWEST_BLOCKS, _RARE = 2, 12
# In a gap between two passes, the second starts at its lookup, or else at the norm of its first block.
_OPENING = re.compile(r"e+(?=[NR])|[NR]?W[^NR]*[NR]*$")
# A denoiser opens with the sines of its time step, which a small network of its own then reads.
TIME_STEP = re.compile(r"t+WaW|^WaW")


def find_seams(word: str, known: Sequence[int] = ()) -> list[int]:
    """The offsets at which runs start, other than the first and those that are `known` already."""
    found = []
    for start, stop in pairwise([0, *known, len(word)]):
        marked = [start, *(start + offset for offset in _marked(word[start:stop])), stop]
        found += marked[1:-1]
        for first, last in pairwise(marked):
            found += [first + offset for offset in _between_equal_stacks(word[first:last])]
    return sorted(found)


def time_steps(word: str) -> list[int]:
    """The offsets of the first layer of each denoising step that follows some blocks."""
    gaps = [(before.stop, word[before.stop : after.start]) for before, after in _gaps(word)]
    found = [start + match.end() - 3 for start, text in gaps if (match := re.search("tWaW", text))]
    return found if 4 * len(found) <= len(gaps) else []


def _gaps(word: str) -> list[tuple[Sublayer, Sublayer]]:
    return list(pairwise(find_sublayers(word).anchors))


def _marked(word: str) -> list[int]:
    """Where an input layer, a sampler or a loss runs between two blocks, and seldom does."""
    gaps = [(before.stop, word[before.stop : after.start]) for before, after in _gaps(word)]
    texts = Counter(text for _, text in gaps)
    offsets: dict[str, int] = {}
    for sign, most_share in _SIGNS:
        found = {text: match.start() for text in texts if (match := sign.search(text))}
        if sum(texts[text] for text in found) <= max(most_share * len(gaps), len(gaps) >= _FEWEST_BLOCKS):
            for text, offset in found.items():
                is_sure = text in offsets and sign is not _SIGNS[1][0]
                offsets[text] = offsets[text] if is_sure else min(offset, offsets.get(text, offset))
    seams = [start + offsets[text] for start, text in gaps if text in offsets]
    # The trace may open with the end of the pass before.
    anchors = find_sublayers(word).anchors
    if anchors and (closing := re.match("[^W]*W.*o(?=.*W)", word[: anchors[0].start])):
        seams.insert(0, closing.end())
    return sorted([*seams, *_new_convolutions(word, seams)])


def _new_convolutions(word: str, seams: Sequence[int]) -> Iterator[int]:
    """Many convolutions after blocks without any belong to another network, such as a VAE."""
    for start, stop in pairwise([0, *seams, len(word)]):
        blocks = word.find("A", start, stop)
        first = word.find("C", blocks, stop) if blocks >= 0 and word.count("C", start, blocks) <= 1 else -1
        if first > start and word.count("A", start, first) > _FEWEST_BLOCKS < word.count("C", first, stop):
            yield first


def _between_equal_stacks(word: str) -> list[int]:
    """Where nothing marks a pass by name: the gaps that hold a tail and a lead, with equal stacks between."""
    gaps = _gaps(word)
    if not gaps or re.search("[CcE]", word[: gaps[0][0].start]):
        # Its input layer would have shown in the gap.
        return []
    joints = _joints([(before.kind, after.kind, word[before.stop : after.start]) for before, after in gaps])
    first, *inner = [later - earlier for earlier, later in pairwise([-1, *joints, len(gaps)])]
    # The trace's ends may cut the first stack and the last.
    if not joints or 3 * len(joints) > len(gaps) + 1 or set(inner[:-1]) - {max(first, *inner)}:
        return []
    starts = [(gaps[n][0].stop, _OPENING.search(word, gaps[n][0].stop, gaps[n][1].start)) for n in joints]
    return [opening.start() if opening else start for start, opening in starts]


def _joints(gaps: Sequence[tuple[str, str, str]]) -> list[int]:
    """Which gaps hold more than most others between the same mixers: a final norm, a head or a lookup."""
    usual: dict[object, str] = {}

    def place(gap: tuple[str, str, str]) -> object:
        return gap[:2], bool(re.search("W[argk]", gap[2]))

    counted = Counter(gaps).most_common()
    for gap, count in counted:
        # A runtime may fuse the activation in a pass's last block alone.
        is_odd = gap[:2] == counted[0][0][:2] and _RARE * count < counted[0][1]
        usual.setdefault(place(gap), counted[0][0][2] if is_odd else gap[2])

    def holds_more(text: str, other: str) -> bool:
        norms = text.count("N") + text.count("R"), other.count("N") + other.count("R")
        matmuls = text.count("W") - other.count("W")
        return (norms[0] > norms[1] and matmuls >= 0) if norms[1] else matmuls > 0

    joints = {gap for gap in set(gaps) if holds_more(gap[2], usual[place(gap)])}
    return [n for n, gap in enumerate(gaps) if gap in joints]
