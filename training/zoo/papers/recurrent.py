"""Recurrent models of text and speech."""

from itertools import chain, pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from training.zoo.papers.design import AUTOCAST, CPU, CPU_TRAINING, INT8, Design, Model, mlp, repeated

Recurrent = type[nn.RNNBase]


class RNNModel(Model):
    """A word or character language model, Zaremba et al. 2014."""

    def __init__(self, kind: Recurrent, vocab: int, width: int, hidden: int, layers: int) -> None:
        super().__init__()
        self.embedding, self.dropout = nn.Embedding(vocab, width), nn.Dropout()
        self.rnn, self.decoder = kind(width, hidden, layers), nn.Linear(hidden, vocab)
        self.example = lambda batch: (batch.ids(vocab, 35).T,)

    def forward(self, tokens: Tensor) -> Tensor:
        states, _ = self.rnn(self.dropout(self.embedding(tokens)))
        return self.decoder(self.dropout(states)).flatten(0, 1).log_softmax(1)


class TextClassifier(Model):
    """A bidirectional encoder with max pooling, Conneau et al. 2017."""

    def __init__(self, kind: Recurrent, vocab: int, width: int, hidden: int, classes: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocab, width)
        self.rnn = kind(width, hidden, bidirectional=True, batch_first=True)
        self.head = nn.Linear(2 * hidden, classes)
        self.example = lambda batch: (batch.ids(vocab, 40),)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.head(self.rnn(self.embedding(tokens))[0].amax(1))


class AdditiveAttention(nn.Module):
    """Bahdanau et al. 2015."""

    def __init__(self, query: int, memory: int, width: int) -> None:
        super().__init__()
        self.query, self.key = nn.Linear(query, width, bias=False), nn.Linear(memory, width, bias=False)
        self.score = nn.Linear(width, 1, bias=False)

    def forward(self, query: Tensor, memory: Tensor) -> Tensor:
        scores = self.score(torch.tanh(self.query(query)[:, None] + self.key(memory)))
        return torch.bmm(scores.transpose(1, 2).softmax(-1), memory)[:, 0]


class Seq2Seq(Model):
    def __init__(self, kind: Recurrent, vocab: int, width: int, layers: int) -> None:
        super().__init__()
        self.source, self.target = nn.Embedding(vocab, width), nn.Embedding(vocab, width)
        self.encoder = kind(width, width, layers, batch_first=True)
        self.decoder = kind(2 * width, width, layers, batch_first=True)
        self.attention, self.head = AdditiveAttention(width, width, width), nn.Linear(width, vocab)
        self.example = lambda batch: (batch.ids(vocab, 24), batch.ids(vocab, 18))

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        memory, state = self.encoder(self.source(source))
        output, logits = memory[:, -1:], []
        for token in self.target(target).unbind(1):
            context = self.attention(output[:, 0], memory)
            output, state = self.decoder(torch.cat([token, context], 1)[:, None], state)
            logits.append(self.head(output))
        return torch.cat(logits, 1)


class CellLanguageModel(Model):
    """A character model stepped by a Python loop."""

    def __init__(self, cell: type[nn.RNNCellBase], vocab: int, hidden: int) -> None:
        super().__init__()
        self.embedding, self.cell = nn.Embedding(vocab, hidden // 2), cell(hidden // 2, hidden)
        self.head = nn.Linear(hidden, vocab)
        self.example = lambda batch: (batch.ids(vocab, 25),)

    def forward(self, tokens: Tensor) -> list[Tensor]:
        state, logits = None, []
        for token in tokens.unbind(1):
            state = self.cell(self.embedding(token), state)
            logits.append(self.head(state[0] if isinstance(state, tuple) else state))
        return logits


class DeepSpeech(Model):
    """Deep Speech 2, Amodei et al. 2016."""

    def __init__(self, kind: Recurrent, bins: int, hidden: int, layers: int) -> None:
        super().__init__()
        self.front = nn.Sequential(
            *(nn.Conv2d(1, 32, (41, 11), 2, (20, 5)), nn.BatchNorm2d(32), nn.Hardtanh(0, 20)),
            *(nn.Conv2d(32, 32, (21, 11), (2, 1), (10, 5)), nn.BatchNorm2d(32), nn.Hardtanh(0, 20)),
        )
        widths = (32 * -(-bins // 4), *[hidden] * (layers - 1))
        self.rnns = nn.ModuleList(kind(width, hidden, bidirectional=True) for width in widths)
        self.norms = repeated(layers, lambda: nn.BatchNorm1d(hidden))
        self.head = nn.Linear(hidden, 29, bias=False)
        self.example = lambda batch: (batch.floats(1, bins, 80),)

    def forward(self, spectrogram: Tensor) -> Tensor:
        x = self.front(spectrogram).flatten(1, 2).permute(2, 0, 1)
        for rnn, norm in zip(self.rnns, self.norms, strict=True):
            x = rnn(x)[0].unflatten(2, (2, -1)).sum(2)
            x = norm(x.flatten(0, 1)).view_as(x)
        return self.head(x).log_softmax(-1)


class SpeakerEncoder(Model):
    """Wan et al. 2018."""

    def __init__(self, kind: Recurrent, mels: int, hidden: int, layers: int) -> None:
        super().__init__()
        self.rnn, self.projection = kind(mels, hidden, layers, batch_first=True), nn.Linear(hidden, 256)
        self.example = lambda batch: (batch.floats(160, mels),)

    def forward(self, frames: Tensor) -> Tensor:
        return functional.normalize(self.projection(self.rnn(frames)[0][:, -1]).relu())


class Transducer(Model):
    """RNN-T, He et al. 2019."""

    def __init__(self, features: int, hidden: int, predictor: int, vocab: int) -> None:
        super().__init__()
        self.lower = nn.LSTM(features, hidden, 2, batch_first=True)
        self.upper = nn.LSTM(2 * hidden, hidden, 3, batch_first=True)
        self.embedding, self.predictor = (
            nn.Embedding(vocab, predictor),
            nn.LSTM(predictor, predictor, 2, batch_first=True),
        )
        self.from_audio, self.from_text = nn.Linear(hidden, 512), nn.Linear(predictor, 512)
        self.head = nn.Linear(512, vocab)
        self.example = lambda batch: (batch.floats(60, features), batch.ids(vocab, 14))

    def forward(self, frames: Tensor, tokens: Tensor) -> Tensor:
        stacked = self.lower(frames)[0].unflatten(1, (-1, 2)).flatten(2)
        audio = self.from_audio(self.upper(stacked)[0])
        text = self.from_text(self.predictor(self.embedding(tokens))[0])
        return self.head((audio[:, :, None] + text[:, None]).relu())


def _convolutions(*widths: int, activation: type[nn.Module]) -> nn.Sequential:
    layers = (
        (nn.Conv1d(*pair, 5, padding=2), nn.BatchNorm1d(pair[1]), activation()) for pair in pairwise(widths)
    )
    return nn.Sequential(*chain.from_iterable(layers))


class Tacotron(Model):
    """Tacotron 2, Shen et al. 2018, with plain additive attention."""

    def __init__(self, width: int, hidden: int, mels: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(148, width)
        self.convolutions = _convolutions(*[width] * 4, activation=nn.ReLU)
        self.encoder = nn.LSTM(width, width // 2, bidirectional=True, batch_first=True)
        self.prenet, self.attention = mlp(mels, 256, 256), AdditiveAttention(hidden, width, 128)
        self.attender, self.decoder = nn.LSTMCell(256 + width, hidden), nn.LSTMCell(hidden + width, hidden)
        self.frame = nn.Linear(hidden + width, mels)
        self.postnet = _convolutions(mels, *[width] * 4, mels, activation=nn.Tanh)
        self.example = lambda batch: (batch.ids(148, 37), batch.floats(30, mels))

    def forward(self, text: Tensor, spectrogram: Tensor) -> Tensor:
        memory, _ = self.encoder(self.convolutions(self.embedding(text).mT).mT)
        context, attending, decoding, frames = memory[:, 0], None, None, []
        for previous in self.prenet(spectrogram).unbind(1):
            attending = self.attender(torch.cat([previous, context], 1), attending)
            context = self.attention(attending[0], memory)
            decoding = self.decoder(torch.cat([attending[0], context], 1), decoding)
            frames.append(self.frame(torch.cat([decoding[0], context], 1)))
        coarse = torch.stack(frames, 2)
        return coarse + self.postnet(coarse)


# On the meta device a recurrent layer is one row, as cuDNN's is; the CPU shows its steps too.
class BareRNN(Model):
    """The layer alone, as people benchmark it."""

    def __init__(self, kind: Recurrent, inputs: int, width: int, layers: int, length: int) -> None:
        super().__init__()
        self.rnn = kind(inputs, width, layers, batch_first=True)
        self.example = lambda batch: (batch.floats(length, inputs),)

    def forward(self, x: Tensor) -> Tensor:
        return self.rnn(x)[0]


class Tagger(Model):
    """A label for each token, after Huang et al. 2015."""

    def __init__(self, kind: Recurrent, vocab: int, embedding: int, width: int, tags: int) -> None:
        super().__init__()
        self.embedding, self.tags = nn.Embedding(vocab, embedding), nn.Linear(2 * width, tags)
        self.rnn = kind(embedding, width, batch_first=True, bidirectional=True)
        self.example = lambda batch: (batch.ids(vocab, 40),)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.tags(self.rnn(self.embedding(tokens))[0]).flatten(0, 1)


DESIGNS = (
    Design(
        "RNN-LM",
        "LLM",
        "RNN",
        RNNModel,
        [
            (nn.LSTM, 10_000, 1500, 1500, 2),
            (nn.LSTM, 267_735, 400, 2500, 4),
            (nn.GRU, 50_257, 1024, 2048, 3),
            (nn.LSTM, 793_471, 1024, 4096, 2),
        ],
        {
            (nn.LSTM, 33_278, 200, 200, 2): (CPU_TRAINING, INT8),
            (nn.LSTM, 10_000, 650, 650, 2): (CPU,),
            (nn.GRU, 8000, 256, 512, 2): (CPU, INT8),
            (nn.GRU, 65, 64, 256, 1): (AUTOCAST,),
            (nn.RNN, 5000, 128, 256, 2): (CPU,),
            (nn.LSTM, 256, 128, 512, 3): (CPU,),
        },
    ),
    Design(
        "BiRNN-classifier",
        "Text encoder",
        "RNN",
        TextClassifier,
        [(nn.LSTM, 400_000, 300, 2048, 3), (nn.GRU, 30_522, 256, 512, 5)],
        {(nn.LSTM, 25_002, 100, 256, 2): (CPU_TRAINING, INT8), (nn.GRU, 20_000, 128, 128, 4): (CPU,)},
    ),
    Design(
        "Seq2Seq",
        "LLM",
        "RNN",
        Seq2Seq,
        [(nn.LSTM, 32_320, 1024, 4), (nn.GRU, 30_000, 1000, 1)],
        {(nn.GRU, 4345, 256, 1): (CPU_TRAINING,), (nn.LSTM, 7855, 512, 2): (CPU,)},
    ),
    Design(
        "Cell-LM",
        "LLM",
        "RNN",
        CellLanguageModel,
        real={
            (nn.LSTMCell, 10_000, 512): (CPU, INT8),
            (nn.GRUCell, 100, 256): (CPU_TRAINING,),
            (nn.LSTMCell, 83, 128): (CPU_TRAINING,),
            (nn.RNNCell, 59, 128): (CPU,),
        },
    ),
    Design(
        "DeepSpeech2",
        "Speech",
        "RNN",
        DeepSpeech,
        [(nn.LSTM, 161, 1024, 5), (nn.GRU, 161, 800, 5)],
        {(nn.GRU, 80, 256, 3): (CPU_TRAINING,), (nn.LSTM, 128, 512, 3): (CPU,)},
    ),
    Design(
        "SpeakerEncoder",
        "Speech",
        "RNN",
        SpeakerEncoder,
        [(nn.LSTM, 80, 768, 3), (nn.GRU, 64, 1024, 3)],
        {
            (nn.LSTM, 40, 256, 3): (CPU_TRAINING,),
            (nn.GRU, 80, 384, 2): (CPU,),
            (nn.LSTM, 40, 768, 3): (CPU, INT8),
        },
    ),
    Design(
        "RNN-T",
        "Speech",
        "RNN",
        Transducer,
        [(240, 1024, 320, 29), (320, 2048, 640, 4096)],
        {(80, 320, 256, 1024): (CPU,)},
    ),
    Design(
        "Tacotron", "Speech", "RNN", Tacotron, real={(512, 1024, 80): (CPU,), (128, 256, 80): (CPU_TRAINING,)}
    ),
    Design(
        "Bare-RNN",
        None,
        "RNN",
        BareRNN,
        real={
            (nn.LSTM, 10, 20, 2, 5): (CPU,),
            (nn.LSTM, 512, 512, 1, 100): (CPU_TRAINING,),
            (nn.LSTM, 1024, 1024, 4, 25): (CPU, INT8),
            (nn.GRU, 256, 512, 2, 32): (CPU,),
            (nn.RNN, 32, 64, 1, 16): (CPU,),
        },
    ),
    Design(
        "Tagger",
        "Text encoder",
        "RNN",
        Tagger,
        real={
            (nn.LSTM, 23_625, 100, 256, 9): (CPU_TRAINING, INT8),
            (nn.LSTM, 130_000, 300, 400, 45): (CPU,),
            (nn.GRU, 8866, 128, 128, 18): (CPU,),
        },
    ),
)
