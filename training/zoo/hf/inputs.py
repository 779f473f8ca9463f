"""What a model is called with in each task."""

from collections.abc import Callable
from typing import Any

import torch

from training.zoo.hf.call import Call

Inputs = dict[str, Any]


def _text(call: Call, _: torch.dtype) -> Inputs:
    return {"input_ids": call.tokens()}


def _causal_text(call: Call, _: torch.dtype) -> Inputs:
    tokens = call.tokens()
    return {"input_ids": tokens} | ({"labels": tokens} if call.is_training else {})


def _decoder_tokens(call: Call) -> Inputs:
    if call.run.kind == "generate":
        return {}
    tokens = call.tokens(call.length if call.length % 2 == 0 else max(call.length // 3, 4))
    return {"decoder_input_ids": tokens} | ({"labels": tokens} if call.is_training else {})


def _text_pair(call: Call, _: torch.dtype) -> Inputs:
    return {"input_ids": call.tokens()} | _decoder_tokens(call)


def _pixels(call: Call, dtype: torch.dtype, *leading: int) -> torch.Tensor:
    config = getattr(call.config, "vision_config", None) or getattr(call.config, "encoder", call.config)
    size = call.options.get("image_size") or config.image_size
    return torch.randn(
        call.batch, *leading, 3, *((size, size) if isinstance(size, int) else size), dtype=dtype
    )


def _image(call: Call, dtype: torch.dtype) -> Inputs:
    return {"pixel_values": _pixels(call, dtype)}


def _video(call: Call, dtype: torch.dtype) -> Inputs:
    return {"pixel_values": _pixels(call, dtype, call.config.num_frames)}


def _image_text_pair(call: Call, dtype: torch.dtype) -> Inputs:
    tokens = call.tokens(call.config.text_config.max_position_embeddings)
    return {"input_ids": tokens} | _image(call, dtype)


def _prompt_with_image(call: Call, image_tokens: int) -> Inputs:
    tokens = call.tokens(image_tokens + call.length)
    if image_tokens:
        tokens[:, :image_tokens] = call.config.image_token_id
    return {"input_ids": tokens} | ({"labels": tokens} if call.is_training else {})


def _image_to_text(call: Call, dtype: torch.dtype) -> Inputs:
    return _prompt_with_image(call, call.options.get("image_tokens", 0)) | _image(call, dtype)


def _image_to_sequence(call: Call, dtype: torch.dtype) -> Inputs:
    return _image(call, dtype) | _decoder_tokens(call)


def _tiles_to_text(call: Call, dtype: torch.dtype) -> Inputs:
    vision = call.config.vision_config
    side = vision.image_size // vision.patch_size // call.config.scale_factor
    return _prompt_with_image(call, side * side) | {"pixel_values": _pixels(call, dtype, 1)}


def _patches_to_text(call: Call, dtype: torch.dtype) -> Inputs:
    """Qwen-VL takes images of any size as one run of flat patches."""
    vision = call.config.vision_config
    rows, columns = (8, 12) if call.run.device == "cpu" else (24 + 2 * (call.length % 13), 32)
    prompt = _prompt_with_image(call, rows * columns // vision.spatial_merge_size**2)
    width = 3 * vision.temporal_patch_size * vision.patch_size**2
    length = prompt["input_ids"].shape[1]
    return prompt | {
        "pixel_values": torch.randn(call.batch * rows * columns, width, dtype=dtype),
        "image_grid_thw": torch.tensor([[1, rows, columns]] * call.batch, device="cpu"),
        "position_ids": torch.arange(length).expand(3, call.batch, length),
    }


def _cross_attended_image(call: Call, dtype: torch.dtype) -> Inputs:
    tiles = call.config.vision_config.max_num_tiles
    return _text(call, dtype) | {
        "pixel_values": _pixels(call, dtype, 1, tiles),
        "aspect_ratio_ids": torch.ones(call.batch, 1, dtype=torch.long),
        "aspect_ratio_mask": torch.ones(call.batch, 1, tiles, dtype=torch.long),
    }


def _frame_count(call: Call) -> int:
    return int(call.options.get("frames", 100 + 8 * call.length))


def _frames(call: Call, dtype: torch.dtype) -> torch.Tensor:
    return torch.randn(call.batch, _frame_count(call), call.options["features"], dtype=dtype)


def _samples(call: Call, dtype: torch.dtype) -> torch.Tensor:
    return torch.randn(call.batch, 160 * _frame_count(call), dtype=dtype)


def _speech_to_text(call: Call, dtype: torch.dtype) -> Inputs:
    if "features" in call.options:
        return {"input_features": _frames(call, dtype)} | _decoder_tokens(call)
    # Whisper always hears 30 seconds.
    spectrogram = torch.randn(call.batch, call.config.num_mel_bins, 3000, dtype=dtype)
    return {"input_features": spectrogram} | _decoder_tokens(call)


def _spectrogram(call: Call, dtype: torch.dtype) -> Inputs:
    is_vocoder = hasattr(call.config, "upsample_rates")
    return {"spectrogram" if is_vocoder else "input_values": _frames(call, dtype)}


def _audio_tokens(call: Call, _: torch.dtype) -> Inputs:
    return {"input_ids": call.tokens().repeat(call.config.num_codebooks, 1)}


def _series(call: Call, dtype: torch.dtype) -> Inputs:
    shape = (call.batch, call.config.context_length, call.config.num_input_channels)
    return {"past_values": torch.randn(shape, dtype=dtype)}


def _lagged_series(call: Call, dtype: torch.dtype) -> Inputs:
    config = call.config
    channels = (config.input_size,) if config.input_size > 1 else ()
    spans = {"past": config.context_length + max(config.lags_sequence), "future": config.prediction_length}
    inputs = {}
    for side, steps in spans.items():
        inputs[f"{side}_values"] = torch.randn(call.batch, steps, *channels, dtype=dtype)
        inputs[f"{side}_time_features"] = torch.randn(
            call.batch, steps, config.num_time_features, dtype=dtype
        )
    return inputs | {"past_observed_mask": torch.ones_like(inputs["past_values"])}


def _single_series(call: Call, dtype: torch.dtype) -> Inputs:
    values = torch.randn(call.batch, call.config.context_length, dtype=dtype)
    frequency = torch.zeros(call.batch, 1, dtype=torch.long)
    return {"past_values": values, "past_values_padding": torch.zeros_like(values), "freq": frequency}


INPUTS: dict[str, Callable[[Call, torch.dtype], Inputs]] = {
    "causal-lm": _causal_text,
    "seq2seq": _text_pair,
    "masked-lm": _text,
    "text-embedding": _text,
    "image": _image,
    "image-classification": _image,
    "video": _video,
    "image-text-pair": _image_text_pair,
    "image-to-text": _image_to_text,
    "image-to-sequence": _image_to_sequence,
    "tiles-to-text": _tiles_to_text,
    "patches-to-text": _patches_to_text,
    "cross-attended-image": _cross_attended_image,
    "ctc": lambda call, dtype: {"input_values": _samples(call, dtype)},
    "codec": lambda call, dtype: {"input_values": _samples(call, dtype)[:, None]},
    "frames": lambda call, dtype: {"input_features": _frames(call, dtype)},
    "spectrogram": _spectrogram,
    "speech-to-text": _speech_to_text,
    "waveform-to-text": lambda call, dtype: {"input_values": _samples(call, dtype)} | _decoder_tokens(call),
    "audio-tokens": _audio_tokens,
    "series": _series,
    "lagged-series": _lagged_series,
    "single-series": _single_series,
}
