"""Image generators, segmenters and detectors."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from training.zoo.papers.design import AUTOCAST, CPU_TRAINING, Design, Model, repeated


class _Chain(Model):
    """A model that is its `layers`, on inputs of one shape."""

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        self.example = lambda batch: (batch.floats(*shape),)

    def add(self, *layers: nn.Module) -> None:
        self.layers.extend(layers)

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x)


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class Generator(_Chain):
    """DCGAN, Radford et al. 2016."""

    def __init__(self, noise: int, width: int, doublings: int) -> None:
        super().__init__(noise, 1, 1)
        for inputs, outputs in pairwise((noise, *(width << level for level in reversed(range(doublings))))):
            stride, padding = (2, 1) if self.layers else (1, 0)
            self.add(nn.ConvTranspose2d(inputs, outputs, 4, stride, padding, bias=False))
            self.add(nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))
        self.add(nn.ConvTranspose2d(width, 3, 4, 2, 1, bias=False), nn.Tanh())


class Discriminator(_Chain):
    """DCGAN's, or on larger images the PatchGAN of Isola et al. 2017."""

    def __init__(self, side: int, channels: int, width: int, halvings: int, norm: type[nn.Module]) -> None:
        super().__init__(channels, side, side)
        self.add(nn.Conv2d(channels, width, 4, 2, 1), nn.LeakyReLU(0.2))
        for inputs, outputs in pairwise(width << level for level in range(halvings)):
            self.add(nn.Conv2d(inputs, outputs, 4, 2, 1, bias=False), norm(outputs), nn.LeakyReLU(0.2))
        self.add(nn.Conv2d(width << halvings - 1, 1, 4), nn.Sigmoid())


class ResnetGenerator(_Chain):
    """Johnson et al. 2016, as style transfer, CycleGAN and pix2pixHD use it."""

    def __init__(self, side: int, channels: int, width: int, halvings: int, blocks: int) -> None:
        super().__init__(channels, side, side)

        def padded(inputs: int, outputs: int, kernel: int) -> list[nn.Module]:
            return [
                nn.ReflectionPad2d(kernel // 2),
                nn.Conv2d(inputs, outputs, kernel),
                nn.InstanceNorm2d(outputs),
            ]

        widths = [width << level for level in range(halvings + 1)]
        self.add(*padded(channels, width, 7), nn.ReLU())
        for inputs, outputs in pairwise(widths):
            self.add(nn.Conv2d(inputs, outputs, 3, 2, 1), nn.InstanceNorm2d(outputs), nn.ReLU())
        inner = widths[-1]
        self.add(
            *repeated(blocks, lambda: Residual(*padded(inner, inner, 3), nn.ReLU(), *padded(inner, inner, 3)))
        )
        for inputs, outputs in pairwise(widths[::-1]):
            self.add(nn.ConvTranspose2d(inputs, outputs, 3, 2, 1, 1), nn.InstanceNorm2d(outputs), nn.ReLU())
        self.add(*padded(width, 3, 7)[:2], nn.Tanh())


class SuperResolution(_Chain):
    """EDSR, Lim et al. 2017; without blocks, much like ESPCN."""

    def __init__(self, side: int, width: int, blocks: int, factor: int) -> None:
        super().__init__(3, side, side)

        def convolution(inputs: int = width, outputs: int = width) -> nn.Module:
            return nn.Conv2d(inputs, outputs, 3, padding=1)

        body = repeated(blocks, lambda: Residual(convolution(), nn.ReLU(), convolution()))
        self.add(convolution(3), Residual(*body, convolution()))
        self.add(convolution(width, width * factor**2), nn.PixelShuffle(factor), convolution(width, 3))


class UNet(Model):
    """Ronneberger et al. 2015, in two dimensions with batch norm or in three with instance norm."""

    def __init__(self, shape: tuple[int, ...], width: int, levels: int, classes: int) -> None:
        super().__init__()
        convolution, transposed, norm, pool = {
            3: (nn.Conv2d, nn.ConvTranspose2d, nn.BatchNorm2d, nn.MaxPool2d),
            4: (nn.Conv3d, nn.ConvTranspose3d, nn.InstanceNorm3d, nn.MaxPool3d),
        }[len(shape)]

        def double(inputs: int, outputs: int) -> nn.Module:
            return nn.Sequential(
                *(convolution(inputs, outputs, 3, padding=1, bias=False), norm(outputs), nn.ReLU()),
                *(convolution(outputs, outputs, 3, padding=1, bias=False), norm(outputs), nn.ReLU()),
            )

        widths = [width << level for level in range(levels)]
        self.first, self.head = double(shape[0], width), convolution(width, classes, 1)
        self.down = nn.ModuleList(nn.Sequential(pool(2), double(*pair)) for pair in pairwise(widths))
        self.up = nn.ModuleList(transposed(*pair, 2, 2) for pair in pairwise(widths[::-1]))
        self.merge = nn.ModuleList(double(*pair) for pair in pairwise(widths[::-1]))
        self.example = lambda batch: (batch.floats(*shape),)

    def forward(self, x: Tensor) -> Tensor:
        x, skips = self.first(x), []
        for down in self.down:
            skips.append(x)
            x = down(x)
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([skips.pop(), up(x)], 1))
        return self.head(x)


class VAE(Model):
    """Kingma and Welling 2014, with convolutions."""

    def __init__(self, side: int, widths: tuple[int, ...], latent: int) -> None:
        super().__init__()
        self.encoder, self.decoder = nn.Sequential(), nn.Sequential()
        for inputs, outputs in pairwise(widths):
            self.encoder.extend([nn.Conv2d(inputs, outputs, 4, 2, 1), nn.ReLU()])
        for inputs, outputs in pairwise(widths[::-1]):
            self.decoder.extend([nn.ReLU(), nn.ConvTranspose2d(inputs, outputs, 4, 2, 1)])
        flat = widths[-1] * (side >> len(widths) - 1) ** 2
        self.posterior, self.expand = nn.Linear(flat, 2 * latent), nn.Linear(latent, flat)
        self.example = lambda batch: (batch.floats(widths[0], side, side),)

    def forward(self, x: Tensor) -> Tensor:
        features = self.encoder(x)
        mean, log_variance = self.posterior(features.flatten(1)).chunk(2, 1)
        sample = mean + torch.randn_like(mean) * (0.5 * log_variance).exp()
        return self.decoder(self.expand(sample).view_as(features)).sigmoid()


class Conv(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> None:
        convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
        super().__init__(convolution, nn.BatchNorm2d(outputs), nn.SiLU(inplace=True))


class C3(nn.Module):
    def __init__(self, inputs: int, outputs: int, blocks: int) -> None:
        super().__init__()
        half = outputs // 2
        bottlenecks = repeated(blocks, lambda: Residual(Conv(half, half), Conv(half, half, 3)))
        self.deep, self.shallow = nn.Sequential(Conv(inputs, half), *bottlenecks), Conv(inputs, half)
        self.merge = Conv(outputs, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.merge(torch.cat([self.deep(x), self.shallow(x)], 1))


class Detector(Model):
    """In the manner of YOLOv5: a cross-stage backbone, a feature pyramid and anchors at three strides."""

    def __init__(self, side: int, width: int, depth: int, classes: int) -> None:
        super().__init__()
        widths = [width << level for level in range(5)]
        self.stem = Conv(3, width, 3, 2)
        self.stages = nn.ModuleList(
            nn.Sequential(Conv(inputs, outputs, 3, 2), C3(outputs, outputs, depth * blocks))
            for (inputs, outputs), blocks in zip(pairwise(widths), (1, 2, 3, 1), strict=True)
        )
        pyramid = widths[:1:-1]
        self.lateral = nn.ModuleList(Conv(*pair) for pair in pairwise(pyramid))
        self.merge = nn.ModuleList(C3(*pair, depth) for pair in pairwise(pyramid))
        self.heads = nn.ModuleList(nn.Conv2d(inputs, 3 * (classes + 5), 1) for inputs in pyramid)
        self.example = lambda batch: (batch.floats(3, side, side),)

    def forward(self, x: Tensor) -> Tensor:
        features = [self.stem(x)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        levels = [features.pop()]
        for lateral, merge in zip(self.lateral, self.merge, strict=True):
            enlarged = functional.interpolate(lateral(levels[-1]), scale_factor=2)
            levels.append(merge(torch.cat([enlarged, features.pop()], 1)))
        boxes = (head(level).unflatten(1, (3, -1)) for head, level in zip(self.heads, levels, strict=True))
        return torch.cat([box.permute(0, 1, 3, 4, 2).sigmoid().flatten(1, 3) for box in boxes], 1)


DESIGNS = (
    Design(
        "DCGAN-generator",
        "Vision",
        "CNN",
        Generator,
        [(100, 64, 4), (100, 128, 4), (128, 64, 5), (64, 32, 3)],
        {(100, 32, 4): (CPU_TRAINING,)},
        lineage="DCGAN",
    ),
    Design(
        "Discriminator",
        "Vision",
        "CNN",
        Discriminator,
        [
            (64, 3, 64, 4, nn.BatchNorm2d),
            (256, 6, 64, 4, nn.BatchNorm2d),
            (256, 3, 64, 3, nn.InstanceNorm2d),
            (256, 3, 64, 6, nn.InstanceNorm2d),
        ],
        lineage="DCGAN",
    ),
    Design(
        "ResnetGenerator",
        "Vision",
        "CNN",
        ResnetGenerator,
        [(256, 3, 64, 2, 9), (128, 8, 64, 2, 6), (512, 3, 32, 2, 5), (1024, 36, 64, 4, 9)],
        batches=(1, 1, 4, 16),
    ),
    Design(
        "EDSR",
        "Vision",
        "CNN",
        SuperResolution,
        [(48, 64, 16, 2), (96, 256, 32, 2), (224, 64, 0, 3), (128, 32, 4, 4)],
        batches=(1, 4, 16),
    ),
    Design(
        "U-Net",
        "Vision",
        "CNN",
        UNet,
        [
            ((3, 256, 256), 32, 5, 1),
            ((3, 640, 960), 64, 5, 2),
            ((1, 512, 512), 64, 6, 4),
            ((1, 128, 128, 128), 32, 5, 3),
            ((4, 96, 96, 96), 16, 4, 4),
        ],
        {((3, 64, 64), 16, 3, 2): (AUTOCAST,)},
        batches=(1, 2, 4, 8),
    ),
    Design(
        "ConvVAE",
        "Vision",
        "CNN",
        VAE,
        [(28, (1, 32, 64), 20), (64, (3, 32, 64, 128, 256), 128), (128, (3, 64, 128, 256, 512), 512)],
    ),
    Design(
        "YOLO-style",
        "Vision",
        "CNN",
        Detector,
        [(640, 16, 1, 80), (640, 32, 1, 80), (416, 48, 2, 20), (1280, 80, 4, 80)],
        batches=(1, 8, 16, 32),
    ),
)
