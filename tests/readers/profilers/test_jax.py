"""The recordings are those of `training/exported/`, whose configs give the expected sizes."""

import gzip
import json

import pytest

import modelid
from benchmarks.synthetic_xplane import BF16, F32, S8, S32, Program, event_plane, metadata_plane, xspace
from modelid.errors import ModelIdError
from modelid.readers import find_traces, read
from modelid.readers.profilers.xla import wire
from tests.readers.profilers.samples import RECORDED, calls_of, in_order, weight_dtypes
from tests.readers.samples import everything, read_bytes, totals


def recorded(name):
    return read(RECORDED / f"{name}.xplane.pb.gz")


def run_once(program, plane="/device:GPU:0"):
    return read_bytes(xspace(metadata_plane(program), event_plane(plane, [program.computation.root_id])))


def test_scanned_layers_are_counted_once_each_and_the_backward_pass_not_at_all():
    trace = recorded("scanned-training")
    expected = {(384, 384): 20, (128, 384): 20, (1024, 384): 20, (384, 1024): 10, (16384, 384): 1}
    assert calls_of(trace, "linear") == expected
    [attention] = [row for row in trace.rows if row.name == "hlo::attention"]
    assert (attention.dims, attention.calls) == (((2, 6, 20, 64), (2, 2, 20, 64)), 10)
    assert calls_of(trace, "backward")
    assert sum(row.name == "hlo::attention" for row in in_order(trace.op_order)) == 10
    assert trace.header.profiler == "jax"


def test_a_cpu_shows_the_precision_of_the_model_and_not_that_of_its_kernels():
    assert (
        weight_dtypes(recorded("scanned-training"))
        == weight_dtypes(recorded("one-token"))
        == {"c10::BFloat16"}
    )


def test_a_step_of_one_token_shows_its_weights_in_each_run():
    trace = recorded("one-token")
    assert calls_of(trace, "linear")[1280, 320] == 2 * 3 * 2
    assert calls_of(trace, "embedding") == {(24000, 320): 2}


def test_a_loop_over_time_is_one_recurrent_layer():
    trace = recorded("gru")
    [(weights, calls)] = calls_of(trace, "recurrent").items()
    assert (sorted(weights), calls) == ([(768, 128), (768, 256)], 2)
    assert calls_of(trace, "linear") == {(6000, 256): 2}


@pytest.mark.parametrize(
    ("name", "steps"), [("gru", 2), ("scanned-training", 1), ("eager", None), ("solver", None)]
)
def test_runs_are_steps_where_one_program_is_one_pass(name, steps):
    assert recorded(name).annotations.get("ProfilerStep") == steps


def test_convolutions_have_their_channels_first():
    assert calls_of(recorded("convnet"), "conv") == {(16, 1, 3, 3): 1, (48, 16, 3, 3): 1}


def test_without_jit_the_programs_are_in_the_order_in_which_they_ran():
    products = [row.dims[1] for row in in_order(recorded("eager").op_order) if row.name == "hlo::product"]
    assert products == [(784, 512), (512, 256), (256, 10)] * 2


@pytest.mark.parametrize(
    ("name", "architecture", "precision"),
    [
        ("scanned-training", "Transformer", "BF16"),
        ("gru", "RNN", "FP32"),
        ("convnet", "CNN", "FP32"),
        ("solver", modelid.UNKNOWN, "FP32"),
    ],
)
def test_recordings_are_identified(name, architecture, precision):
    result = modelid.predict(RECORDED / f"{name}.xplane.pb.gz")
    assert (result.architecture.value, result.precision.value) == (architecture, precision)
    assert name != "scanned-training" or result.geometry.layers == 10


CUBLAS = json.dumps({"dot_dimension_numbers": {"lhs_contracting_dimensions": ["0"]}}).encode()


@pytest.mark.parametrize(
    ("opcode", "fields"),
    [
        ("custom-call", {"custom_call_target": b"__cublas$gemm", "backend_config": CUBLAS}),
        ("custom-call", {"custom_call_target": b"__onednn$matmul"}),
        ("convolution", {"name": "jit(f)/dot_general"}),
    ],
    ids=["gpu", "onednn", "tpu"],
)
def test_each_backend_spells_a_matmul_in_its_own_way(opcode, fields):
    program = Program()
    x = program.dense(program.add("parameter", (8, 32)), 8, 32, 64)
    weight = program.add("transpose", (64, 96), program.add("parameter", (96, 64)))
    program.add(opcode, (96, 8), weight, x, **fields)
    assert calls_of(run_once(program), "linear") == {(64, 32): 1, (96, 64): 1}


def test_a_multiplication_and_a_sum_are_a_matmul():
    program = Program()
    x = program.add("broadcast", (64, 96), program.dense(program.add("parameter", (1, 32)), 1, 32, 64))
    product = program.add("multiply", (64, 96), x, program.add("parameter", (64, 96)))
    program.add("reduce", (96,), product, program.add("constant", ()))
    assert calls_of(run_once(program), "linear") == {(64, 32): 1, (96, 64): 1}


def test_a_dequantised_weight_keeps_its_format():
    program = Program()
    x = program.add("tanh", (8, 32), program.add("parameter", (8, 32)))
    weight = program.add(
        "convert", (32, 64), program.add("parameter", (32, 64), dtype=S8, name="kernel"), dtype=F32
    )
    scaled = program.add("multiply", (32, 64), weight, program.add("parameter", (64,), dtype=BF16))
    program.add("dot", (8, 64), scaled, x, dot={"left_inner": [0]})
    assert weight_dtypes(run_once(program)) == {"signed char"}


def test_a_library_kernel_gives_the_heads_of_attention():
    program = Program()
    q = program.add("bitcast", (2, 4, 16, 8), program.dense(program.add("parameter", (8, 32)), 8, 32, 128))
    program.add("custom-call", (2, 4, 16, 8), q, q, q, custom_call_target=b"__cudnn$fmhaSoftmax")
    assert calls_of(run_once(program), "attention") == {(2, 16, 4, 8): 1}


def test_a_loop_of_no_fixed_length_is_counted_by_its_events_on_one_device():
    program = Program()
    state = program.add("parameter", ())
    x, weight = (
        program.add("get-tuple-element", shape, state, tuple_index=n)
        for n, shape in enumerate([(8, 32), (32, 32)])
    )
    dot = program.add("dot", (8, 32), x, weight, dot={"left_inner": [1]})
    program.add("tuple", (), dot, weight)
    program.begin()
    start = program.add("tuple", (), program.add("parameter", (8, 32)), program.add("parameter", (32, 32)))
    loop = program.add("while", (), start, called_computation_ids=[1])
    events = [loop, *[dot] * 7] * 2
    planes = [event_plane(name, events) for name in ("/device:GPU:0", "/device:GPU:1", "/host:CPU")]
    assert calls_of(read_bytes(xspace(*planes, metadata_plane(program))), "linear") == {(32, 32): 14}


def test_a_tpu_lists_whole_runs():
    program = Program()
    program.dense(program.add("parameter", (8, 32)), 8, 32, 64)
    plane = event_plane("/device:TPU:0", [])
    plane.event_metadata.add(key=1, value={"name": b"jit_step(5)"})
    plane.lines.add(name=b"XLA Modules", events=[{"metadata_id": 1, "offset_ps": n} for n in range(3)])
    assert calls_of(read_bytes(xspace(plane, metadata_plane(program))), "linear") == {(64, 32): 3}


def test_a_tpu_names_its_ops_by_their_text_and_signs_their_programs():
    program = Program()
    dot = program.dense(program.add("parameter", (8, 32)), 8, 32, 64)
    programs, plane = metadata_plane(program), event_plane("/device:TPU:0", [])
    programs.event_metadata[0].value.name = b"jit_step(%d)" % (2**64 - 5)
    op = {"name": b"%%op.%d = bf16[8,64] dot()" % dot, "stats": [{"metadata_id": 1, "signed": -5}]}
    plane.event_metadata.add(key=1, value=op)
    plane.lines.add(name=b"XLA Ops", events=[{"metadata_id": 1, "offset_ps": n} for n in range(2)])
    assert calls_of(read_bytes(xspace(plane, programs)), "linear") == {(64, 32): 2}


def test_a_program_of_integers_is_read_as_a_workload():
    program = Program()
    program.add("negate", (8,), program.add("parameter", (8,), dtype=S32), dtype=S32)
    assert [row.name for row in run_once(program).rows] == ["hlo::arithmetic"]


def test_without_hlo_a_gpu_still_shows_its_kernels():
    plane = event_plane("/device:GPU:0", [])
    plane.stat_metadata.add(key=3, value={"name": b"kernel_details"})
    plane.event_metadata.add(key=1, value={"name": b"gemm"})
    details = {"metadata_id": 3, "text": b"regs:9 grid:20,2,1 block:128,1,1"}
    plane.lines[0].events.add(metadata_id=1, duration_ps=3 * 10**6, stats=[details])
    assert totals(read_bytes(xspace(plane)).launches) == {("gemm", (20, 2, 1), (128, 1, 1), 0): (1, 3.0)}


def test_each_failure_names_its_cause():
    data = gzip.decompress((RECORDED / "gru.xplane.pb.gz").read_bytes())
    endless = Program()
    endless.add("call", (), called_computation_ids=[1])
    for profile, message in [
        (data[:-100], "cut short; copy it again"),
        (data[:40] + b"\xff" * 100 + data[140:], "damaged; copy it again"),
        (xspace(metadata_plane(Program())), "no program ran; call `block_until_ready"),
        (xspace(event_plane("/host:CPU", [])), "without HLO"),
        (xspace(metadata_plane(endless), event_plane("/host:CPU", [1])), "nesting of an HLO program exceeds"),
    ]:
        with pytest.raises(ModelIdError, match=message):
            read_bytes(profile)


def test_a_folder_or_a_viewers_trace_leads_to_the_xplane(tmp_path):
    run = tmp_path / "plugins" / "profile" / "2026_01_02"
    run.mkdir(parents=True)
    (xplane := run / "host.xplane.pb").write_bytes(
        gzip.decompress((RECORDED / "gru.xplane.pb.gz").read_bytes())
    )
    events = {"traceEvents": [{"ph": "M", "name": "process_name", "args": {"name": "/host:CPU"}}]}
    (viewed := run / "host.trace.json.gz").write_bytes(gzip.compress(json.dumps(events).encode()))
    assert read(tmp_path) == read(run) == read(viewed) == recorded("gru")
    assert find_traces(tmp_path) == [xplane]
    xplane.unlink()
    with pytest.raises(ModelIdError, match=r"supply the \.xplane\.pb"):
        read(viewed)


def test_the_size_of_the_batches_of_events_does_not_matter(monkeypatch):
    whole = read(RECORDED / "gru.xplane.pb.gz")
    monkeypatch.setattr(wire, "_BATCH_BYTES", 100)
    assert everything(read(RECORDED / "gru.xplane.pb.gz")) == everything(whole)


@pytest.mark.parametrize(
    ("name", "ranks"), [("fully-sharded", 1), ("tensor-parallel", 4), ("tensor-parallel-blocks", 4)]
)
def test_one_device_of_four_gives_the_whole_model(predictor, name, ranks):
    sizes = predictor.identify(recorded(name)).geometry
    assert (sizes.vocab, sizes.ffn, sizes.heads, sizes.layers) == (8000, 896, 8, 3)
    tied = 3 * (4 * 256 + 2 * 896) * 256 + 8000 * 256
    assert (sizes.params_range, sizes.tensor_parallel) == ((tied, tied + 8000 * 256), ranks)


def test_the_parameters_splits_give_the_ranks_where_no_attention_does(predictor):
    sizes = predictor.identify(recorded("tensor-parallel-without-attention")).geometry
    assert (sizes.hidden, sizes.ffn, sizes.tensor_parallel) == (256, 896, 4)
