"""The recordings are those of `training/exported/`, whose configs give the expected sizes."""

import gzip
import json

import pytest

import modelid
from benchmarks.other_profilers import onnx_node, write_onnxruntime
from modelid.errors import ModelIdError
from modelid.readers import read
from modelid.trace import OpRow
from tests.readers.profilers.samples import RECORDED, calls_of, in_order, weight_dtypes
from tests.readers.samples import read_bytes

X = [2, 10, 64]
SCALAR = []


def nbits(*stored, name=""):
    return onnx_node("MatMulNBits", [X, *stored], [[2, 10, 96]], name=name)


@pytest.fixture
def read_nodes(tmp_path):
    def read_them(*nodes):
        write_onnxruntime(path := tmp_path / "profile.json", nodes)
        return read(path)

    return read_them


def per_run(trace, kind):
    return {
        shape: calls / trace.annotations["ProfilerStep"] for shape, calls in calls_of(trace, kind).items()
    }


def test_fused_attention_and_embeddings_show_their_packed_weights():
    trace = read(RECORDED / "encoder-int8.json.gz")
    assert per_run(trace, "linear") == {(384, 128): 3, (128, 128): 3, (512, 128): 3, (128, 512): 3}
    assert per_run(trace, "embedding") == {(8000, 128): 1, (512, 128): 1, (2, 128): 1}
    assert weight_dtypes(trace) == {"signed char"}
    assert trace.header.profiler == "onnxruntime"


def test_a_cache_gives_the_heads_of_grouped_query_attention():
    trace = read(RECORDED / "decoder-int4.json.gz")
    [attention] = [row for row in trace.rows if row.name == "onnx::attention"]
    assert attention.dims == ((1, 8, 16, 32), (1, 2, 16, 32))
    assert per_run(trace, "linear_int4") == {
        (384, 256): 4,
        (256, 256): 4,
        (768, 256): 8,
        (256, 768): 4,
        (6000, 256): 1,
    }


def test_experts_are_read_from_their_stacks():
    assert per_run(read(RECORDED / "experts.json.gz"), "experts") == {(8, 768, 256): 3, (8, 256, 384): 3}


def test_a_recurrent_layer_gets_its_weights_from_its_state():
    trace = read(RECORDED / "gru-fp16.json.gz")
    assert ((384, 128), (384, 128)) * 2 in calls_of(trace, "recurrent")


@pytest.mark.parametrize(
    ("name", "architecture", "precision", "layers"),
    [
        ("encoder-int8", "Transformer", "INT8", 3),
        ("decoder-int4", "Transformer", "INT4", 4),
        ("decoder-unoptimised", "Transformer", "FP32", 7),
        ("resnet", "CNN", "FP32", None),
        ("squeezenet-int8", "CNN", "INT8", None),
        ("gru-fp16", "RNN", "FP16", None),
    ],
)
def test_recordings_are_identified(name, architecture, precision, layers):
    result = modelid.predict(RECORDED / f"{name}.json.gz")
    assert (result.architecture.value, result.precision.value) == (architecture, precision)
    assert not layers or result.geometry.layers == layers


@pytest.mark.parametrize(
    ("node", "name", "weight"),
    [
        (onnx_node("MatMul", [X], [[2, 10, 96]]), "linear", ("float", (96, 64))),
        (onnx_node("MatMul", [X, [64, 96]], [[2, 10, 96]], 24576), "linear", ("float", (96, 64))),
        (onnx_node("Gemm", [[20, 64], [96]], [[20, 96]], 384), "linear", ("float", (96, 64))),
        (onnx_node("Gemm", [[20, 64], [1, 96]], [[20, 96]]), "linear", ("float", (96, 64))),
        (onnx_node("Gemm", [[20, 64], [96, 64], [96]], [[20, 96]], 24960), "linear", ("float", (96, 64))),
        (onnx_node("MatMul", [[20, 64], [64, 96]], [[20, 96]]), "product", ("float", (64, 96))),
        (onnx_node("FusedMatMul", [[4, 16, 9], [4, 16, 7]], [[4, 9, 7]]), "product", ("float", (4, 16, 7))),
        (onnx_node("DynamicQuantizeMatMul", [X, SCALAR], [[2, 10, 96]]), "linear", ("signed char", (96, 64))),
        (nbits([96, 2]), "linear_packed", ("packed", (96, 64))),
        (nbits([96, 2], name="a_Q4"), "linear_int4", ("int4", (96, 64))),
        (nbits([96, 2], name="a_Q2"), "linear_packed", ("packed", (96, 64))),
        (nbits({"uint8": [96, 2, 16]}, [96, 2]), "linear_int4", ("int4", (96, 64))),
        (nbits({"uint8": [96, 2, 8]}, [96, 2]), "linear_packed", ("packed", (96, 64))),
        (nbits([96, 4], {"uint8": [96, 2]}), "linear_int4", ("int4", (96, 64))),
        (nbits([96, 4], {"uint8": [96, 4]}), "linear", ("signed char", (96, 64))),
        (
            onnx_node("CausalConvWithState", [[2, 64, 10], [64, 1, 4]], [[2, 64, 10]]),
            "conv",
            ("float", (64, 1, 4)),
        ),
        (onnx_node("LinearAttention", [X, X, X], [X, [2, 4, 16, 16]]), "linear_attention", ("float", (*X,))),
        (
            onnx_node("GatedDeltaNet", [[20, 4, 16]], [[20, 4, 16]]),
            "gated_delta_rule",
            ("float", (20, 4, 16)),
        ),
        (onnx_node("GatedRMSNorm", [X, [16], X], [X]), "rms_norm", ("float", (*X,))),
        (onnx_node("SwiGLU", [X, X], [X]), "silu", ("float", (*X,))),
        (onnx_node("MRotaryEmbedding", [X], [X]), "rope", ("float", (*X,))),
        (
            onnx_node("MatMulNBits", [X, [96, 2]], [[2, 10, 96]], name="a_Q8"),
            "linear",
            ("signed char", (96, 64)),
        ),
        (
            onnx_node("MatMulNBits", [X, {"uint8": [96, 2, 32]}], [[2, 10, 96]]),
            "linear",
            ("signed char", (96, 64)),
        ),
        (onnx_node("ConvTranspose", [[1, 32, 10], [16]], [[1, 16, 80]]), "conv", ("float", (32, 16, 16))),
        (
            onnx_node("QLinearConv", [{"uint8": [1, 9, 9, 3]}, [8]], [[1, 9, 9, 8]]),
            "conv_int8",
            ("signed char", (1, 3, 9, 9)),
        ),
        (
            onnx_node("Gather", [{"uint8": [90, 64]}, [2, 10]], [X], 5760),
            "embedding",
            ("signed char", (90, 64)),
        ),
        (onnx_node("Gather", [[90, 64], [2, 10]], [X]), "gather", ("float", (90, 64))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_one_node(read_nodes, node, name, weight):
    [row] = read_nodes(node).rows
    assert (row.name, row.types[-1], row.dims[-1]) == (f"onnx::{name}", *weight)


def test_a_width_that_nothing_shows_gives_no_precision():
    data = gzip.decompress((RECORDED / "decoder-int4.json.gz").read_bytes())
    result = modelid.predict(data.replace(b"_Q4", b""))
    assert (result.precision.value, result.geometry.weight_precision) == (modelid.UNKNOWN, None)
    assert result.geometry.params == modelid.predict(data).geometry.params


@pytest.mark.parametrize("op", ["PagedAttention", "SparsePagedAttention"])
def test_paged_attention_shows_its_heads_norms_and_rotation(read_nodes, op):
    cache, table = [9, 256, 2, 16], [4096, 8]
    inputs = [[20, 192], cache, cache, {"int32": [3]}, table, table, [16], [16]]
    rows = in_order(read_nodes(onnx_node(op, inputs, [[20, 128]])).op_order)
    assert [row.name[6:] for row in rows] == ["rms_norm", "rms_norm", "rope", "attention"]
    assert rows[-1].dims == ((1, 8, 20, 16), (1, 2, 20, 16))


def test_packed_experts_show_their_widths_and_no_format(read_nodes):
    up, down = {"uint8": [8, 96, 36]}, {"uint8": [8, 64, 54]}
    trace = read_nodes(onnx_node("MoEPacked", [X, [20, 8], up, up, down], [X]))
    assert calls_of(trace, "experts_packed") == {(8, 192, 64): 1, (8, 64, 96): 1}


def test_a_layer_of_an_unknown_op_is_reported(read_nodes):
    trace = read_nodes(onnx_node("Relu", [X], [X]), onnx_node("MatMulNBitsQkv", [X], [X, X, X]))
    assert trace.truncated
    assert trace.warnings == ("left out the layers of MatMulNBitsQkv, an unknown op",)


@pytest.mark.parametrize("size", [-1, "batch", None])
def test_a_symbolic_size_is_not_taken_for_one(read_nodes, size):
    trace = read_nodes(onnx_node("MatMul", [X], [X]), onnx_node("MatMul", [[2, 10, size]], [X]))
    assert trace.rows == (OpRow("onnx::linear", ("float", "float"), (), 2),)
    assert "symbolic" in trace.warnings[0]


def test_a_weight_that_is_dequantised_first_keeps_its_format(read_nodes):
    trace = read_nodes(
        onnx_node("DequantizeLinear", [{"int8": [64, 96]}, SCALAR], [[64, 96]], 6148),
        onnx_node("MatMul", [[20, 64], [64, 96]], [[20, 96]]),
    )
    assert weight_dtypes(trace) == {"signed char"}


def test_a_node_that_recurs_is_read_by_what_ran_before_each_call(read_nodes):
    layer = onnx_node("MatMul", [[2, 10, 64], [64, 96]], [[2, 10, 96]])
    widening = onnx_node("DequantizeLinear", [{"int8": [64, 96]}, SCALAR], [[64, 96]], 6148)
    norms = "ReduceMean Sub Pow ReduceMean Add Sqrt Div Mul Add Pow ReduceMean Add Sqrt"
    moves = [onnx_node("Reshape", [X], [X])] * 6
    trace = read_nodes(
        *moves, layer, widening, *moves, layer, *(onnx_node(op, [X], [X]) for op in norms.split())
    )
    assert weight_dtypes(trace) == {"float", "signed char"}
    assert {"onnx::layer_norm", "onnx::rms_norm"} <= {row.name for row in trace.rows}


@pytest.mark.parametrize(
    ("ops", "kind"),
    [
        ("ReduceMean Sub Pow ReduceMean Add Sqrt", "layer_norm"),
        ("Pow ReduceMean Add Sqrt", "rms_norm"),
        ("ReduceMax Sub Cast Exp", "softmax"),
    ],
)
def test_an_op_that_is_spelled_out_is_recognised(read_nodes, ops, kind):
    trace = read_nodes(*(onnx_node(op, [X], [X]) for op in ops.split()))
    assert in_order(trace.op_order)[-1].name == f"onnx::{kind}"


def test_a_release_without_shapes_still_gives_the_ops(read_nodes):
    trace = read_nodes(*(onnx_node(op, [], []) for op in ("Conv", "Relu", "Conv", "LSTM")))
    assert {(row.name, row.calls) for row in trace.rows} == {
        ("onnx::conv", 2),
        ("onnx::relu", 1),
        ("onnx::recurrent", 1),
    }


def test_a_compiled_part_is_reported(read_nodes):
    compiled = onnx_node("TRTKernel_graph_0", [X], [X])
    compiled["args"]["provider"] = "TensorrtExecutionProvider"
    assert read_nodes(compiled, onnx_node("Softmax", [X], [X])).truncated
    with pytest.raises(ModelIdError, match="ran the model as one node; profile it with the CPU"):
        read_nodes(compiled)


def test_a_node_with_damaged_shapes_is_reported(read_nodes):
    trace = read_nodes(onnx_node("Relu", [X], [X]), onnx_node("MatMul", [[[2], 64]], [X]))
    assert (len(trace.rows), trace.warnings) == (1, ("dropped 1 node with damaged shapes",))


def test_a_session_that_never_ran_is_refused(read_nodes):
    with pytest.raises(ModelIdError, match="no node ran; call `run`"):
        read_nodes()


def test_a_cut_or_resaved_profile_is_read():
    data = gzip.decompress((RECORDED / "resnet.json.gz").read_bytes())
    resaved = json.dumps(json.loads(data), indent=2, sort_keys=True).encode("utf-16")
    assert read_bytes(resaved) == read_bytes(data)
    cut = read_bytes(data[: len(data) // 2])
    assert cut.truncated
    assert calls_of(cut, "conv")[16, 3, 3, 3]
