"""Turns a listing into a transformers config."""

import math
from copy import deepcopy
from functools import reduce
from itertools import cycle, islice
from typing import Any

from transformers import CONFIG_MAPPING

from training.zoo.hf.series import Listing

_SHORT_NAMES = {
    "layers": "num_hidden_layers",
    "hidden": "hidden_size",
    "ffn": "intermediate_size",
    "heads": "num_attention_heads",
    "kv_heads": "num_key_value_heads",
    "vocab": "vocab_size",
    "context": "max_position_embeddings",
    "tied": "tie_word_embeddings",
    "text": "text_config",
    "vision": "vision_config",
    "audio": "audio_config",
}


def _path(key: str) -> list[str]:
    return [_SHORT_NAMES.get(part, part) for part in key.split(".")]


def _arguments(model_type: str, values: dict[str, Any]) -> dict[str, Any]:
    renames = CONFIG_MAPPING[model_type].attribute_map
    arguments: dict[str, Any] = {}
    for key, value in deepcopy(values).items():
        *parents, leaf = _path(key)
        owner = reduce(lambda table, name: table.setdefault(name, {}), parents, arguments)
        owner[leaf if parents else renames.get(leaf, leaf)] = value
    return arguments


def _layer_counts(listing: Listing) -> dict[str, int]:
    keys = listing.series.depth_keys.split()
    if all(key in listing.config for key in keys):
        return {key: listing.config[key] for key in keys}
    config = make_config(listing)
    return {key: reduce(getattr, _path(key), config) for key in keys}


def true_depth(listing: Listing) -> int | None:
    """The number of layers that a shallow build stands for; None if the model is only ever built whole."""
    return next(iter(_layer_counts(listing).values())) if listing.runs and listing.series.period else None


def make_config(listing: Listing, depth: int | None = None) -> Any:
    series, values = listing.series, dict(listing.config)
    if depth is not None:
        whole = true_depth(listing)
        values |= {key: depth for key, count in _layer_counts(listing).items() if count == whole}
    if series.layer_cycle:
        values["layer_types"] = list(islice(cycle(series.layer_cycle), values["layers"]))
    config = CONFIG_MAPPING[series.type](**_arguments(series.type, values))
    # Default token ids may lie outside a smaller vocabulary.
    if (getattr(config, "pad_token_id", None) or 0) >= (getattr(config, "vocab_size", None) or math.inf):
        config.pad_token_id = 0
    return config
