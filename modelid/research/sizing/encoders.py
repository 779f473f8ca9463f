"""Size image and audio encoders, and encoder-decoder models."""

import math
from itertools import pairwise

from modelid.errors import ModelIdError
from modelid.research.sizing.config import Config
from modelid.research.sizing.network import LayerCache, Network, Params

# Backbones that a detector's config names but does not describe: their parameters and last width.
_BACKBONES = {"resnet18": (11_166_912, 512), "resnet50": (23_454_912, 2048), "resnet101": (42_394_816, 2048)}


def width_of(config: Config) -> int:
    return config.size("embed_dim", 0) or config.size("width", 0) or config.size("hidden_size")


def _layer(hidden: int, ffn: int, matrices: int = 2) -> int:
    return 4 * hidden**2 + matrices * hidden * ffn + 9 * hidden + ffn


def encoder_params(config: Config) -> int:
    """A transformer over image patches or audio frames."""
    hidden = width_of(config)
    ffn = config.size("intermediate_size", int(config.ratio("mlp_ratio", 4) * hidden))
    if config.model_type == "glm4v_vision":
        ffn = config.size("out_hidden_size")
    depth = config.depth("layers", 0) or config.depth()
    # SigLIP ends in an attention-pooling head of the size of one layer.
    depth += config.depth("num_global_layers", 0) + config.flag("vision_use_head")
    is_gated = config.get("gated_encoder") or config.flag("use_gated_mlp")
    layers = depth * _layer(hidden, ffn, 3 if is_gated else 2)
    if period := config.size("cross_attention_frequency", 0):
        layers += math.ceil(depth / period) * 2 * hidden * (hidden + config.size("encoder_hidden_size"))
    return layers + _front_end(config, hidden)


def _front_end(config: Config, hidden: int) -> int:
    if config.get("waveform_encoder"):
        channels = [1, *config.sizes("conv_dim")]
        kernels = config.sizes("conv_kernel")
        convolutions = sum(a * b * k for (a, b), k in zip(pairwise(channels), kernels, strict=False))
        positions = hidden**2 * config.size("num_conv_pos_embeddings", 128)
        return (
            convolutions
            + channels[-1] * hidden
            + positions // config.size("num_conv_pos_embedding_groups", 16)
        )
    if (bins := config.size("num_mel_bins", 0)) and not config.get("patch_size"):
        return hidden * (3 * bins + 3 * hidden + config.size("max_source_positions", 0))
    patch, image = config.sizes("patch_size") or [0], config.sizes("image_size") or [0]
    area = patch[0] * patch[-1]
    positions = config.size("num_position_embeddings", image[0] * image[-1] // area if area else 0)
    if config.flag("use_mid_position_embeddings"):
        positions *= config.depth()
    return hidden * (
        area * config.size("num_channels", 3) * config.size("temporal_patch_size", 1) + positions
    )


def projector_params(parent: Config, encoder: Config, target: int) -> int:
    """The layers that merge an encoder's tokens and bring them to the language model's width."""
    source = width_of(encoder)
    if factor := parent.size("scale_factor", 0):
        return source * factor**2 * target
    if merge := encoder.size("spatial_merge_size", 0):
        merged = source * merge**2
        return merged * (merged + target) * (1 + len(encoder.sequence("deepstack_visual_indexes")))
    return int(source / parent.ratio("downsample_ratio", 1) ** 2) * target + target**2


def size_encoder(config: Config) -> Network:
    hidden = width_of(config)
    head = hidden * len(config.mapping("id2label"))
    return Network(
        Params(feed_forward=encoder_params(config), unquantized=head), layers=config.depth(), hidden=hidden
    )


def size_staged(config: Config) -> Network:
    """An image backbone that narrows in stages: ResNet, ConvNeXt or Swin."""
    depths = config.sizes("depths")
    widths = config.sizes("hidden_sizes") or [
        config.size("embed_dim") << n for n in range(min(len(depths), 9))
    ]
    if not depths or len(depths) != len(widths):
        raise ModelIdError("depths and hidden_sizes must list the same stages")
    stages = list(zip(depths, widths, strict=True))
    if config.model_type == "resnet":
        stem = config.size("embedding_size", 64)
        basic = config.get("layer_type") == "basic"
        total = 147 * stem
        for before, (depth, width) in zip([stem, *widths], stages, strict=False):
            entry = 9 * width if basic else width // 4
            block = 18 * width**2 if basic else 17 * width**2 // 16
            total += (
                depth * (block + 4 * width) - entry * (width - before) + before * width * (before != width)
            )
    else:
        per_block = 8 if config.model_type.startswith("convnext") else 12
        total = sum(depth * (per_block * width + 50) * width for depth, width in stages)
        total += sum(4 * before * width for before, width in pairwise(widths))
    head = widths[-1] * len(config.mapping("id2label"))
    return Network(Params(feed_forward=total, unquantized=head), layers=sum(depths), hidden=widths[-1])


def size_encoder_decoder(config: Config) -> Network:
    """T5, BART, Whisper, DETR and their relatives."""
    hidden, ffn = config.size("hidden_size"), config.size("intermediate_size")
    encoding = config.depth("encoder_layers", 0) or config.depth()
    decoding = config.depth("decoder_layers", 0) or config.depth("num_decoder_layers", encoding)
    if config.class_name.endswith("EncoderModel"):
        decoding = 0
    heads = config.size("num_attention_heads")
    inner = heads * config.size("head_dim", hidden // heads)
    matrices = 3 if "gated" in str(config.get("feed_forward_proj")) else 2
    vocab = config.size("vocab_size", 0)
    # transformers 5 saves every T5 as tied, but the gated ones were all published with a head of their own.
    tied = (config.flag("tie_word_embeddings") and matrices == 2) or not decoding
    outside = vocab * hidden * (1 if tied else 2)
    if config.get("num_mel_bins"):
        outside += _front_end(config, hidden) + hidden * config.size("max_position_embeddings", 0)
    elif config.get("learned_positions"):
        outside += 2 * hidden * config.size("max_position_embeddings", 0)
    elif config.get("backbone") or config.get("backbone_config"):
        backbone, width = _backbone(config)
        outside += backbone + width * hidden
    widths = (encoding, ffn), (decoding, config.size("decoder_ffn_dim", ffn))
    dense = matrices * hidden * sum(depth * width for depth, width in widths)
    steps = (config.size(key, 0) for key in ("encoder_sparse_step", "decoder_sparse_step"))
    one_expert_each = (
        matrices
        * hidden
        * sum(depth // step * width for (depth, width), step in zip(widths, steps, strict=True) if step)
    )
    experts = config.size("num_experts", 1)
    params = Params(
        attention=4 * hidden * inner * (encoding + 2 * decoding),
        feed_forward=dense - one_expert_each,
        experts=experts * one_expert_each,
        unquantized=outside,
    )
    idle = max(0, experts - config.size("num_experts_per_tok", 2)) * one_expert_each
    cross = LayerCache(2 * inner, fixed_tokens=config.size("max_source_positions", 0) or None)
    return Network(
        params,
        active_params=params.total - idle if idle else None,
        tied_head=vocab * hidden if tied else 0,
        layers=encoding + decoding,
        hidden=hidden,
        ffn=ffn if vocab else 0,
        vocab=vocab,
        kv_heads=heads,
        cache=(LayerCache(2 * inner), cross) * decoding if vocab else (),
        max_context=(config.size("max_position_embeddings", 0) or None) if vocab else None,
        features=(f"encoder-decoder ({encoding} + {decoding} layers)",) if decoding else (),
    )


def _backbone(config: Config) -> tuple[int, int]:
    """A detector's convolutional backbone: its parameters and its last width."""
    described = config.section("backbone_config")
    # Detectors have types of their own for ResNet, such as `rt_detr_resnet`.
    if described and described.model_type.endswith("resnet"):
        described = described.overlay({"model_type": "resnet"})
    if described and described.get("staged"):
        network = size_staged(described.overlay({"id2label": None}))
        return network.params.total, network.hidden
    name = str((described and described.get("backbone")) or config.get("backbone"))
    if name not in _BACKBONES:
        raise ModelIdError("the config does not describe its backbone")
    return _BACKBONES[name]
