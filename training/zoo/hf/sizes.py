"""Reads the catalogue's size fields from a transformers config, whatever it calls them."""

from typing import Any

_NAMES = {
    "layers": "num_hidden_layers num_layers",
    "hidden": "hidden_size d_model",
    "ffn": "intermediate_size_mlp shared_intermediate_size intermediate_size n_inner ffn_dim ffn_hidden_size "
    "d_ff d_inner decoder_ffn_dim encoder_ffn_dim hidden_dim feed_forward_size mlp_dim",
    "heads": "num_attention_heads decoder_attention_heads",
    "kv_heads": "num_key_value_heads",
    "head_dim": "qk_head_dim attention_head_dim attention_head_size head_dim d_kv d_head",
    "vocab": "vocab_size",
    "experts": "n_routed_experts num_local_experts num_experts moe_num_experts",
    "top_k": "num_experts_per_tok num_experts_per_token moe_topk moe_k",
    "expert_ffn": "moe_intermediate_size intermediate_size",
    "kv_lora_rank": "kv_lora_rank",
    "context": "max_position_embeddings max_seq_len max_target_positions model_max_length",
}
_STACKS = (
    ("encoder_layers", "decoder_layers"),
    ("encoder_num_hidden_layers", "decoder_num_hidden_layers"),
    ("num_layers", "num_decoder_layers"),
    ("num_encoder_layers", "num_decoder_layers"),
)
_FIXED_FFN_RATIO = {"gpt2", "gpt_neo", "gptj", "codegen", "bloom", "mpt", "gpt_bigcode", "openai-gpt", "xlm"}
_WITHOUT_KV_CACHE = {"linear_attention", "mamba", "conv", "recurrent", "mlp", "moe"}


def _first(config: Any, names: str) -> int | None:
    values = (getattr(config, name, None) for name in names.split())
    return next((value for value in values if type(value) is int and value > 0), None)


def language_part(config: Any) -> Any:
    return _part(config, "text_config decoder")


def _part(config: Any, names: str) -> Any:
    return next((getattr(config, name) for name in names.split() if getattr(config, name, None)), config)


def read_sizes(whole_config: Any, architecture: str) -> dict[str, int | None]:
    config = _part(whole_config, "text_config decoder encoder_config vision_config")
    sizes = {field: _first(config, names) for field, names in _NAMES.items()}
    for encoder, decoder in _STACKS if config.is_encoder_decoder else ():
        if hasattr(config, encoder) and hasattr(config, decoder):
            sizes["layers"] = getattr(config, encoder) + getattr(config, decoder)
            sizes["attention_layers"] = getattr(config, decoder) or None
    if hasattr(config, "depths"):
        # Each stage has a width of its own.
        return {"layers": sum(config.depths)}
    sizes["vocab"] = (
        None if hasattr(config, "image_size") else sizes["vocab"] or _first(whole_config, "vocab_size")
    )
    _complete_feed_forward(config, sizes)
    if architecture in ("SSM", "RNN"):
        return sizes | {"heads": None, "kv_heads": None, "head_dim": None, "attention_layers": 0}
    _complete_attention(config, sizes)
    return sizes


def _complete_feed_forward(config: Any, sizes: dict[str, int | None]) -> None:
    hidden, kinds = sizes["hidden"], _layer_kinds(config)
    if hidden and not sizes["ffn"] and config.model_type in _FIXED_FFN_RATIO:
        sizes["ffn"] = 4 * hidden
    if config.model_type in ("mamba", "falcon_mamba"):
        sizes["ffn"] = None  # Their `intermediate_size` is the mixer's width.
    if (sizes["experts"] or 0) < 2 or (config.model_type == "nemotron_h" and "moe" not in kinds):
        sizes.update(experts=None, top_k=None, expert_ffn=None)
    elif not _has_dense_feed_forward(config):
        sizes["ffn"] = None
    elif shared := _first(config, "shared_expert_intermediate_size moe_shared_expert_intermediate_size"):
        sizes["ffn"] = shared


def _has_dense_feed_forward(config: Any) -> bool:
    """Whether a mixture of experts has dense layers, or a shared expert whose width is stated apart."""
    signs = (
        "first_k_dense_replace moe_layer_start_index expert_layer_offset num_sparse_encoder_layers "
        "intermediate_size_mlp shared_intermediate_size shared_expert_intermediate_size "
        "moe_shared_expert_intermediate_size"
    )
    return bool(_first(config, signs)) or "dense" in (getattr(config, "mlp_layer_types", None) or ())


def _layer_kinds(config: Any) -> list[str]:
    return list(getattr(config, "layers_block_type", None) or getattr(config, "layer_types", None) or ())


def _complete_attention(config: Any, sizes: dict[str, int | None]) -> None:
    hidden, heads = sizes["hidden"], sizes["heads"]
    if hidden and heads:
        sizes["head_dim"] = sizes["head_dim"] or hidden // heads
        sizes["kv_heads"] = sizes["kv_heads"] or heads
    if config.model_type == "falcon" and config.new_decoder_architecture:
        sizes["kv_heads"] = config.num_kv_heads
    kinds = _layer_kinds(config)
    if _WITHOUT_KV_CACHE.intersection(kinds):
        sizes["attention_layers"] = sum(kind not in _WITHOUT_KV_CACHE for kind in kinds)
