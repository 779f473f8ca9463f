"""Every architecture in timm for the catalogue, and a spread of each family to record."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import timm
import torch
from timm.models.vision_transformer import Block

from training.zoo.entry import Built, Entry, Run
from training.zoo.timm_families import Family, family_of
from training.zoo.variety import batch_size, meta_runs

# The sizes that people use most, and the extremes, beside the even spread.
_ALWAYS_RECORDED = re.compile(
    r"resnet(18|34|50|101|152|50x64_clip)|resnext(50_32x4d|101_32x32d)|resnetv2_152x4_bit|regnety_2560"
    r"|efficientnet_(b0|b4|l2)|mobilenetv2_100|mobilenetv3_large_100|vgg16|densenet121|inception_v3"
    r"|convnext_(tiny|base|xxlarge)|vit_(tiny|small|base|large)_patch16_224|vit_(huge|gigantic)_patch14_224"
    r"|vit_7b_patch16_dinov3|vit_giant_patch14_dinov2|vit_so400m_patch14_siglip_224|aimv2_3b_patch14_224"
    r"|eva02_enormous_patch14_clip_224|deit_(small|base)_patch16_224|swin_(tiny|base)_patch4_window7_224"
    r"|swinv2_cr_giant_224|coatnet_5_224|mixer_b16_224|mobilevit_s"
)
_CPU_RUNS = {
    "resnet18": (Run("training", "cpu", "BF16", "autocast"),),
    "mobilenetv3_small_050": (Run("training", "cpu"),),
    "vit_tiny_patch16_224": (Run("training", "cpu", "BF16", "autocast"),),
    "deit_tiny_patch16_224": (Run("forward", "cpu", "INT8", "dynamic-int8"),),
    "convnext_atto": (Run("forward", "cpu", "BF16", "autocast"),),
    "mixer_s32_224": (Run("forward", "cpu", "INT8", "dynamic-int8"),),
}
_RESOLUTION = re.compile(r"_(196|2[2-5]\d|336|378|384|408|448|512|560|896)$")
_NAMED_BY_WIDTH = ("levit", "mobilevitv2", "regnet")


def _build(name: str, run: Run | None, _: int | None) -> Built:
    model = timm.create_model(name)
    if run and run.variant == "eager-attention":
        for module in model.modules():
            if hasattr(module, "fused_attn"):
                module.fused_attn = False
    real = run is not None and run.device == "cpu"
    batch = 2 if real else max(batch_size(name), 2 if run and run.kind == "training" else 1)
    shape = (batch, *model.pretrained_cfg["input_size"])
    return Built(model, lambda dtype: model(torch.randn(shape, dtype=dtype)), _plain_vit_sizes(model))


def _plain_vit_sizes(model: torch.nn.Module) -> dict[str, int]:
    blocks = getattr(model, "blocks", None)
    if not isinstance(blocks, torch.nn.Sequential | torch.nn.ModuleList):
        return {}
    first = blocks[0]
    if not (isinstance(first, Block) or type(first).__module__.endswith((".beit", ".eva"))):
        return {}
    *_, down = (layer for layer in first.mlp.modules() if isinstance(layer, torch.nn.Linear))
    return {
        "layers": len(blocks),
        "hidden": down.out_features,
        "ffn": down.in_features,
        "heads": first.attn.num_heads,
    }


def _architectures() -> Iterator[tuple[str, str]]:
    """Each model with its source module, at its lowest resolution: the others have the same weights."""
    seen = set()
    for source in timm.list_modules():
        for name in timm.list_models(module=source, exclude_filters="test_*"):
            stem = name if name.startswith(_NAMED_BY_WIDTH) else _RESOLUTION.sub("_", name)
            if stem not in seen:
                seen.add(stem)
                yield name, source


def _spread(names: list[str]) -> set[str]:
    # The tf_ ports repeat other models, and the catalogue lists those.
    names = [name for name in names if not name.startswith("tf_")] or names
    count = max(round(len(names) ** 0.5 * 0.8), 1)
    return {names[len(names) * (2 * place + 1) // (2 * count)] for place in range(count)}


def _runs(name: str, family: Family, chosen: set[str]) -> tuple[Run, ...]:
    runs: tuple[Run, ...] = ()
    if family.architecture == "RNN":
        runs = (Run(device="cpu"),)
    elif name in chosen or _ALWAYS_RECORDED.fullmatch(name):
        runs = meta_runs(name)
        if family.lineage == "ViT" and "base" in name:
            runs += (Run(variant="eager-attention"),)
    return runs + _CPU_RUNS.get(name, ())


def _repo(name: str) -> str | None:
    config = timm.models.get_pretrained_cfg(name)
    return config.hf_hub_id if config and config.hf_hub_id else None


def entries() -> Iterator[Entry]:
    members: dict[Family, dict[str, str]] = defaultdict(dict)
    for name, source in _architectures():
        # A family that a later timm adds waits until the table says what it is.
        if family := family_of(name):
            members[family][name] = source
    for family, sources in members.items():
        chosen = _spread(list(sources))
        for name, source in sources.items():
            yield Entry(
                name=name,
                family=family.name,
                lineage=family.lineage or family.name,
                domain="Vision",
                architecture=family.architecture,
                build=partial(_build, name),
                repo=_repo(name),
                markers=tuple(dict.fromkeys((source.replace("_", ""), *family.markers))),
                runs=_runs(name, family, chosen),
            )
