"""What each kind of input without shapes would show of a model: which layers, counted how, and which sizes.

These work on tallies, not on traces, so that no classifier learns the names of simulated kernels.
"""

from collections import Counter
from dataclasses import replace
from random import Random

from modelid.catalog import Checkpoint
from modelid.catalog.serving import head_dim
from modelid.fields import UNQUANTIZED
from modelid.match.size_misfit import mean_channels
from modelid.ops.kernel_counts import tally_kernel_kinds
from modelid.ops.kernels import FUSED, Bounds, kernel_kinds
from modelid.ops.named_formats import Formats
from modelid.ops.tally import ACTIVATIONS, HABITS, HEAVY, LIGHT, LOSSES, NORMS, Tally, settle
from modelid.sizes.facts import Fact, Facts

# What the code around any model may run: augmentation, masks, metrics, schedulers.
_INCIDENTAL = (
    "sampling", "topk", "sort", "triangle", "sinusoid", "exp", "sigmoid", "tanh", "relu", "softmax", "cat",
    "gather", "masking", "stack", "index", "sum", "clamp", "pad", "moments", "scatter",
)  # fmt: skip
# What versions of one model differ in.
_OPTIONAL = (
    "dropout", "cat", "chunk", "add", "mul", "sinusoid", "exp", "triangle", "gather", "tanh", "avg_pool",
    *LOSSES, *HABITS,
)  # fmt: skip
_SERVED_AS_IS = ("attention", "scan", "moe", "embedding", *NORMS, "gelu", "silu", "relu")


def _with_counts(tally: Tally, counts: Counter[str]) -> Tally:
    kept = +counts
    return replace(
        tally, counts=dict(kept), uncounted=tally.uncounted & kept.keys(), unseen=tally.unseen - kept.keys()
    )


def repeated(tally: Tally, passes: int) -> Tally:
    return replace(tally, counts={kind: count * passes for kind, count in tally.counts.items()})


def with_depth(tally: Tally, layers: int, depth: int) -> Tally:
    parts = {kind: divmod(count, layers) for kind, count in tally.counts.items()}
    return _with_counts(tally, Counter({kind: each * depth + rest for kind, (each, rest) in parts.items()}))


def reimplemented(tally: Tally, rng: Random, *, is_model: bool) -> Tally:
    """The tally of another library's version of the model, with another head, within other code."""
    counts = Counter(tally.counts)
    _vary_surroundings(counts, rng, is_model=is_model)
    _vary_linears(counts, rng, is_model=is_model)
    if (attention := counts["attention"]) and rng.random() < 0.35:
        written_out = attention if counts["softmax"] < attention else -attention
        counts.update(softmax=written_out, bmm=2 * written_out)
    if counts["embedding_bag"] and rng.random() < 0.5:
        # FBGEMM looks all tables up at once.
        counts["embedding_bag"] = rng.choice((1, 2))
    if counts["embedding_bag"] and rng.random() < 0.4:
        # Production recommenders gate and norm their dense layers, and scatter their sparse features.
        for kind in rng.sample(("layer_norm", "sigmoid", "tanh", "scatter", "mul"), 3):
            counts[kind] += rng.randint(1, max(counts["linear"] // 2, 1))
    if counts["transposed"] and rng.random() < 0.4:
        del counts["transposed"]
    if counts["conv"] >= counts["batch_norm"] and rng.random() < 0.08:
        # Folded into the convolutions.
        del counts["batch_norm"]
    return _with_counts(tally, counts)


def _vary_surroundings(counts: Counter[str], rng: Random, *, is_model: bool) -> None:
    for kind in _OPTIONAL:
        if rng.random() < 0.25 and not (kind == "tanh" and counts[kind] > 1):
            counts[kind] = round(counts[kind] * rng.choice((0, 0.5, 2)))
    # Only an activation tells an MLP from a loop of matmuls.
    counts.update(
        kind for kind in _INCIDENTAL if rng.random() < 0.1 and (is_model or kind not in ACTIVATIONS)
    )
    if is_model and rng.random() < 0.25:
        counts[rng.choice(LOSSES[:3] if rng.random() < 0.4 else LOSSES[:1])] = 1


def _vary_linears(counts: Counter[str], rng: Random, *, is_model: bool) -> None:
    """Change the count of linear layers as fused Q, K and V, adapters or another head would."""
    share, attention, draw = counts["biased"] / max(counts["linear"], 1), counts["attention"], rng.random()
    if attention and draw < 0.12 and counts["linear"] >= 6 * attention:
        counts["linear"] -= 2 * attention
    elif attention and draw < 0.17:
        counts["linear"] += rng.choice((4, 8, 14)) * attention
    elif is_model and draw < 0.4 and counts["linear"] > 2:
        counts["linear"] += rng.choice((-1, 1, 1, 2))
    counts["biased"] = round(share * counts["linear"])


def served(tally: Tally, model: Checkpoint, rng: Random) -> Tally:
    """A language model as vLLM, SGLang or llama.cpp runs it."""
    counts = Counter({kind: tally[kind] for kind in _SERVED_AS_IS})
    blocks = tally.mixers
    counts["linear"] = rng.choice((4, 4, 4, 7)) * blocks + 1
    counts["kv_cache"] = counts["attention"]
    counts["rope"] = counts["attention"] * bool(tally["rope"])
    counts["sampling"] = rng.random() < 0.8
    counts["softmax"], counts["sort"] = rng.choice(((0, 0), (1, 0), (2, 2)))
    counts["topk"] = blocks * (bool(model.experts) and rng.random() < 0.5)
    counts["latent"] = blocks * (bool(model.kv_lora_rank) and rng.random() < 0.8)
    counts["delta_rule"] = counts["scan"] * any(layer.mixer == "linear" for layer in model.layer_kinds)
    if tally["biased"]:
        counts["biased"] = counts["linear"] if 2 * tally["biased"] > tally["linear"] else blocks
    return settle(+counts, set(), exact=True)


def as_compiled(tally: Tally, rng: Random) -> Tally:
    """The tally of the model under `torch.compile`.

    On a CPU the fused layers leave no op at all; on a GPU a kernel's name cites most of them.
    """
    cited = rng.choice((0, 0.8, 0.8))
    counts = Counter({kind: tally[kind] for kind in HEAVY if kind not in ("biased", "transposed")})
    for kind in (
        *NORMS,
        *ACTIVATIONS,
        "embedding",
        "rope",
        "softmax",
        "max_pool",
        "upsample",
        "sinusoid",
        "roll",
    ):
        counts[kind] = round(tally[kind] * rng.uniform(0.6, 2)) * (rng.random() < cited)
    blurred = replace(tally, uncounted=tally.uncounted | set(LIGHT))
    return _with_counts(blurred, counts).hiding((*LIGHT, "biased", "transposed"))


def as_engine(tally: Tally, rng: Random) -> Tally:
    """As TensorRT runs a network: norms and activations are folded into the kernels of its weights."""
    counts = Counter(matmul=tally["linear"], max_pool=tally["max_pool"], upsample=tally["upsample"])
    counts["conv"] = round(tally["conv"] * rng.choice((1, 1, rng.uniform(0.8, 1.05))))
    as_matmuls = round(counts["conv"] * rng.choice((0, 0, rng.uniform(0, 0.6))))
    counts.update(conv=-as_matmuls, matmul=as_matmuls)
    hints = Counter(conv=counts["conv"] * (rng.random() < 0.2))
    return tally_kernel_kinds(+counts, +hints, None, trains=False)


def as_kernels(tally: Tally, rng: Random, *, trains: bool, fused: bool) -> Tally:
    """The tally that the model's kernels alone would give."""
    counts = Counter({kind: count for kind, count in tally.counts.items() if kind in kernel_kinds()})
    hints = Counter({kind: counts.pop(kind, 0) for kind in ("conv", "sort", "latent", "delta_rule")})
    products = (tally["linear"] + tally["bmm"]) * (3 if trains else 1)
    # Some convolutions run as plain matmuls, and some matmuls as two kernels.
    counts["matmul"] = round(
        products * rng.choice((1, 1, 1, rng.uniform(0.9, 1.3)))
        + hints["conv"] * rng.choice((0, rng.random()))
    )
    hints["conv"] = round(hints["conv"] * rng.uniform(0.3, 2)) or hints["conv"]
    counts["relu"] += counts.pop("hard_activation", 0)
    counts["embedding"] = (counts["embedding"] + tally["gather"]) * (rng.random() < 0.85)
    counts["avg_pool"] *= rng.random() < 0.3
    attention = counts.pop("attention", 0)
    if counts["softmax"] < attention:
        counts["attention"] = attention
    if fused:
        counts[FUSED] = 1
        for kind in (*NORMS, *ACTIVATIONS, "rope", "embedding"):
            hints[kind] = round(counts.pop(kind, 0) * rng.choice((0, 0.5, 1, 1, 1)))
    return tally_kernel_kinds(+counts, +hints, attention, trains=trains)


def top_rows(tally: Tally, rng: Random) -> Tally:
    """The tally that a table of only the costliest rows would give.

    A table of the ten costliest rows has few kinds of layer, and one of a hundred nearly all.
    """
    light = rng.choice((0.1, 0.25, 0.5, 0.9))
    odds = {
        "conv": 1,
        "linear": 1 if tally["linear"] > tally["conv"] else light,
        "attention": 0.85,
        "batch_norm": 0.7,
        "add": 0.6,
        "mul": 0.6,
    }
    odds |= {"scan": 0.97, "moe": 0.97}
    odds |= dict.fromkeys(("recurrent", "embedding_bag", "sparse", "linalg", "fft"), 0.85)
    most = max(tally.counts.values(), default=1)
    counts = Counter(
        {
            kind: count
            for kind, count in tally.counts.items()
            if rng.random() < odds.get(kind, light if 20 * count > most else light**2)
        }
    )
    # The op that is listed says whether its layers have biases.
    counts["biased"] = tally["biased"] * bool(counts["linear"])
    return _with_counts(
        replace(tally, exact=False, uncounted=tally.uncounted | {"biased"}), counts
    ).as_top_rows()


def shown_sizes(model: Checkpoint, tally: Tally, ranks: int, rng: Random, *, share: float) -> Facts:
    """Each size that launches can show, with about that probability, as exact or bounded as they show it."""
    choices = {"channels": (1.5 * bool(tally["batch_norm"]), *_around(mean_channels(model), 0.04))}
    if tally["attention"] and model.hidden and model.heads and not model.kv_lora_rank:
        choices |= _block_sizes(model, tally, ranks, rng)
    sizes = {
        name: Fact(Bounds(low, high), "")
        for name, (odds, low, high) in choices.items()
        if low > 0 and rng.random() < odds * share
    }
    if sizes and rng.random() < 0.04:
        # A formula that does not hold for some version of its kernel.
        name = rng.choice(sorted(sizes))
        sizes[name] = Fact(Bounds(*(2 * end for end in sizes[name].bounds)), "")
    return sizes


def _block_sizes(
    model: Checkpoint, tally: Tally, ranks: int, rng: Random
) -> dict[str, tuple[float, float, float]]:
    """For each size of a block, how often launches show it, and its bounds."""
    hidden, heads, vocab, experts = (
        size or 0 for size in (model.hidden, model.heads, model.vocab, model.experts)
    )
    compiled_size, tile = -(-(head_dim(model) or 0) // 32) * 32, 1 << (hidden - 1).bit_length()
    widths = [(hidden, hidden), _around(hidden, 0.02), (hidden, 2 * hidden), (tile // 2 + 1, tile)]
    low, high = rng.choice(widths)
    choices: dict[str, tuple[float, float, float]] = {
        "heads": (0.8, heads // ranks, heads // ranks),
        "head_dim": (0.9, compiled_size - 31, compiled_size),
        "hidden": (0.9, low, high),
        "vocab": (0.35 * bool(tally["embedding"] + tally["kv_cache"]), vocab // ranks, vocab // ranks),
        "experts": (0.8, experts, experts),
    }
    if tally["kv_cache"]:
        kv_heads = max((model.kv_heads or heads) // ranks, 1)
        return choices | {"kv_heads": (0.7, kv_heads, kv_heads)}
    return choices | {"ffn_ratio": (not experts, *_around((model.ffn or 0) / hidden, 0.01))}


def _around(value: float, share: float) -> tuple[float, float]:
    return value * (1 - share), value * (1 + share)


def formats(precision: str, rng: Random, *, multiplies: bool) -> Formats:
    """The formats that the kernels of a model in this precision might show.

    Quantised models keep some layers wide, and mixed precision keeps some in FP32.
    """
    activations = precision if precision in UNQUANTIZED else rng.choice(("BF16", "FP16"))
    wide = rng.choice((0, 0, rng.uniform(0, 0.7)))
    others = {activations: 1.0} if activations in ("FP32", "FP64") else {activations: 1 - wide, "FP32": wide}
    # A quantised matmul seldom has neither a telling name nor a quantiser beside it.
    if not multiplies or rng.random() < (0.05 if precision in UNQUANTIZED else 0.015):
        return Formats({}, others)
    if precision in UNQUANTIZED:
        minor, share = (
            rng.choice(("FP32", "FP32", "BF16", "FP16", "FP8")),
            rng.choice((0, 0, rng.uniform(0, 0.45))),
        )
        share /= 3 if minor == "FP8" else 1
    else:
        minor, share = activations, rng.choice((0, rng.uniform(0, 0.75)))
    weights = Counter({minor: share}) + Counter({precision: 1 - share})
    return Formats(dict(weights), others if rng.random() < 0.85 else {})
