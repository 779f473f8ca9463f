"""Size a stack of layers over a token embedding: a language model or a text encoder."""

import math
from collections import Counter
from dataclasses import replace

from modelid.research.sizing import mixers
from modelid.research.sizing.config import Config
from modelid.research.sizing.layer_plan import Layer, plan_layers
from modelid.research.sizing.network import LayerCache, Network, Params

_IMAGE_TOKENS = 4 * 1601  # what Llama 3.2 Vision's cross-attention sees of one image: four tiles
_UNGATED_ACTIVATIONS = ("gelu", "gelu_new", "relu", "relu2")


def size_stack(config: Config) -> Network:
    config = _flattened(config)
    hidden, vocab = config.size("hidden_size"), config.size("vocab_size")
    layers = plan_layers(config)
    repeats = config.size("sublayers", 1)
    params, idle, state, widest = Params(), 0, 0, 0
    cache: list[LayerCache] = []
    # ALBERT runs the same few layers again and again.
    for layer in layers[: config.size("num_hidden_groups", len(layers))]:
        for block in _mixer_blocks(layer) * repeats:
            params += Params(attention=block.params)
            state += block.state
            cache += [_layer_cache(layer, block.cache_width)] if block.cache_width else []
        feed_forward, unused, width = _feed_forward(layer)
        params += feed_forward + Params(unquantized=hidden * (4 if config.get("biased") else 2))
        idle, widest = idle + unused, max(widest, width)

    table, extras = _embedding(config)
    generates = _generates(config)
    tied = generates and config.flag("tie_word_embeddings")
    params += Params(unquantized=table + extras + (table if generates and not tied else 0))
    attending = next(
        (layer.config for layer in layers if layer.mixer in ("full", "window", "parallel")), None
    )
    network = Network(
        params,
        active_params=params.total - idle - (0 if tied else table) if idle else None,
        tied_head=table if tied else 0,
        layers=len(layers),
        hidden=hidden,
        ffn=widest,
        vocab=vocab,
        kv_heads=mixers.kv_heads(attending) if attending else 1,
        cache=tuple(cache) if generates else (),
        state=state,
        max_context=config.size("max_position_embeddings", 0) or None,
    )
    return replace(network, features=_features(network, layers, attending))


def states_feed_forward(config: Config) -> bool:
    """Whether the feed-forward width is known. Only ungated blocks have a usual one: four times as wide."""
    config = _flattened(config)
    widths = ("intermediate_size", "intermediate_size_mlp", "moe_intermediate_size", "block_configs")
    return any(map(config.get, (*widths, "single_block_layers", "shared_blocks"))) or not _is_gated(config)


def _flattened(config: Config) -> Config:
    """DBRX, MPT and Mistral's `params.json` keep some of a layer's sizes in sections of their own."""
    nested = {**config.mapping("attn_config"), **config.mapping("ffn_config"), **config.mapping("moe")}
    return config.overlay({k: v for k, v in nested.items() if k not in ("model_type", "hidden_size")})


def _is_gated(config: Config) -> bool:
    activation = str(config.get("feed_forward_type") or config.get("hidden_act"))
    if activation.endswith("glu"):
        return True
    # Gemma gates a GELU too, but like other gated models it has RMS norms.
    looks_plain = activation in _UNGATED_ACTIVATIONS and not config.states("rms_norm_eps")
    return not config.get("plain_mlp") and (config.is_known or not looks_plain)


def _generates(config: Config) -> bool:
    """Whether it has an output head: a decoder saved as an embedder or a classifier has none."""
    name = config.class_name
    if not config.is_known and name.endswith("ForCausalLM"):
        return True
    headless = (
        name.endswith(("Classification", "RewardModel")) or name == f"{config.model_type.capitalize()}Model"
    )
    return not (config.get("encoder_only") or config.get("use_bidirectional_attention") is True or headless)


def _mixer_blocks(layer: Layer) -> list[mixers.Block]:
    blocks = []
    if layer.mixer not in (None, "recurrent"):
        block = mixers.attention(layer.config, shares_cache=layer.shares_cache)
        blocks.append(replace(block, params=0) if layer.shares_weights else block)
    if layer.mixer in ("recurrent", "parallel"):
        blocks.append(mixers.recurrent(layer.config))
    if layer.mixer == "parallel" and layer.config.get("shared_blocks"):
        blocks.append(
            mixers.Block(layer.config.size("hidden_size") ** 2)
        )  # projects the shared block's output
    return blocks


def _layer_cache(layer: Layer, width: int) -> LayerCache:
    if layer.mixer == "cross":
        return LayerCache(width, fixed_tokens=_IMAGE_TOKENS)
    return LayerCache(
        width, (layer.config.size("sliding_window", 0) or None) if layer.mixer == "window" else None
    )


def _dense_width(config: Config) -> int:
    hidden = config.size("hidden_size")
    width = config.size("intermediate_size_mlp", 0) or config.size("intermediate_size", 0)
    if config.flag("block_auto_adjust_ff_dim"):
        multiple = config.size("block_multiple_of", 256)
        return multiple * math.ceil(int(2 * width / 3) / multiple)
    if config.get("fused_mlp_width"):
        return width // 2
    return width or int(config.ratio("expansion_ratio", 4) * hidden)


def _feed_forward(layer: Layer) -> tuple[Params, int, int]:
    """The layer's feed-forward parameters, how many of them a token skips, and the width that it uses."""
    if layer.feed_forward is None or layer.shares_weights:
        return Params(), 0, 0
    config = layer.config
    hidden, matrices = config.size("hidden_size"), 3 if _is_gated(config) else 2
    if layer.feed_forward == "dense":
        width = _dense_width(config)
        return (
            Params(feed_forward=matrices * hidden * width + (width + hidden if config.get("biased") else 0)),
            0,
            width,
        )

    experts = config.size("num_experts")
    chosen = min(config.size("num_experts_per_tok", 2), experts)
    width = config.size("moe_intermediate_size", 0) or config.size("intermediate_size")
    shared = config.size("shared_expert_intermediate_size", config.size("n_shared_experts", 0) * width)
    if config.flag("enable_moe_block") or config.get("sublayers"):
        shared += _dense_width(config) * config.size("sublayers", 1)
    latent = config.size("moe_latent_size", 0)
    expert = matrices * (latent or hidden) * width
    always_on = matrices * hidden * shared + 2 * hidden * latent
    params = Params(feed_forward=always_on, experts=experts * expert, unquantized=experts * hidden)
    return params, (experts - chosen) * expert, chosen * width + shared


def _embedding(config: Config) -> tuple[int, int]:
    """The token table, and what else lies outside the layers."""
    hidden, layers = config.size("hidden_size"), config.depth(default=0)
    width = config.size("embedding_size", 0) or config.size("word_embed_proj_dim", hidden)
    extras = hidden * (2 if config.get("biased") else 1) + (width * hidden if width != hidden else 0)
    is_absolute = config.get("position_embedding_type") not in ("alibi", "rope", "rotary")
    if config.get("learned_positions") and is_absolute and config.get("position_biased_input") is not False:
        extras += (config.size("max_position_embeddings", 0) + config.size("type_vocab_size", 0)) * width
    if config.model_type in ("albert", "bert", "camembert", "mpnet", "roberta", "xlm-roberta"):
        extras += hidden * (hidden + 1)  # the pooler
    if per_layer := config.size("hidden_size_per_layer_input", 0):
        extras += layers * per_layer * (config.size("vocab_size_per_layer_input") + 3 * hidden)
    return config.size("vocab_size") * width, extras


def _features(network: Network, layers: list[Layer], attending: Config | None) -> tuple[str, ...]:
    features = []
    longest = network.max_context or math.inf
    if sparse := next((layer.config for layer in layers if layer.feed_forward == "experts"), None):
        chosen, experts = sparse.size("num_experts_per_tok", 2), sparse.size("num_experts")
        features.append(f"mixture of experts ({chosen} of {experts} per token)")
    if attending and attending.get("kv_lora_rank"):
        features.append("multi-head latent attention")
    elif attending and network.kv_heads < (heads := attending.size("num_attention_heads")):
        features.append(f"grouped-query attention ({network.kv_heads} KV heads for {heads})")
    if windows := [layer.window for layer in network.cache if layer.window and layer.window < longest]:
        features.append(f"{windows[0]:,}-token window in {len(windows)} of {len(layers)} layers")
    kinds = Counter(layer.mixer for layer in layers)
    if recurrent := kinds["recurrent"] + kinds["parallel"]:
        features.append(f"recurrent state in {recurrent} of {len(layers)} layers")
    if network.tied_head:
        features.append("output head tied to the embedding")
    return tuple(features)
