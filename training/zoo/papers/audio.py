"""Convolutional models of sound."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from training.zoo.papers.design import CPU, Design, Model, mlp, repeated


class WaveNet(Model):
    """Van den Oord et al. 2016."""

    def __init__(self, width: int, skip: int, stacks: int, samples: int) -> None:
        super().__init__()
        dilations = [2**level for level in range(10)] * stacks
        self.first = nn.Conv1d(1, width, 1)
        self.gates = nn.ModuleList(
            nn.Conv1d(width, 2 * width, 2, dilation=dilation) for dilation in dilations
        )
        self.residuals = repeated(len(dilations), lambda: nn.Conv1d(width, width, 1))
        self.skips = repeated(len(dilations), lambda: nn.Conv1d(width, skip, 1))
        self.head = nn.Sequential(nn.ReLU(), nn.Conv1d(skip, skip, 1), nn.ReLU(), nn.Conv1d(skip, 256, 1))
        self.example = lambda batch: (batch.floats(1, samples),)

    def forward(self, wave: Tensor) -> Tensor:
        x, total = self.first(wave), 0
        for gate, residual, skip in zip(self.gates, self.residuals, self.skips, strict=True):
            signal, opening = gate(functional.pad(x, (gate.dilation[0], 0))).chunk(2, 1)
            gated = signal.tanh() * opening.sigmoid()
            x, total = x + residual(gated), skip(gated) + total
        return self.head(total)


class Demucs(Model):
    """Défossez et al. 2019: a U-Net on the waveform, with an LSTM at its narrowest point or without."""

    def __init__(self, channels: int, width: int, depth: int, sources: int, lstm_layers: int) -> None:
        super().__init__()
        widths = [width << level for level in range(depth)]
        self.encoder = nn.ModuleList(
            nn.Sequential(
                nn.Conv1d(inputs, outputs, 8, 4, 2), nn.ReLU(), nn.Conv1d(outputs, 2 * outputs, 1), nn.GLU(1)
            )
            for inputs, outputs in pairwise((channels, *widths))
        )
        self.decoder = nn.ModuleList(
            nn.Sequential(
                nn.Conv1d(inputs, 2 * inputs, 3, 1, 1),
                nn.GLU(1),
                nn.ConvTranspose1d(inputs, outputs, 8, 4, 2),
            )
            for inputs, outputs in pairwise((*widths[::-1], channels * sources))
        )
        self.lstm = nn.LSTM(widths[-1], widths[-1], lstm_layers, batch_first=True) if lstm_layers else None
        self.example = lambda batch: (batch.floats(channels, 40 * 4**depth),)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for encode in self.encoder:
            x = encode(x)
            skips.append(x)
        if self.lstm:
            x = self.lstm(x.mT)[0].mT
        for decode in self.decoder:
            x = decode(x.relu() + skips.pop())
        return x


class Jasper(Model):
    """Li et al. 2019; with separable convolutions, QuartzNet."""

    def __init__(
        self, mels: int, widths: tuple[int, ...], repeats: int, kernel: int, separable: bool
    ) -> None:
        super().__init__()

        def unit(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Sequential:
            split = separable and size > 1
            first = nn.Conv1d(
                inputs, inputs if split else outputs, size, stride, size // 2, groups=inputs if split else 1
            )
            return nn.Sequential(
                first, *([nn.Conv1d(inputs, outputs, 1)] if split else []), nn.BatchNorm1d(outputs)
            )

        self.first = unit(mels, widths[0], kernel, 2).append(nn.ReLU())
        self.blocks, self.shortcuts = nn.ModuleList(), nn.ModuleList()
        for level, (inputs, outputs) in enumerate(pairwise((widths[0], *widths))):
            block = unit(inputs, outputs, kernel + 4 * level)
            for _ in range(repeats - 1):
                block.extend([nn.ReLU(), nn.Dropout(0.2), *unit(outputs, outputs, kernel + 4 * level)])
            self.blocks.append(block)
            self.shortcuts.append(unit(inputs, outputs, 1))
        self.head = unit(widths[-1], 1024, 1).extend([nn.ReLU(), nn.Conv1d(1024, 29, 1)])
        self.example = lambda batch: (batch.floats(mels, 1168),)

    def forward(self, features: Tensor) -> Tensor:
        x = self.first(features)
        for block, shortcut in zip(self.blocks, self.shortcuts, strict=True):
            x = (block(x) + shortcut(x)).relu()
        return self.head(x).mT.log_softmax(-1)


class XVector(Model):
    """A time-delay network with statistics pooling, Snyder et al. 2018."""

    def __init__(self, features: int, width: int, speakers: int) -> None:
        super().__init__()
        self.frames = nn.Sequential()
        contexts = ((5, 1), (3, 2), (3, 3), (1, 1), (1, 1))
        for pair, (kernel, dilation) in zip(pairwise((features, *[width] * 4, 1500)), contexts, strict=True):
            self.frames.extend(
                [nn.Conv1d(*pair, kernel, dilation=dilation), nn.ReLU(), nn.BatchNorm1d(pair[1])]
            )
        self.segment = mlp(3000, width, width, speakers)
        self.example = lambda batch: (batch.floats(features, 300),)

    def forward(self, features: Tensor) -> Tensor:
        x = self.frames(features)
        return self.segment(torch.cat([x.mean(2), x.std(2)], 1))


class M5(Model):
    """A classifier of raw waveforms, Dai et al. 2017."""

    def __init__(self, width: int, samples: int, classes: int) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for inputs, outputs in pairwise((1, width, width, 2 * width, 2 * width)):
            convolution = nn.Conv1d(inputs, outputs, *((80, 16) if inputs == 1 else (3, 1)))
            self.layers.extend([convolution, nn.BatchNorm1d(outputs), nn.ReLU(), nn.MaxPool1d(4)])
        self.head = nn.Linear(2 * width, classes)
        self.example = lambda batch: (batch.floats(1, samples),)

    def forward(self, wave: Tensor) -> Tensor:
        return self.head(self.layers(wave).mean(2))


DESIGNS = (
    Design(
        "WaveNet", "Speech", "CNN", WaveNet, [(32, 256, 3, 16_000), (64, 128, 2, 8000), (512, 256, 3, 22_050)]
    ),
    Design(
        "Demucs",
        "Speech",
        "CNN",
        Demucs,
        [(2, 64, 6, 4, 2), (1, 48, 5, 1, 2), (2, 100, 6, 4, 2), (1, 32, 5, 2, 0)],
    ),
    Design(
        "Jasper",
        "Speech",
        "CNN",
        Jasper,
        [
            (64, (256, 256, 384, 384, 512, 512, 640, 640, 768, 768), 5, 11, False),
            (80, (256, 384, 512, 640, 768), 3, 11, False),
            (64, (256, 256, 512, 512, 512), 5, 33, True),
        ],
    ),
    Design(
        "x-vector", "Speech", "CNN", XVector, [(24, 512, 7205), (80, 1024, 5994)], {(40, 256, 1211): (CPU,)}
    ),
    Design("M5", "Speech", "CNN", M5, [(32, 8000, 35), (128, 32_000, 10)]),
)
