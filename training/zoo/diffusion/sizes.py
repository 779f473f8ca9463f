"""Reads the catalogue's size fields from a diffusion transformer."""

from collections import Counter
from typing import Any

from torch import nn

_BLOCK_COUNTS = "num_layers num_single_layers num_mmdit_layers num_single_dit_layers n_layers"


def read_sizes(model: Any) -> dict[str, int | None]:
    config = model.config
    heads = config.get("num_attention_heads") or config["n_heads"]
    hidden = config.get("hidden_size") or config.get("dim") or heads * config["attention_head_dim"]
    return {
        "layers": sum(config.get(key, 0) for key in _BLOCK_COUNTS.split()),
        "hidden": hidden,
        "ffn": _feed_forward_width(model, hidden),
        "heads": heads,
        "kv_heads": config.get("num_kv_heads") or heads,
        "head_dim": hidden // heads,
    }


def _feed_forward_width(model: Any, hidden: int) -> int | None:
    """The commonest width from which a feed-forward block projects back to the hidden size."""
    blocks = (block for block in model.modules() if "FeedForward" in type(block).__name__)
    linears = (layer for block in blocks for layer in block.modules() if isinstance(layer, nn.Linear))
    widths = Counter(layer.in_features for layer in linears if layer.out_features == hidden)
    return widths.most_common(1)[0][0] if widths else None
