"""Builds a listed diffusers model, and a call of it or of its whole pipeline.

A series' `inputs` has `latent`, one sample's shape, and `text`, the number of text tokens. A `generate`
run records the pipeline, for which `encoders` maps text encoders to their numbers of tokens and `vae` names
the autoencoder; both are names of listings.
"""

from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from random import Random
from typing import Any

import diffusers
import torch

from training.zoo.diffusion.denoisers import DENOISE
from training.zoo.diffusion.sizes import read_sizes
from training.zoo.entry import Built, Run
from training.zoo.hf import published_listings as text_listings
from training.zoo.hf.meta_device import like_an_accelerator
from training.zoo.hf.models import make_model as make_text_model
from training.zoo.hf.series import Listing, read_listings

_DTYPES = {"FP32": torch.float32, "BF16": torch.bfloat16, "FP16": torch.float16}
# Video is decoded a few frames at a time, so more would only repeat the same rows.
_DECODED_FRAMES = 3


@cache
def published_listings() -> dict[str, Listing]:
    return {listing.name: listing for listing in read_listings(Path(__file__).parent / "data")}


def _make_model(listing: Listing) -> Any:
    # Some parameters are made by constructors that ignore the default device.
    return getattr(diffusers, listing.series.type)(**listing.config).to(torch.get_default_device())


def _denoiser_step(listing: Listing, model: Any, run: Run) -> Callable[[torch.dtype], Any]:
    options, random = listing.series.inputs, Random(f"{listing.name} {run}")
    is_small = options["latent"][-1] <= 64 and len(options["latent"]) == 3 and run.device == "meta"
    batch = random.choice((1, 2, 4, 8, 16) if is_small and run.kind != "generate" else (1, 1, 2))

    def step(dtype: torch.dtype) -> Any:
        latent = torch.randn(batch, *options["latent"], dtype=dtype)
        with like_an_accelerator() if run.device == "meta" else nullcontext():
            return DENOISE[listing.series.task](model, latent, options.get("text", 0))

    return step


def _pipeline_step(listing: Listing, model: Any, run: Run) -> Callable[[torch.dtype], Any]:
    options, denoise = listing.series.inputs, _denoiser_step(listing, model, run)
    known = {text.name: text for text in text_listings()}
    encoders = [
        (make_text_model(known[name]).base_model.to(_DTYPES[run.precision]).eval(), tokens)
        for name, tokens in options.get("encoders", {}).items()
    ]
    vae = _make_model(published_listings()[options["vae"]]).to(_DTYPES[run.precision]).eval()
    channels, *frames, height, width = options["latent"]
    if frames or "z_dim" in vae.config:
        frames = [_DECODED_FRAMES if frames else 1]
    steps = Random(listing.name).randint(2, 6)

    def step(dtype: torch.dtype) -> Any:
        latent = torch.randn(1, channels, *frames, height, width, dtype=dtype)
        with like_an_accelerator():
            for encoder, tokens in encoders:
                encoder(input_ids=torch.zeros(1, tokens, dtype=torch.long, device="meta"))
        for _ in range(steps):
            denoise(dtype)
        with like_an_accelerator():
            return vae.decode(latent)

    return step


def build(listing: Listing, run: Run | None, _depth: int | None) -> Built:
    model = _make_model(listing)
    sizes = read_sizes(model) if listing.series.architecture == "Transformer" else {}
    if run and run.kind == "generate":
        return Built(model, _pipeline_step(listing, model, run), sizes)
    return Built(model, lambda dtype: _denoiser_step(listing, model, run or Run())(dtype), sizes)
