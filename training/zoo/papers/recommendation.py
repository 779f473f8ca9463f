"""Click prediction, retrieval and sequential recommendation."""

from random import Random

import torch
from torch import Tensor, nn
from torch.nn import functional

from training.zoo.papers.design import AUTOCAST, CPU, CPU_TRAINING, INT8, Design, Model, mlp, repeated

Widths = tuple[int, ...]

# The rows of Criteo's 26 tables, as the DLRM paper and two rounds of MLPerf hash them.
# fmt: off
_KAGGLE = (1460, 583, 10131227, 2202608, 305, 24, 12517, 633, 3, 93145, 5683, 8351593, 3194, 27, 14992,
           5461306, 10, 5652, 2173, 4, 7046547, 18, 15, 286181, 105, 142572)
_TERABYTE = (39884406, 39043, 17289, 7420, 20263, 3, 7120, 1543, 63, 38532951, 2953546, 403346, 10, 2208,
             11938, 155, 4, 976, 14, 39979771, 25641295, 39664984, 585935, 12972, 108, 36)
_MULTI_HOT = (40000000, 39060, 17295, 7424, 20265, 3, 7122, 1543, 63, 40000000, 3067956, 405282, 10, 2209,
              11938, 155, 4, 976, 14, 40000000, 40000000, 40000000, 590152, 12973, 108, 36)
# fmt: on
_DENSE = 13
_BATCHES = (128, 256, 512, 1024, 2048, 4096, 8192, 16384)


def _tables(count: int, largest: int) -> Widths:
    """Table sizes spread over orders of magnitude, as real features' are."""
    random = Random(count * largest)
    return (largest, *(max(round(largest ** random.uniform(0.2, 1)), 2) for _ in range(count - 1)))


class LowRankCrossNet(nn.Module):
    def __init__(self, width: int, rank: int, layers: int) -> None:
        super().__init__()
        self.layers = repeated(
            layers, lambda: nn.Sequential(nn.Linear(width, rank, False), nn.Linear(rank, width))
        )

    def forward(self, first: Tensor) -> Tensor:
        x = first
        for layer in self.layers:
            x = first * layer(x) + x
        return x


class DLRM(Model):
    """Naumov et al. 2019; with a rank, the DCN-v2 interaction replaces the dot products."""

    def __init__(self, tables: Widths, bottom: Widths, top: Widths, hot: int = 1, rank: int = 0) -> None:
        super().__init__()
        width, features = bottom[-1], len(tables) + 1
        self.tables = nn.ModuleList(nn.EmbeddingBag(rows, width, mode="sum") for rows in tables)
        self.bottom = mlp(_DENSE, *bottom).append(nn.ReLU())
        self.cross = LowRankCrossNet(features * width, rank, 3) if rank else None
        self.top = mlp(features * width if rank else width + features * (features - 1) // 2, *top, 1)
        self.example = lambda batch: (
            batch.floats(_DENSE),
            [batch.ids(rows, hot).flatten() for rows in tables],
            torch.arange(batch.size) * hot,
        )

    def forward(self, dense: Tensor, sparse: list[Tensor], offsets: Tensor) -> Tensor:
        x = self.bottom(dense)
        joined = torch.cat(
            [x, *(table(ids, offsets) for table, ids in zip(self.tables, sparse, strict=True))], 1
        )
        if self.cross:
            return self.top(self.cross(joined)).sigmoid()
        features = joined.view(len(x), -1, x.shape[1])
        dots = torch.bmm(features, features.transpose(1, 2))
        rows, columns = torch.tril_indices(*dots.shape[1:], offset=-1)
        return self.top(torch.cat([x, dots[:, rows, columns]], 1)).sigmoid()


class DeepCross(Model):
    """Wang et al. 2017, with the full matrices of its second version."""

    def __init__(self, tables: Widths, width: int, deep: Widths) -> None:
        super().__init__()
        joined = _DENSE + width * len(tables)
        self.tables = nn.ModuleList(nn.Embedding(rows, width) for rows in tables)
        self.cross = repeated(3, lambda: nn.Linear(joined, joined))
        self.deep = mlp(joined, *deep)
        self.head = nn.Linear(joined + deep[-1], 1)
        self.example = lambda batch: (batch.floats(_DENSE), [batch.ids(rows) for rows in tables])

    def forward(self, dense: Tensor, sparse: list[Tensor]) -> Tensor:
        x = first = torch.cat(
            [dense, *(table(ids) for table, ids in zip(self.tables, sparse, strict=True))], 1
        )
        for layer in self.cross:
            x = first * layer(x) + x
        return self.head(torch.cat([x, self.deep(first).relu()], 1)).sigmoid()


class DeepFM(Model):
    """Guo et al. 2017. All fields share one table."""

    def __init__(self, rows: int, fields: int, width: int, deep: Widths) -> None:
        super().__init__()
        self.linear, self.factors = nn.Embedding(rows, 1), nn.Embedding(rows, width)
        self.deep = mlp(fields * width, *deep, 1)
        self.example = lambda batch: (batch.ids(rows, fields),)

    def forward(self, ids: Tensor) -> Tensor:
        factors = self.factors(ids)
        pairs = 0.5 * (factors.sum(1) ** 2 - (factors**2).sum(1)).sum(1, keepdim=True)
        return (self.linear(ids).sum(1) + pairs + self.deep(factors.flatten(1))).sigmoid()


class WideAndDeep(Model):
    """Cheng et al. 2016."""

    def __init__(self, tables: Widths, width: int, deep: Widths) -> None:
        super().__init__()
        self.wide = nn.EmbeddingBag(sum(tables), 1, mode="sum")
        self.tables = nn.ModuleList(nn.Embedding(rows, width) for rows in tables)
        self.deep = mlp(_DENSE + width * len(tables), *deep, 1)
        self.example = lambda batch: (batch.floats(_DENSE), batch.ids(min(tables), len(tables)))

    def forward(self, dense: Tensor, ids: Tensor) -> Tensor:
        embedded = [table(ids[:, place]) for place, table in enumerate(self.tables)]
        return (self.wide(ids) + self.deep(torch.cat([dense, *embedded], 1))).sigmoid()


class NeuMF(Model):
    """Neural collaborative filtering, He et al. 2017."""

    def __init__(self, users: int, items: int, factors: int, layers: Widths) -> None:
        super().__init__()
        self.users = nn.ModuleList(nn.Embedding(users, width) for width in (factors, layers[0] // 2))
        self.items = nn.ModuleList(nn.Embedding(items, width) for width in (factors, layers[0] // 2))
        self.tower = mlp(*layers).append(nn.ReLU())
        self.head = nn.Linear(factors + layers[-1], 1)
        self.example = lambda batch: (batch.ids(users), batch.ids(items))

    def forward(self, user: Tensor, item: Tensor) -> Tensor:
        deep = self.tower(torch.cat([self.users[1](user), self.items[1](item)], 1))
        return self.head(torch.cat([self.users[0](user) * self.items[0](item), deep], 1))


class TwoTower(Model):
    """Yi et al. 2019, scored against the other items of the batch."""

    def __init__(self, users: int, items: int, width: int, tower: Widths) -> None:
        super().__init__()
        self.user, self.item = nn.Embedding(users, width), nn.Embedding(items, width)
        self.history = nn.EmbeddingBag(items, width)
        self.query, self.candidate = mlp(2 * width, *tower), mlp(width, *tower)
        self.example = lambda batch: (batch.ids(users), batch.ids(items, 30), batch.ids(items))

    def forward(self, user: Tensor, history: Tensor, item: Tensor) -> Tensor:
        query = self.query(torch.cat([self.user(user), self.history(history)], 1))
        return functional.normalize(query) @ functional.normalize(self.candidate(self.item(item))).T


class RatingAutoEncoder(Model):
    """Kuchaiev and Ginsburg 2017: a user's ratings of all items in, and out again."""

    def __init__(self, items: int, hidden: Widths, activation: type[nn.Module]) -> None:
        super().__init__()
        self.encoder = mlp(items, *hidden, activation=activation).extend([activation(), nn.Dropout(0.8)])
        self.decoder = mlp(*hidden[::-1], items, activation=activation)
        self.example = lambda batch: (batch.floats(items),)

    def forward(self, ratings: Tensor) -> Tensor:
        return self.decoder(self.encoder(ratings))


class SASRec(Model):
    """Kang and McAuley 2018."""

    def __init__(self, items: int, width: int, heads: int, length: int) -> None:
        super().__init__()
        self.item, self.position = nn.Embedding(items, width), nn.Embedding(length, width)
        self.blocks = repeated(2, lambda: nn.TransformerEncoderLayer(width, heads, width, batch_first=True))
        self.example = lambda batch: (batch.ids(items, length), batch.ids(items, length))

    def forward(self, history: Tensor, candidates: Tensor) -> Tensor:
        length = history.shape[1]
        x = self.item(history) + self.position(torch.arange(length))
        future = torch.ones(length, length, dtype=torch.bool).triu(1)
        for block in self.blocks:
            x = block(x, future)
        return (x * self.item(candidates)).sum(-1)


def _clicks(name: str, model: type[Model], *sizes: tuple[object, ...]) -> Design:
    """The first size is small enough to really train."""
    return Design(name, "Recommendation", "DLRM", model, sizes, {sizes[0]: (CPU_TRAINING,)}, batches=_BATCHES)


DESIGNS = (
    Design(
        "DLRM",
        "Recommendation",
        "DLRM",
        DLRM,
        sizes=[
            ((1000,) * 3, (64, 16), (64, 32)),
            ((80_000,) * 8, (128, 64, 32), (256, 64), 20),
            ((1_000_000,) * 8, (512, 512, 64), (1024, 1024, 1024), 100),
            ((500_000,) * 64, (2048, 1024, 128), (4096, 4096, 1024), 38),
            (_tables(26, 200_000), (512, 256, 64), (512, 512, 256)),
            (_tables(26, 10_000_000), (512, 256, 64), (512, 512, 256)),
            (_tables(40, 2_000_000), (256, 32), (512, 256), 5),
            (_tables(60, 20_000_000), (1024, 512, 96), (2048, 1024, 512), 10, 256),
            (_tables(100, 100_000_000), (1024, 512, 192), (2048, 2048, 512), 20),
        ],
        real={(_tables(12, 20_000), (128, 32), (256, 128), 3): (AUTOCAST, INT8, CPU)},
        published={
            "DLRM Criteo Kaggle": (_KAGGLE, (512, 256, 64, 16), (512, 256)),
            "DLRM Criteo Terabyte": (_TERABYTE, (512, 256, 128), (1024, 1024, 512, 256)),
            "DLRM-DCNv2": (_MULTI_HOT, (512, 256, 128), (1024, 1024, 512, 256), 8, 512),
        },
        family="DLRM",
        markers=("dlrm",),
        batches=_BATCHES,
    ),
    _clicks(
        "DCN",
        DeepCross,
        (_tables(10, 5000), 8, (128, 64)),
        (_KAGGLE, 16, (768, 768)),
        (_tables(22, 600_000), 32, (1024, 512, 256)),
        (_tables(30, 30_000_000), 64, (1024, 1024)),
    ),
    _clicks(
        "DeepFM",
        DeepFM,
        (9992, 8, 16, (64, 64)),
        (1_086_810, 39, 10, (400, 400, 400)),
        (2_018_012, 22, 40, (1000, 1000)),
        (33_762_577, 26, 32, (512, 256)),
    ),
    _clicks(
        "WideAndDeep",
        WideAndDeep,
        (_tables(8, 1000), 8, (100, 50)),
        (_tables(26, 250_000), 32, (1024, 512, 256)),
        (_tables(13, 5_000_000), 64, (1024,) * 5),
    ),
    _clicks(
        "NCF",
        NeuMF,
        (6040, 3706, 8, (64, 32, 16, 8)),
        (138_493, 26_744, 64, (256, 256, 128, 64)),
        (2_197_225, 855_776, 64, (256, 256, 128, 64)),
    ),
    _clicks(
        "TwoTower",
        TwoTower,
        (943, 1682, 32, (64, 32)),
        (1_000_000, 200_000, 64, (256, 128)),
        (20_000_000, 5_000_000, 128, (1024, 512, 128)),
    ),
    Design(
        "RatingAutoEncoder",
        "Recommendation",
        "MLP",
        RatingAutoEncoder,
        [
            (17_768, (128, 256, 256), nn.SELU),
            (197_951, (512, 512, 1024), nn.SELU),
            (20_108, (600, 200), nn.Tanh),
            (41_140, (600, 200), nn.Tanh),
            (3706, (500,), nn.Sigmoid),
        ],
        batches=(64, 128, 256, 500),
    ),
    Design(
        "SASRec",
        "Recommendation",
        "Transformer",
        SASRec,
        [(3417, 50, 1, 200), (57_290, 64, 2, 50), (695_762, 256, 4, 100)],
        batches=(128, 256),
    ),
)
