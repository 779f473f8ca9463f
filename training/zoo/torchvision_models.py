"""Every model in torchvision: classification, segmentation, detection, video and optical flow."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Literal, NamedTuple
from unittest.mock import patch

import torch
from torchvision import models

from training.zoo.entry import Built, Entry, Run
from training.zoo.variety import batch_size, meta_runs

Task = Literal["classification", "segmentation", "detection", "video", "flow"]


class _Family(NamedTuple):
    prefix: str
    name: str
    markers: str
    recorded: str  # Endings of the names to record.
    architecture: str = "CNN"
    lineage: str | None = None
    task: Task = "classification"


# The first match wins.
_FAMILIES = (
    _Family("alexnet", "AlexNet", "alexnet", "alexnet"),
    _Family("convnext", "ConvNeXt", "convnext", "small"),
    _Family("densenet", "DenseNet", "densenet", "161"),
    _Family("efficientnet_v2", "EfficientNetV2", "efficientnet", "_s", lineage="EfficientNet"),
    _Family("efficientnet", "EfficientNet", "efficientnet", "b0"),
    _Family("googlenet", "GoogLeNet", "googlenet", "googlenet"),
    _Family("inception", "Inception", "inception", "v3"),
    _Family("maxvit", "MaxViT", "maxvit", "_t", "Hybrid"),
    _Family("mnasnet", "MnasNet", "mnasnet", "1_0"),
    _Family("mobilenet_v2", "MobileNetV2", "mobilenetv2", "v2", lineage="MobileNet"),
    _Family("mobilenet_v3", "MobileNetV3", "mobilenetv3", "small", lineage="MobileNet"),
    _Family("regnet", "RegNet", "regnet", "y_128gf"),
    _Family("resnet", "ResNet", "resnet", "18 50"),
    _Family("resnext", "ResNeXt", "resnet", "32x8d"),
    _Family("wide_resnet", "Wide ResNet", "resnet", "50_2", lineage="ResNet"),
    _Family("shufflenet", "ShuffleNet", "shufflenet", "x1_0"),
    _Family("squeezenet", "SqueezeNet", "squeezenet", "1_1"),
    _Family("vgg", "VGG", "vgg", "16 11_bn"),
    _Family("vit", "ViT", "visiontransformer", "b_16 h_14", "Transformer"),
    _Family("swin3d", "Video Swin", "swintransformer3d", "_t", "Transformer", "Swin", "video"),
    _Family("swin_v2", "SwinV2", "swintransformer", "_b", "Transformer", "Swin"),
    _Family("swin", "Swin", "swintransformer", "_t", "Transformer"),
    _Family("deeplabv3", "DeepLabV3", "deeplabv3", "resnet50", task="segmentation"),
    _Family("fcn", "FCN", "fcn", "resnet101", task="segmentation"),
    _Family("lraspp", "LR-ASPP", "lraspp", "large", task="segmentation"),
    _Family("fasterrcnn", "Faster R-CNN", "fasterrcnn", "50_fpn 320_fpn", "CNN", "R-CNN", "detection"),
    _Family("maskrcnn", "Mask R-CNN", "maskrcnn", "50_fpn", "CNN", "R-CNN", "detection"),
    _Family("keypointrcnn", "Keypoint R-CNN", "keypointrcnn", "50_fpn", "CNN", "R-CNN", "detection"),
    _Family("fcos", "FCOS", "fcos", "fpn", task="detection"),
    _Family("retinanet", "RetinaNet", "retinanet", "50_fpn", task="detection"),
    _Family("ssdlite", "SSDLite", "ssdlite", "large", task="detection"),
    _Family("ssd", "SSD", "ssd", "vgg16", task="detection"),
    _Family("r3d", "R3D", "videoresnet", "18", lineage="Video ResNet", task="video"),
    _Family("mc3", "MC3", "videoresnet", "18", lineage="Video ResNet", task="video"),
    _Family("r2plus1d", "R2Plus1D", "videoresnet conv2plus1d", "18", lineage="Video ResNet", task="video"),
    _Family("s3d", "S3D", "s3d", "s3d", task="video"),
    _Family("mvit", "MViT", "mvit", "v2_s", "Transformer", task="video"),
    _Family("raft", "RAFT", "raft", "large", task="flow"),
)
_OPTIONS: dict[str, dict[str, Any]] = {
    "googlenet": {"init_weights": False, "aux_logits": False},
    "inception_v3": {"init_weights": False},
}
# Detectors really compute, so they get small images and few boxes.
_SMALL_DETECTOR = {
    "min_size": 256,
    "max_size": 320,
    "rpn_post_nms_top_n_test": 50,
    "box_detections_per_img": 4,
}
_CPU_RUNS = {
    "resnet18": (Run("training", "cpu"), Run("forward", "cpu", "FP64")),
    "squeezenet1_1": (Run("forward", "cpu", variant="compile"),),
    "mobilenet_v2": (Run("forward", "cpu", "BF16", "autocast"),),
}


def _model(name: str, task: Task) -> torch.nn.Module:
    options = dict(_OPTIONS.get(name, {}))
    if task in ("segmentation", "detection"):
        options["weights_backbone"] = None  # The default is a download.
    if task == "detection" and not name.startswith("ssd"):
        options |= _SMALL_DETECTOR | {"box_score_thresh": 0.0}
    if name.startswith("regnet"):
        return _regnet(name)
    return models.get_model(name, **options)


def _regnet(name: str) -> torch.nn.Module:
    """RegNet computes its widths with tensors, which therefore need values."""
    block_params = models.regnet.BlockParams
    original = block_params.from_init_params

    def on_cpu(**settings: Any) -> Any:
        with torch.device("cpu"):
            return original(**settings)

    with patch.object(block_params, "from_init_params", on_cpu):
        return models.get_model(name)


def _inputs(name: str, task: Task, batch: int, dtype: torch.dtype) -> list[Any]:
    if task == "detection":
        return [[torch.rand(3, 256, 320, dtype=dtype)]]
    if task == "flow":
        return list(torch.rand(2, batch, 3, 368, 496, dtype=dtype))
    side = 520 if task == "segmentation" else 299 if name == "inception_v3" else 224
    frames = (16,) if task == "video" else ()
    return [torch.randn(batch, 3, *frames, side, side, dtype=dtype)]


def _build(name: str, task: Task, run: Run | None, _: int | None) -> Built:
    model = _model(name, task)
    batch = 2 if run and run.device == "cpu" else batch_size(name, (2, 4, 8, 16, 32, 64, 128, 256))
    sizes = {}
    if isinstance(model, models.VisionTransformer):
        blocks = model.encoder.layers
        sizes = {
            "layers": len(blocks),
            "heads": blocks[0].num_heads,
            "hidden": model.hidden_dim,
            "ffn": model.mlp_dim,
        }
    return Built(model, lambda dtype: model(*_inputs(name, task, batch, dtype)), sizes)


def _runs(name: str, family: _Family) -> tuple[Run, ...]:
    if not name.endswith(tuple(family.recorded.split())):
        return ()
    # Which boxes a detector keeps depends on values, and the meta device has none.
    return (Run(device="cpu"),) if family.task == "detection" else meta_runs(name) + _CPU_RUNS.get(name, ())


def entries() -> Iterator[Entry]:
    for name in models.list_models(exclude="quantized_*"):
        if family := next((family for family in _FAMILIES if name.startswith(family.prefix)), None):
            yield Entry(
                name=f"{name} (torchvision)",
                family=family.name,
                lineage=family.lineage or family.name,
                domain="Vision",
                architecture=family.architecture,
                build=partial(_build, name, family.task),
                markers=tuple(family.markers.split()),
                runs=_runs(name, family),
            )
