"""Calls each kind of denoiser on a latent of shape (batch, channels, [frames,] height, width)."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_TEXT_WIDTHS = "caption_channels joint_attention_dim text_embed_dim text_dim cap_feat_dim cross_attention_dim"


def _text(model: Any, latent: Tensor, tokens: int) -> Tensor:
    width = next(model.config[key] for key in _TEXT_WIDTHS.split() if model.config.get(key))
    return latent.new_empty(len(latent), tokens, width)


def _timestep(latent: Tensor) -> Tensor:
    return torch.full((len(latent),), 500.0, device=latent.device)


def _conditions(model: Any, latent: Tensor, tokens: int) -> dict[str, Any]:
    """The timestep, the text, and those of its pooled form and the guidance scale that the model takes."""
    conditions = {"timestep": _timestep(latent), "encoder_hidden_states": _text(model, latent, tokens)}
    if "pooled_projections" in inspect.signature(model.forward).parameters:
        conditions["pooled_projections"] = latent.new_empty(len(latent), model.config.pooled_projection_dim)
    if model.config.get("guidance_embeds"):
        conditions["guidance"] = _timestep(latent)
    return conditions


def _packed(latent: Tensor) -> Tensor:
    """Each 2 x 2 patch as one token."""
    return torch.nn.functional.pixel_unshuffle(latent, 2).flatten(2).transpose(1, 2).contiguous()


def _unet(model: Any, latent: Tensor, tokens: int) -> Any:
    if not tokens:
        return model(latent, _timestep(latent))
    conditions = _conditions(model, latent, tokens)
    if model.config.get("addition_embed_type") == "text_time":
        size_ids = (model.config.projection_class_embeddings_input_dim - 1280) // 256
        conditions["added_cond_kwargs"] = {
            "text_embeds": latent.new_empty(len(latent), 1280),
            "time_ids": latent.new_empty(len(latent), size_ids),
        }
    return model(latent, **conditions)


def _video_unet(model: Any, latent: Tensor, tokens: int) -> Any:
    return model(
        latent, added_time_ids=latent.new_empty(len(latent), 3), **_conditions(model, latent, tokens)
    )


def _class_conditional(model: Any, latent: Tensor, _: int) -> Any:
    return model(latent, _timestep(latent), latent.new_zeros(len(latent), dtype=torch.long))


def _captioned(model: Any, latent: Tensor, tokens: int) -> Any:
    conditions = _conditions(model, latent, tokens)
    return model(latent, **conditions | {"timestep": conditions["timestep"].to(latent.dtype)})


def _size_conditioned(model: Any, latent: Tensor, tokens: int) -> Any:
    sizes = dict.fromkeys(("original_size", "target_size", "crop_coords"), latent.new_zeros(len(latent), 2))
    return model(latent, **sizes, **_conditions(model, latent, tokens))


def _frames_first(model: Any, latent: Tensor, tokens: int) -> Any:
    return _captioned(model, latent.transpose(1, 2), tokens)


def _masked_caption(model: Any, latent: Tensor, tokens: int) -> Any:
    # Lumina reads the captions' lengths from the mask, which must therefore hold values.
    device = "cpu" if "cap_feat_dim" in model.config else latent.device
    mask = torch.ones(len(latent), tokens, dtype=torch.bool, device=device)
    return model(latent, encoder_attention_mask=mask, **_conditions(model, latent, tokens))


def _flux(model: Any, latent: Tensor, tokens: int) -> Any:
    packed, axes = _packed(latent), len(model.config.axes_dims_rope)
    positions = {
        "img_ids": latent.new_zeros(packed.shape[1], axes),
        "txt_ids": latent.new_zeros(tokens, axes),
    }
    return model(packed, **positions, **_conditions(model, latent, tokens))


def _qwen_image(model: Any, latent: Tensor, tokens: int) -> Any:
    shapes = [[(1, latent.shape[-2] // 2, latent.shape[-1] // 2)]] * len(latent)
    return model(_packed(latent), img_shapes=shapes, **_conditions(model, latent, tokens))


def _z_image(model: Any, latent: Tensor, tokens: int) -> Any:
    return model(list(latent.unsqueeze(2)), _timestep(latent), list(_text(model, latent, tokens)))


def _hunyuan_dit(model: Any, latent: Tensor, tokens: int) -> Any:
    batch, config = len(latent), model.config
    return model(
        latent,
        text_embedding_mask=latent.new_ones(batch, tokens),
        encoder_hidden_states_t5=latent.new_empty(batch, config.text_len_t5, config.cross_attention_dim_t5),
        text_embedding_mask_t5=latent.new_ones(batch, config.text_len_t5),
        timestep=_timestep(latent).to(latent.dtype),
        encoder_hidden_states=_text(model, latent, tokens),
    )


def _ltx(model: Any, latent: Tensor, tokens: int) -> Any:
    frames, height, width = latent.shape[2:]
    return model(
        latent.flatten(2).transpose(1, 2).contiguous(),
        encoder_attention_mask=latent.new_ones(len(latent), tokens),
        num_frames=frames,
        height=height,
        width=width,
        **_conditions(model, latent, tokens),
    )


# Each takes the model, the latent and the number of text tokens.
DENOISE: dict[str, Callable[[Any, Tensor, int], Any]] = {
    "unet": _unet,
    "video-unet": _video_unet,
    "class-conditional": _class_conditional,
    "captioned": _captioned,
    "size-conditioned": _size_conditioned,
    "frames-first": _frames_first,
    "masked-caption": _masked_caption,
    "flux": _flux,
    "qwen-image": _qwen_image,
    "z-image": _z_image,
    "hunyuan-dit": _hunyuan_dit,
    "ltx": _ltx,
}
