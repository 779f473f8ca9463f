"""`python -m training.exported.fixtures`: copy a few small recordings from the cache to the tests."""

import gzip
import sys
from pathlib import Path
from typing import Any

from benchmarks.synthetic_xplane import xspace
from modelid.readers.profilers.xla.schema import parse
from modelid.readers.profilers.xla.xplane import planes
from modelid.readers.streams.stream import ByteStream
from modelid.support.files import write_atomically

_CHECKOUT = Path(__file__).parents[2]
RECORDED = _CHECKOUT / "tests" / "readers" / "profilers" / "recorded"
_FIXTURES = {
    "encoder-int8.json.gz": "onnxruntime/fused-encoder-a@dynamic-int8",
    "decoder-int4.json.gz": "onnxruntime/fused-decoder-a@block-int4",
    "experts.json.gz": "onnxruntime/fused-experts@default",
    "decoder-unoptimised.json.gz": "onnxruntime/unpublished-dense-01@unoptimised",
    "resnet.json.gz": "onnxruntime/CIFAR-ResNet-16x32x64-3-10@default",
    "squeezenet-int8.json.gz": "onnxruntime/squeezenet1_1%20%28torchvision%29@static-int8",
    "gru-fp16.json.gz": "onnxruntime/BiRNN-classifier-GRU-20000-128-128-4@fp16",
    "scanned-training.xplane.pb.gz": "jax/flax-decoder-b@training-BF16",
    "one-token.xplane.pb.gz": "jax/flax-decoder-c@forward-BF16",
    "gru.xplane.pb.gz": "jax/flax-gru-words@forward-FP32",
    "convnet.xplane.pb.gz": "jax/flax-digits@training-FP32",
    "eager.xplane.pb.gz": "jax/flax-pixels@eager-FP32",
    "solver.xplane.pb.gz": "jax/jax-power-iteration@FP32",
}


def without_machine(profile: bytes) -> bytes:
    """The host's name, source paths and stacks are in planes and fields that the reader does not declare."""
    kept = [parse("Plane", data) for _, data in planes(ByteStream([profile]))]
    for plane in kept:
        plane.DiscardUnknownFields()
        if plane.lines:
            _drop_compilation(plane)
        for stat in (stat for entry in plane.event_metadata for stat in entry.value.stats if stat.data):
            program = parse("Hlo", stat.data)
            program.DiscardUnknownFields()
            stat.data = program.SerializeToString()
    return xspace(*kept)


def _drop_compilation(plane: Any) -> None:
    """The compiler's passes are most of a short profile's events."""
    [op] = (entry.key for entry in plane.stat_metadata if entry.value.name == b"hlo_op")
    for line in plane.lines:
        if not any(stat.metadata_id == op for event in line.events for stat in event.stats):
            del line.events[20:]
    used = {event.metadata_id for line in plane.lines for event in line.events}
    for position in reversed(range(len(plane.event_metadata))):
        if plane.event_metadata[position].key not in used:
            del plane.event_metadata[position]


def main(cache: Path) -> None:
    for name, source in _FIXTURES.items():
        profile = gzip.decompress((cache / f"{source}.gz").read_bytes())
        profile = without_machine(profile) if ".xplane" in name else profile
        write_atomically(RECORDED / name, gzip.compress(profile, mtime=0))


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else _CHECKOUT / ".cache" / "exported")
