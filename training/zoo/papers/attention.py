"""Transformers as people write them without a model library."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from training.zoo.papers.design import (
    AUTOCAST,
    COMPILED,
    CPU,
    CPU_TRAINING,
    INT8,
    Design,
    Model,
    mlp,
    repeated,
)


def _attend(query: Tensor, key: Tensor, value: Tensor, fused: bool) -> Tensor:
    """Causal attention, from and to (batch, tokens, heads, width)."""
    query, key, value = (x.transpose(1, 2) for x in (query, key, value))
    if fused:
        mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
    else:
        scores = query @ key.mT / math.sqrt(key.shape[-1])
        future = torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1)
        mixed = scores.masked_fill(future, -math.inf).softmax(-1) @ value
    return mixed.transpose(1, 2)


class CausalSelfAttention(nn.Module):
    def __init__(self, width: int, heads: int, fused: bool) -> None:
        super().__init__()
        self.heads, self.fused = heads, fused
        self.qkv, self.output = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = (part.unflatten(2, (self.heads, -1)) for part in self.qkv(x).split(x.shape[2], 2))
        return self.output(_attend(query, key, value, self.fused).flatten(2))


class Block(nn.Module):
    def __init__(
        self, attention: nn.Module, feed_forward: nn.Module, norm: type[nn.Module], width: int
    ) -> None:
        super().__init__()
        self.attention, self.feed_forward = attention, feed_forward
        self.norms = repeated(2, lambda: norm(width))

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attention(self.norms[0](x))
        return x + self.feed_forward(self.norms[1](x))


class GPT(Model):
    """In the manner of nanoGPT."""

    def __init__(self, vocab: int, width: int, heads: int, layers: int, length: int, fused: bool) -> None:
        super().__init__()

        def block() -> Block:
            feed_forward = mlp(width, 4 * width, width, activation=nn.GELU).append(nn.Dropout(0.1))
            return Block(CausalSelfAttention(width, heads, fused), feed_forward, nn.LayerNorm, width)

        self.token, self.position = nn.Embedding(vocab, width), nn.Embedding(length, width)
        self.blocks = nn.Sequential(*repeated(layers, block), nn.LayerNorm(width))
        self.head = nn.Linear(width, vocab, bias=False)
        self.head.weight = self.token.weight
        self.example = lambda batch: (batch.ids(vocab, length),)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.token(tokens) + self.position(torch.arange(tokens.shape[1]))
        return self.head(self.blocks(x)).flatten(0, 1)


class RMSNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        exact = x.float()
        return (exact * torch.rsqrt(exact.pow(2).mean(-1, keepdim=True) + 1e-5)).type_as(x) * self.weight


class Attention(nn.Module):
    """Grouped queries, rotated as complex numbers."""

    def __init__(self, width: int, heads: int, kv_heads: int, length: int, fused: bool) -> None:
        super().__init__()
        self.head_width, self.groups, self.fused = width // heads, heads // kv_heads, fused
        self.query, self.output = repeated(2, lambda: nn.Linear(width, width, bias=False))
        self.key, self.value = repeated(2, lambda: nn.Linear(width, kv_heads * self.head_width, bias=False))
        angles = torch.outer(torch.arange(length), 1e4 ** -torch.linspace(0, 1, self.head_width // 2))
        self.register_buffer("rotations", torch.polar(torch.ones_like(angles), angles)[:, None])

    def _rotated(self, x: Tensor) -> Tensor:
        pairs = torch.view_as_complex(x.float().unflatten(3, (-1, 2)))
        return torch.view_as_real(pairs * self.rotations).flatten(3).type_as(x)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = (
            f(x).unflatten(2, (-1, self.head_width)) for f in (self.query, self.key, self.value)
        )
        key, value = (
            y[:, :, :, None].expand(-1, -1, -1, self.groups, -1).flatten(2, 3)
            for y in (self._rotated(key), value)
        )
        return self.output(_attend(self._rotated(query), key, value, self.fused).flatten(2))


class FeedForward(nn.Module):
    def __init__(self, width: int, ffn: int) -> None:
        super().__init__()
        self.gate, self.up = repeated(2, lambda: nn.Linear(width, ffn, bias=False))
        self.down = nn.Linear(ffn, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.down(functional.silu(self.gate(x)) * self.up(x))


class Transformer(Model):
    """In the manner of Llama's reference code."""

    def __init__(
        self, vocab: int, width: int, ffn: int, heads: tuple[int, int], layers: int, length: int, fused: bool
    ) -> None:
        super().__init__()

        def block() -> Block:
            norm = nn.RMSNorm if fused else RMSNorm
            return Block(Attention(width, *heads, length, fused), FeedForward(width, ffn), norm, width)

        head = nn.Linear(width, vocab, bias=False)
        self.layers = nn.Sequential(
            nn.Embedding(vocab, width), *repeated(layers, block), RMSNorm(width), head
        )
        self.example = lambda batch: (batch.ids(vocab, length),)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.layers(tokens).float()


class Translator(Model):
    """Vaswani et al. 2017."""

    def __init__(self, vocab: int, width: int, heads: int, layers: int, ffn: int) -> None:
        super().__init__()
        self.source, self.target = repeated(2, lambda: nn.Embedding(vocab, width))
        self.register_buffer("positions", torch.zeros(40, 1, width))
        self.transformer, self.head = (
            nn.Transformer(width, heads, layers, layers, ffn),
            nn.Linear(width, vocab),
        )
        self.example = lambda batch: (batch.ids(vocab, 33).T, batch.ids(vocab, 29).T)

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        source, target = (x + self.positions[: len(x)] for x in (self.source(source), self.target(target)))
        future = torch.ones(len(target), len(target), dtype=torch.bool).triu(1)
        return self.head(self.transformer(source, target, tgt_mask=future, tgt_is_causal=True))


def _encoder(width: int, heads: int, layers: int, ffn: int) -> nn.Module:
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(width, heads, ffn, batch_first=True), layers)


class EncoderStack(Model):
    def __init__(self, width: int, heads: int, layers: int, ffn: int, length: int) -> None:
        super().__init__()
        self.encoder = _encoder(width, heads, layers, ffn)
        self.example = lambda batch: (batch.floats(length, width),)

    def forward(self, x: Tensor) -> Tensor:
        return self.encoder(x)


class SequenceClassifier(Model):
    def __init__(self, vocab: int, width: int, heads: int, layers: int, ffn: int, length: int) -> None:
        super().__init__()
        self.token, self.position = nn.Embedding(vocab, width), nn.Embedding(length, width)
        self.encoder, self.head = _encoder(width, heads, layers, ffn), nn.Linear(width, 4)
        self.example = lambda batch: (batch.ids(vocab, length),)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.head(
            self.encoder(self.token(tokens) + self.position(torch.arange(tokens.shape[1]))).mean(1)
        )


class WordModel(Model):
    """A language model made of encoder layers and a causal mask, as in PyTorch's examples."""

    def __init__(self, vocab: int, width: int, heads: int, layers: int, ffn: int, length: int) -> None:
        super().__init__()
        self.token, self.head = nn.Embedding(vocab, width), nn.Linear(width, vocab)
        self.register_buffer("positions", torch.zeros(length, width))
        self.encoder = _encoder(width, heads, layers, ffn)
        self.example = lambda batch: (batch.ids(vocab, length),)

    def forward(self, tokens: Tensor) -> Tensor:
        future = torch.ones(tokens.shape[1], tokens.shape[1], dtype=torch.bool).triu(1)
        return self.head(self.encoder(self.token(tokens) + self.positions, future, is_causal=True))


class SpeechTransformer(Model):
    """Dong et al. 2018: filterbanks in, shortened by convolutions or by stacking frames; characters out."""

    def __init__(self, mels: int, width: int, heads: int, layers: int, vocab: int, stacked: int) -> None:
        super().__init__()
        self.front = None
        if not stacked:
            self.front = nn.Sequential(
                nn.Conv2d(1, width, 3, 2), nn.ReLU(), nn.Conv2d(width, width, 3, 2), nn.ReLU()
            )
        self.embed = nn.Linear(mels * stacked or width * (((mels - 1) // 2 - 1) // 2), width)
        self.token, self.head = nn.Embedding(vocab, width), nn.Linear(width, vocab)
        self.transformer = nn.Transformer(width, heads, layers, 6, 2048, batch_first=True)
        self.example = lambda batch: (
            batch.floats(187, mels * stacked) if stacked else batch.floats(1, 743, mels),
            batch.ids(vocab, 23),
        )

    def forward(self, frames: Tensor, tokens: Tensor) -> Tensor:
        if self.front:
            frames = self.front(frames).transpose(1, 2).flatten(2)
        future = torch.ones(tokens.shape[1], tokens.shape[1], dtype=torch.bool).triu(1)
        return self.head(
            self.transformer(self.embed(frames), self.token(tokens), tgt_mask=future, tgt_is_causal=True)
        )


class SmallViT(Model):
    """A vision transformer for small images, whose patches pass through a linear layer."""

    def __init__(self, side: int, patch: int, width: int, heads: int, layers: int) -> None:
        super().__init__()
        self.patch, self.embed = patch, nn.Linear(3 * patch**2, width)
        self.positions = nn.Parameter(torch.zeros((side // patch) ** 2, width))
        self.encoder, self.head = _encoder(width, heads, layers, 2 * width), nn.Linear(width, 10)
        self.example = lambda batch: (batch.floats(3, side, side),)

    def forward(self, images: Tensor) -> Tensor:
        patches = images.unflatten(3, (-1, self.patch)).unflatten(2, (-1, self.patch))
        x = self.embed(patches.permute(0, 2, 4, 3, 5, 1).flatten(3).flatten(1, 2))
        return self.head(self.encoder(x + self.positions).mean(1))


# No size here is a published checkpoint's.
class SetClassifier(Model):
    """Attention over a set of feature vectors, as for particles, table columns or an agent's history."""

    def __init__(self, features: int, width: int, heads: int, layers: int, items: int, classes: int) -> None:
        super().__init__()

        def block() -> Block:
            feed_forward = mlp(width, (2 + 2 * (layers % 2)) * width, width, activation=nn.GELU)
            return Block(
                CausalSelfAttention(width, heads, bool(items % 4)), feed_forward, nn.LayerNorm, width
            )

        self.embedding, self.head = nn.Linear(features, width), nn.Linear(width, classes)
        self.blocks = nn.Sequential(*repeated(layers, block))
        self.example = lambda batch: (batch.floats(items, features),)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.blocks(self.embedding(x)).mean(1))


DESIGNS = (
    Design(
        "nanoGPT-style",
        "LLM",
        "Transformer",
        GPT,
        [
            (65, 384, 6, 6, 256, True),
            (50_304, 512, 8, 8, 1024, True),
            (32_000, 640, 10, 10, 512, False),
            (16_384, 1152, 18, 20, 1024, False),
            (65_536, 1792, 14, 28, 2048, True),
            (40_000, 3584, 28, 30, 2048, True),
        ],
        {
            (65, 128, 4, 4, 64, True): (AUTOCAST, CPU_TRAINING, COMPILED),
            (8192, 256, 4, 4, 96, False): (INT8, CPU_TRAINING),
        },
        batches=(2, 4, 8, 12, 16),
    ),
    Design(
        "Llama-style",
        "LLM",
        "Transformer",
        Transformer,
        [
            (32_000, 288, 768, (6, 6), 6, 256, True),
            (32_000, 1024, 2816, (16, 4), 16, 1024, False),
            (48_000, 1792, 4864, (14, 2), 22, 2048, True),
            (64_000, 2816, 7680, (22, 22), 30, 512, False),
            (96_000, 4608, 12_288, (36, 4), 34, 4096, True),
            (80_000, 6656, 20_480, (52, 4), 56, 2048, True),
        ],
        {(2048, 256, 768, (8, 4), 4, 128, True): (AUTOCAST,), (4096, 192, 512, (6, 6), 3, 64, False): (CPU,)},
        batches=(1, 2, 4, 8),
    ),
    Design(
        "Translator",
        "LLM",
        "Transformer",
        Translator,
        [(37_000, 512, 8, 6, 2048), (33_708, 1024, 16, 6, 4096), (10_837, 512, 8, 3, 512)],
        {(5893, 256, 8, 3, 512): (CPU_TRAINING,)},
    ),
    Design(
        "WordModel",
        "LLM",
        "Transformer",
        WordModel,
        [(28_782, 512, 8, 6, 2048, 128), (267_735, 1024, 8, 16, 4096, 512)],
        {(33_278, 200, 2, 2, 200, 35): (CPU_TRAINING,)},
    ),
    Design(
        "SequenceClassifier",
        "Text encoder",
        "Transformer",
        SequenceClassifier,
        [(20_000, 256, 8, 4, 1024, 200), (95_811, 512, 8, 6, 2048, 128), (32_000, 896, 14, 16, 3584, 512)],
        {(10_000, 128, 4, 2, 512, 64): (CPU, AUTOCAST)},
    ),
    Design(
        "EncoderStack",
        None,
        "Transformer",
        EncoderStack,
        [
            (512, 8, 6, 2048, 10),
            (1024, 16, 12, 4096, 512),
            (2048, 16, 4, 8192, 1024),
            (768, 12, 1, 2048, 256),
        ],
        {(256, 4, 4, 1024, 100): (CPU, AUTOCAST), (64, 4, 2, 2048, 32): (CPU_TRAINING,)},
    ),
    Design(
        "SpeechTransformer",
        "Speech",
        "Transformer",
        SpeechTransformer,
        [
            (80, 256, 4, 12, 5000, 0),
            (83, 512, 8, 12, 4233, 0),
            (80, 512, 8, 6, 4233, 4),
            (40, 256, 4, 6, 32, 3),
        ],
    ),
    Design(
        "SmallViT",
        "Vision",
        "Transformer",
        SmallViT,
        [(32, 4, 256, 8, 6), (64, 8, 512, 8, 6), (256, 32, 1024, 16, 6)],
        {(32, 8, 128, 4, 4): (CPU_TRAINING,)},
        family="ViT",
    ),
    Design(
        "SetClassifier",
        None,
        "Transformer",
        SetClassifier,
        [(4, 64, 4, 3, 30, 2), (23, 192, 8, 6, 100, 5), (48, 512, 8, 11, 64, 12), (300, 256, 4, 2, 18, 100)],
        {(11, 96, 3, 4, 50, 3): (CPU_TRAINING,)},
    ),
)
