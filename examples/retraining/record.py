"""Record the traces and labels in this folder again: python record.py (needs torch)."""

import csv
import gzip
import json
import tempfile
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.profiler import profile

HERE = Path(__file__).parent
BATCH_SIZES = {"labels.csv": (1, 2, 4, 8, 16), "new_labels.csv": (3, 24)}


class Block(nn.Module):
    def __init__(self, width: int, heads: int, ffn: int) -> None:
        super().__init__()
        self.heads = heads
        self.before_attention, self.before_ffn = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.ffn = nn.Sequential(nn.Linear(width, ffn), nn.GELU(), nn.Linear(ffn, width))

    def forward(self, x: Tensor) -> Tensor:
        qkv = self.qkv(self.before_attention(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(*qkv, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.ffn(self.before_ffn(x))


class SpectralLayer(nn.Module):
    """A layer of a Fourier neural operator."""

    def __init__(self, width: int, modes: int) -> None:
        super().__init__()
        self.modes = modes
        self.weight = nn.Parameter(torch.randn(width, width, modes, dtype=torch.cfloat) / width)
        self.bypass = nn.Conv1d(width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        low = torch.einsum("bim,iom->bom", torch.fft.rfft(x)[..., : self.modes], self.weight)
        return nn.functional.gelu(torch.fft.irfft(low, x.shape[-1]) + self.bypass(x))


def kestrel(batch: int) -> tuple[nn.Module, Tensor]:
    """A decoder that completes log lines."""
    blocks = [Block(432, 6, 1296) for _ in range(3)]
    model = nn.Sequential(nn.Embedding(9100, 432), *blocks, nn.LayerNorm(432), nn.Linear(432, 9100))
    return model.bfloat16(), torch.randint(9100, (batch, 40))


def otter(batch: int) -> tuple[nn.Module, Tensor]:
    """A convolutional network that sorts photographs of defects."""
    layers: list[nn.Module] = []
    for before, after in ((3, 28), (28, 56), (56, 104), (104, 184)):
        layers += [nn.Conv2d(before, after, 3, stride=2, bias=False), nn.BatchNorm2d(after), nn.ReLU()]
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(184, 13))
    return model, torch.randn(batch, 3, 96, 96)


def forecaster(batch: int) -> tuple[nn.Module, Tensor]:
    """A neural operator that forecasts seven sensors."""
    layers = [SpectralLayer(44, 18) for _ in range(3)]
    return nn.Sequential(nn.Conv1d(7, 44, 1), *layers, nn.Conv1d(44, 7, 1)), torch.randn(batch, 7, 120)


LABELS = {
    kestrel: ("Kestrel", "Transformer", "BF16"),
    otter: ("Otter", "CNN", "FP32"),
    forecaster: ("Time series", "Neural operator", "FP32"),
}


def record(model: nn.Module, batch: Tensor, path: Path) -> None:
    with torch.no_grad(), profile(record_shapes=True) as profiler:
        model.eval()(batch)
    with tempfile.TemporaryDirectory() as scratch:
        profiler.export_chrome_trace(f"{scratch}/trace.json")
        trace = json.loads(Path(scratch, "trace.json").read_text())
    # These two name the machine that recorded the trace.
    trace = {key: value for key, value in trace.items() if key not in ("host_name", "traceName")}
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(gzip.compress(json.dumps(trace).encode(), mtime=0))


def main() -> None:
    for labels, sizes in BATCH_SIZES.items():
        rows = [("path", "model", "architecture", "scale", "precision")]
        for build, (name, architecture, precision) in LABELS.items():
            for size in sizes:
                model, batch = build(size)
                path = f"traces/{build.__name__}-{size}.json.gz"
                record(model, batch, HERE / path)
                params = sum(parameter.numel() for parameter in model.parameters())
                rows.append((path, name, architecture, str(params), precision))
        with (HERE / labels).open("w", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(rows)


if __name__ == "__main__":
    main()
