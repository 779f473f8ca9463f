"""The sizes of the blocks that mix tokens: attention of each kind, and its recurrent replacements."""

import math
from dataclasses import dataclass

from modelid.research.sizing.config import Config


@dataclass(frozen=True)
class Block:
    """A block's parameters, the elements that it caches per token, and those it keeps per sequence."""

    params: int
    cache_width: int = 0
    state: int = 0


def kv_heads(config: Config) -> int:
    if config.get("kv_lora_rank"):
        return 1
    if config.flag("multi_query") and not config.flag("new_decoder_architecture"):
        return 1
    return config.size("num_key_value_heads", 0) or config.size("num_attention_heads")


def _head_dim(config: Config) -> int:
    return config.size("head_dim", config.size("hidden_size") // config.size("num_attention_heads"))


def attention(config: Config, *, shares_cache: bool = False) -> Block:
    if config.get("kv_lora_rank"):
        return _latent_attention(config)
    hidden, heads, key_dim = config.size("hidden_size"), config.size("num_attention_heads"), _head_dim(config)
    value_dim = config.size("v_head_dim", key_dim)
    cached = 0 if shares_cache else kv_heads(config) * (key_dim + value_dim)
    projected = cached // 2 if config.get("values_are_keys") else cached
    queries = heads * key_dim * (2 if config.flag("attn_output_gate") else 1)
    biases = queries + projected + hidden if config.get("biased") else 0
    # The first DeBERTa projects relative positions with a query and a key matrix of their own.
    relative = 2 * hidden if config.get("pos_att_type") and not config.flag("share_att_key") else 0
    source = 2 * hidden if config.get("shared_blocks") else hidden  # a shared block also sees the embedding
    return Block(source * (queries + projected) + hidden * (heads * value_dim + relative) + biases, cached)


def _latent_attention(config: Config) -> Block:
    hidden, heads = config.size("hidden_size"), config.size("num_attention_heads")
    latent, rotary = config.size("kv_lora_rank"), config.size("qk_rope_head_dim", 0)
    plain = config.size("qk_nope_head_dim", 0)
    value_dim = config.size("v_head_dim", hidden // heads)
    query_rank, query_width = config.size("q_lora_rank", 0), heads * (plain + rotary)
    queries = query_rank * (hidden + query_width) if query_rank else hidden * query_width
    keys_and_values = hidden * (latent + rotary) + latent * heads * (plain + value_dim)
    # Sparse attention picks its tokens with a small indexer, which caches a key of its own.
    index_dim, index_heads = config.size("index_head_dim", 0), config.size("index_n_heads", 0)
    indexer = query_rank * index_heads * index_dim + hidden * (index_dim + index_heads)
    return Block(
        queries + keys_and_values + heads * value_dim * hidden + indexer, latent + rotary + index_dim
    )


def recurrent(config: Config) -> Block:
    hidden = config.size("hidden_size")
    if config.get("linear_num_value_heads"):
        return _gated_delta_net(config)
    if config.get("state_size"):
        return _mamba(config) if config.get("mamba_version") == 1 else _mamba2(config)
    if length := config.size("conv_L_cache", 0):
        return Block(4 * hidden**2 + length * hidden, state=length * hidden)
    if config.model_type == "recurrent_gemma":
        width = config.size("lru_width", hidden)
        gates = 2 * width**2 // config.size("num_attention_heads")
        return Block(3 * hidden * width + gates, state=5 * width)
    if config.model_type == "rwkv":
        return Block(5 * hidden**2, state=5 * hidden)
    return _linear_attention(config)


def _gated_delta_net(config: Config) -> Block:
    hidden, heads = config.size("hidden_size"), config.size("linear_num_value_heads")
    key_dim = config.size("linear_key_head_dim")
    keys, values = config.size("linear_num_key_heads") * key_dim, heads * config.size("linear_value_head_dim")
    convolution = (2 * keys + values) * config.size("linear_conv_kernel_dim", 4)
    params = hidden * (2 * keys + 3 * values + 2 * heads) + convolution
    return Block(params, state=values * key_dim + convolution)


def _mamba(config: Config) -> Block:
    hidden, state = config.size("hidden_size"), config.size("state_size")
    # Falcon-Mamba's `expand` disagrees with its weights; its `intermediate_size` is right.
    stated = config.size("intermediate_size", 0) if config.get("single_block_layers") else 0
    inner, kernel = stated or config.size("expand", 2) * hidden, config.size("conv_kernel", 4)
    ranks = (config.get("time_step_rank"), config.get("mamba_dt_rank"))
    rank = next((rank for rank in ranks if isinstance(rank, int)), math.ceil(hidden / 16))
    return Block(inner * (3 * hidden + 2 * rank + 3 * state + kernel + 3), state=inner * (state + kernel))


def _mamba2(config: Config) -> Block:
    hidden, state = config.size("hidden_size"), config.size("state_size")
    heads = config.size("mamba_num_heads", 0) or config.size("num_attention_heads")
    stated = config.size("mamba_d_ssm", heads * config.size("mamba_head_dim", 0))
    inner = stated or int(config.ratio("expand", 2) * hidden)
    channels = inner + 2 * config.size("n_groups", 1) * state
    convolution = channels * config.size("conv_kernel", 4)
    return Block(hidden * (2 * inner + channels + heads) + convolution, state=inner * state + convolution)


def _linear_attention(config: Config) -> Block:
    """Kimi's delta attention has low-rank gates; lightning attention has one full-width gate."""
    hidden, nested = config.size("hidden_size"), Config(config.mapping("linear_attn_config"))
    if head_dim := config.size("linear_head_dim", nested.size("head_dim", 0)):
        width = head_dim * (config.size("linear_num_heads", 0) or nested.size("num_attention_heads"))
        return Block(4 * hidden * width + 2 * head_dim * (hidden + width), state=width * (head_dim + 12))
    width = config.size("num_attention_heads") * _head_dim(config)
    return Block(5 * hidden * width, state=width * _head_dim(config))
