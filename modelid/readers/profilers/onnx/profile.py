"""ONNX Runtime's profile: a JSON array with an event for each call of a node.

The runtime leaves out packed weights and all attributes. So a linear or recurrent layer's widths follow from
its input and output, and a transposed convolution's kernel is assumed from its stride.
"""

import re
from collections import Counter
from dataclasses import replace
from functools import lru_cache
from typing import Annotated

import msgspec
from msgspec import Raw, Struct

from modelid.errors import ModelIdError
from modelid.readers.building.builder import TraceBuilder
from modelid.readers.profilers.graph_ops import STEP, GraphTensor, checked
from modelid.readers.profilers.onnx.fused import Node
from modelid.readers.profilers.onnx.nodes import ONNX, NodeReader, is_known, is_unread_layer
from modelid.readers.streams.json_events import EventReader, EventSyntax
from modelid.readers.streams.stream import CHUNK_BYTES, ByteStream
from modelid.support.text import counted
from modelid.trace import Header, OpRow, Trace

_NODE_SUFFIX = "_kernel_time"
_SAMPLE_BYTES = 1 << 20
_MOST_RUNS = 10_000
# These providers compile a part of the graph into one node.
_COMPILING = re.compile(r"Tensorrt|NvTensorRT|OpenVINO|CoreML|QNN|MIGraphX|Dnnl|Nnapi|VitisAI")
_DTYPES = {"float": "float32", "double": "float64", "int4x2": "int4", "uint4x2": "uint4"}
_DTYPES |= dict.fromkeys(("float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz"), "fp8")

_TENSORS = msgspec.json.Decoder(list[dict[str, list[Annotated[int, msgspec.Meta(ge=0)]]]])
# In a list of tensors, a symbolic size is -1, null or its name. Any size in its place gives the op's kind.
_SYMBOLIC_SIZE = re.compile(rb'(?<=[\[,])\s*+(?:-\d++|null|"[^"]*+")\s*+(?=[\],])')
_SHAPES = re.compile(rb'_type_shape"\s*+:\s*+(\[(?:[^][]|\[[^][]*+\])*+\])')
_NO_TENSORS = Raw(b"[]")


class _Args(Struct, gc=False):
    op_name: str = ""
    provider: str = ""
    parameter_size: str | int = 0
    # Raw defers parsing until the shapes are distinct.
    input_type_shape: Raw = _NO_TENSORS
    output_type_shape: Raw = _NO_TENSORS


class _Event(Struct, gc=False):
    cat: str = ""
    name: str = ""
    ts: float = 0
    dur: float = 0
    pid: int = 0
    tid: int = 0
    args: _Args | None = None


_SYNTAX = EventSyntax(
    decoder=msgspec.json.Decoder(list[_Event]),
    boundary=re.compile(rb'\}\s*+,\s*+\{\s*+"(?:cat|args)"\s*+:'),
    marker=re.compile(rb'"ph"\s*:'),
    not_an_op=re.compile(rb'"cat"\s*:\s*"(?!Node)'),
    salvage=lambda _: None,
)


def read_onnxruntime(stream: ByteStream) -> Trace:
    """Read a profile from ONNX Runtime's `end_profiling`."""
    stream.read(stream.peek(CHUNK_BYTES).index(b"[") + 1)
    reader, profile = EventReader(stream, _SYNTAX), _Profile(stream.peek(_SAMPLE_BYTES))
    for events in reader.batches():
        profile.add(events)
    builder = profile.builder
    if builder.is_empty and profile.node_calls:
        # A graph that only moves data is a workload too.
        builder.add_op(ONNX.op("arithmetic").name, (), (), profile.node_calls)
    if builder.is_empty:
        raise ModelIdError(reader.why_empty() or profile.why_empty())
    reader.report(builder)
    if profile.unreadable:
        builder.warn(f"dropped {counted(profile.unreadable, 'node')} with damaged shapes", truncated=True)
    if profile.is_symbolic:
        builder.warn("some sizes are symbolic, so the ops were read without their shapes")
    if profile.unread_layer:
        builder.warn(f"left out the layers of {profile.unread_layer}, an unknown op", truncated=True)
    if profile.compiler:
        builder.warn(
            f"{profile.compiler} ran a part of the model as one node, which hides its ops", truncated=True
        )
    return replace(builder.build(), header=Header("onnxruntime"), step_ms=tuple(profile.run_ms))


def _is_widened(sample: bytes) -> bool:
    """Whether the profile is of an FP16 model on a CPU.

    A CPU runs the layers of an FP16 model in FP32, and keeps FP16 only for what lies between them.
    """
    providers = set(re.findall(rb'"(\w+)ExecutionProvider"', sample))
    return providers == {b"CPU"} and b'"float16"' in sample


class _Profile:
    """Collects the nodes' ops. `sample` is the start of the file."""

    def __init__(self, sample: bytes) -> None:
        self._is_widened = _is_widened(sample)
        # Ops with shapes beside ops without would pass for a smaller model, so all or none have them.
        self.is_symbolic = any(map(_SYMBOLIC_SIZE.search, set(_SHAPES.findall(sample))))
        self.builder = TraceBuilder()
        self.run_ms: list[float] = []
        self.compiler = self.unread_layer = ""
        self._nodes = NodeReader()
        self.node_calls = self.unreadable = 0

    def add(self, events: list[_Event]) -> None:
        """Add a batch of events. The ops of one node share its time equally."""
        rows: list[OpRow] = []
        starts, durations, lanes = [], [], []
        for event in events:
            own = self._read(event)
            for position, row in enumerate(own):
                share = max(event.dur, 0.5) / len(own)
                rows.append(row)
                starts.append(event.ts + position * share)
                durations.append(share)
                lanes.append((event.pid, event.tid))
        order, numbers = self.builder.op_order, {}
        for row, calls in Counter(rows).items():
            added = self.builder.add_op(row.name, row.types, () if self.is_symbolic else row.dims, calls)
            numbers[row] = order.number(added or row)
        order.extend([numbers[row] for row in rows], starts, durations, lanes)

    def _read(self, event: _Event) -> list[OpRow]:
        """The ops of a node's event. Any other event is noted, and has none."""
        if event.cat == "Kernel":
            self.builder.add_kernel(event.name, 1, [event.dur])
        elif event.name == "model_run":
            self.builder.add_annotation(STEP, 1)
            self.run_ms += [event.dur / 1000] if len(self.run_ms) < _MOST_RUNS else []
        elif (args := event.args) and event.cat == "Node" and event.name.endswith(_NODE_SUFFIX):
            if (compiler := _COMPILING.match(args.provider)) and not is_known(args.op_name):
                self.compiler = compiler[0]
                return []
            self.node_calls += 1
            if not self.unread_layer and is_unread_layer(args.op_name):
                self.unread_layer = args.op_name[:60]
            if node := self._node(event.name, args):
                return self._nodes.rows(node)
        return []

    def _node(self, name: str, args: _Args) -> Node | None:
        try:
            inputs = _tensors(bytes(args.input_type_shape), self._is_widened, self.is_symbolic)
            outputs = _tensors(bytes(args.output_type_shape), self._is_widened, self.is_symbolic)
        except (msgspec.DecodeError, UnicodeError):
            self.unreadable += 1
            return None
        size = str(args.parameter_size)
        return Node(args.op_name, name, inputs, outputs, int(size[:19]) if size.isdecimal() else 0)

    def why_empty(self) -> str:
        if self.compiler:
            return f"{self.compiler} ran the model as one node; profile it with the CPU or the CUDA provider"
        return "an ONNX Runtime profile in which no node ran; call `run` before `end_profiling`"


@lru_cache(maxsize=1024)
def _tensors(recorded: bytes, is_widened: bool, is_symbolic: bool) -> tuple[GraphTensor, ...]:
    recorded = _SYMBOLIC_SIZE.sub(b"1", recorded) if is_symbolic else recorded
    dtypes = _DTYPES | {"float": "float16"} if is_widened else _DTYPES
    return tuple(
        checked(dtypes.get(dtype := name[:20].lower(), dtype), sizes)
        for each in _TENSORS.decode(recorded)
        for name, sizes in each.items()
    )
