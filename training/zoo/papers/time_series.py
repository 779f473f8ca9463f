"""Forecasters."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from training.zoo.papers.design import CPU, CPU_TRAINING, FP64, Design, Model, mlp, repeated


class TemporalBlock(nn.Module):
    def __init__(self, inputs: int, width: int, kernel: int, dilation: int) -> None:
        super().__init__()
        self.reach = (kernel - 1) * dilation
        self.convolutions = nn.ModuleList(
            nn.Conv1d(channels, width, kernel, padding=self.reach, dilation=dilation)
            for channels in (inputs, width)
        )
        self.shortcut = nn.Identity() if inputs == width else nn.Conv1d(inputs, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        y = x
        for convolution in self.convolutions:
            y = functional.dropout(convolution(y)[..., : -self.reach].relu(), 0.2, self.training)
        return (y + self.shortcut(x)).relu()


class TCN(Model):
    """Bai et al. 2018."""

    def __init__(self, series: int, length: int, width: int, levels: int, kernel: int) -> None:
        super().__init__()
        blocks = (
            TemporalBlock(width if level else series, width, kernel, 2**level) for level in range(levels)
        )
        self.blocks, self.head = nn.Sequential(*blocks), nn.Linear(width, series)
        self.example = lambda batch: (batch.floats(series, length),)

    def forward(self, past: Tensor) -> Tensor:
        return self.head(self.blocks(past)[..., -1:].mT)


class NBeats(Model):
    """The generic form, Oreshkin et al. 2020."""

    def __init__(self, length: int, horizon: int, width: int, blocks: int) -> None:
        super().__init__()
        self.blocks = repeated(blocks, lambda: mlp(length, *[width] * 4, length + horizon))
        self.example = lambda batch: (batch.floats(length),)

    def forward(self, past: Tensor) -> Tensor:
        length, forecast = past.shape[1], 0
        for block in self.blocks:
            theta = block(past)
            past, forecast = past - theta[:, :length], theta[:, length:] + forecast
        return forecast


class DLinear(Model):
    """Zeng et al. 2023."""

    def __init__(self, series: int, length: int, horizon: int) -> None:
        super().__init__()
        self.average = nn.AvgPool1d(25, stride=1)
        self.trend, self.season = nn.Linear(length, horizon), nn.Linear(length, horizon)
        self.example = lambda batch: (batch.floats(length, series),)

    def forward(self, past: Tensor) -> Tensor:
        trend = self.average(
            torch.cat([past[:, :1].repeat(1, 12, 1), past, past[:, -1:].repeat(1, 12, 1)], 1).mT
        )
        return (self.trend(trend) + self.season(past.mT - trend)).mT


class Forecaster(Model):
    def __init__(self, kind: type[nn.RNNBase], series: int, length: int, hidden: int, layers: int) -> None:
        super().__init__()
        self.rnn, self.head = kind(series, hidden, layers, batch_first=True), nn.Linear(hidden, 1)
        self.example = lambda batch: (batch.floats(length, series),)

    def forward(self, past: Tensor) -> Tensor:
        return self.head(self.rnn(past)[0][:, -1])


class DeepAR(Model):
    """Salinas et al. 2020."""

    def __init__(self, series: int, covariates: int, length: int, hidden: int) -> None:
        super().__init__()
        self.identity, self.rnn = (
            nn.Embedding(series, 20),
            nn.LSTM(covariates + 21, hidden, 3, batch_first=True),
        )
        self.mean, self.spread = nn.Linear(hidden, 1), nn.Linear(hidden, 1)
        self.example = lambda batch: (batch.floats(length, covariates + 1), batch.ids(series, 1))

    def forward(self, past: Tensor, series: Tensor) -> tuple[Tensor, Tensor]:
        states, _ = self.rnn(torch.cat([past, self.identity(series).expand(-1, past.shape[1], -1)], 2))
        return self.mean(states), functional.softplus(self.spread(states))


class InvertedTransformer(Model):
    """iTransformer, Liu et al. 2024: each series is one token."""

    def __init__(self, series: int, horizon: int, width: int, layers: int) -> None:
        super().__init__()
        layer = nn.TransformerEncoderLayer(width, 8, width, activation="gelu", batch_first=True)
        self.embed, self.encoder = nn.Linear(96, width), nn.TransformerEncoder(layer, layers)
        self.head = nn.Linear(width, horizon)
        self.example = lambda batch: (batch.floats(96, series),)

    def forward(self, past: Tensor) -> Tensor:
        mean, deviation = past.mean(1, keepdim=True), (past.var(1, keepdim=True) + 1e-5).sqrt()
        return self.head(self.encoder(self.embed(((past - mean) / deviation).mT))).mT * deviation + mean


DESIGNS = (
    Design(
        "TCN",
        "Time series",
        "CNN",
        TCN,
        [(1, 400, 30, 8, 7), (7, 96, 64, 4, 3), (21, 336, 128, 6, 3), (321, 168, 256, 5, 2)],
        {(3, 48, 25, 4, 5): (CPU_TRAINING,)},
    ),
    Design(
        "N-BEATS", "Time series", "MLP", NBeats, [(36, 18, 512, 30), (168, 24, 256, 6), (96, 48, 2048, 3)]
    ),
    Design("DLinear", "Time series", "MLP", DLinear, [(7, 336, 96), (321, 96, 192), (862, 336, 720)]),
    Design(
        "RNN-forecaster",
        "Time series",
        "RNN",
        Forecaster,
        [(nn.LSTM, 21, 96, 512, 2), (nn.GRU, 7, 48, 256, 3)],
        {
            (nn.LSTM, 1, 60, 50, 2): (CPU_TRAINING, FP64),
            (nn.GRU, 5, 30, 64, 2): (CPU_TRAINING,),
            (nn.LSTM, 8, 24, 128, 1): (CPU,),
            (nn.RNN, 1, 20, 32, 1): (CPU,),
        },
        batches=(16, 32, 64, 256),
    ),
    Design(
        "DeepAR",
        "Time series",
        "RNN",
        DeepAR,
        [(10_000, 12, 60, 120)],
        {(370, 4, 192, 40): (CPU_TRAINING,), (963, 6, 168, 64): (CPU,)},
        batches=(32, 64),
    ),
    Design(
        "iTransformer",
        "Time series",
        "Transformer",
        InvertedTransformer,
        [(7, 96, 256, 2), (321, 192, 512, 3), (21, 720, 128, 3)],
    ),
)
