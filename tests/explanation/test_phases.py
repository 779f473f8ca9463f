"""Phases, their workloads and their times, and how near the GPU's limits they are."""

import json
import random

import pytest

import modelid
from benchmarks.served_trace import Batch
from modelid.research import research_model
from modelid.run.serving import step_of_range
from tests.explanation.traces import (
    kernels_of,
    kernels_only,
    served,
    slowed,
    with_events,
    without_ranges,
    without_shapes,
)

PREFILL, DECODE = Batch(prompts=4), Batch(running=4, length=600)
SESSION = served(PREFILL, DECODE, Batch(), DECODE, DECODE)
# Of Llama-3.1-8B: the blocks' matrices and the head.
BODY, HEAD = 32 * (4096 * 6144 + 4096 * 4096 + 3 * 4096 * 14336), 128256 * 4096


def phases(trace, **options):
    return {phase.phase: phase for phase in modelid.explain(trace, **options).phases}


def busy_ms(batch):
    return sum(kernel["dur"] for kernel in kernels_of(served(batch))) / 1000


@pytest.mark.parametrize(
    ("name", "stated"),
    [
        ("execute_context_1(888)_generation_0(0)", ("prefill", 1, 888, None)),
        ("execute_context_2(100)_generation_3(3)", ("mixed", 5, 103, None)),
        ("execute_2_context_0(sq0sk0sqsq0sqsk0)_generation_2(sq2sk900sqsq2sqsk900)", ("decode", 2, 2, 450)),
        ("execute_new_0_cached_4", ("decode", 4, 4, None)),
        ("execute_new_3_cached_1", ("mixed", 4, None, None)),
        ("step[EXTEND bs=15 toks=15360]", ("prefill", 15, 15360, None)),
        ("step[DECODE bs=8 g_sq=8 g_sqsq=8 g_sqsk=800 g_sk=800]", ("decode", 8, 8, 100)),
        ("step[TARGET_VERIFY bs=8]", ("decode", 8, None, None)),
    ],
)
def test_a_runtime_s_range_states_the_workload(name, stated):
    step = step_of_range(name)
    assert (step.phase, step.requests, step.tokens, step.context) == stated


def test_other_ranges_state_no_requests():
    assert [step_of_range(name) for name in ("step[DRAFT_EXTEND bs=2]", "execute_diffusion_1")] == [
        None,
        None,
    ]
    assert step_of_range("step[IDLE bs=1]").groups == step_of_range("execute_new_0_cached_0").groups == ()


@pytest.mark.parametrize("form", [dict, without_ranges, without_shapes, kernels_only])
def test_passes_are_grouped_by_phase_in_every_form(form):
    found = phases(form(SESSION))
    assert {name: (p.passes, p.tokens) for name, p in found.items()} == {
        "prefill": (1, 2048),
        "decode": (3, 4),
    }
    assert found["decode"].requests == 4
    assert found["prefill"].requests == (None if form is kernels_only else 4)
    assert found["decode"].context == (600 if form in (dict, without_shapes) else None)
    assert found["prefill"].busy_ms == pytest.approx(busy_ms(PREFILL), rel=0.001)
    assert found["decode"].tokens_per_second == pytest.approx(4000 / busy_ms(DECODE), rel=0.001)
    assert (found["prefill"].bound, found["decode"].bound) == ("compute", "memory")


def test_a_cache_write_with_a_block_for_each_head_gives_no_tokens():
    def as_aiter(event):
        if "reshape_and_cache" not in event["name"]:
            return event
        args = event["args"] | {"grid": [32 * event["args"]["grid"][0], 1, 1]}
        return event | {"name": "_fused_qk_rope_reshape_and_cache_kernel", "args": args}

    found = phases(with_events(kernels_only(SESSION), as_aiter))
    assert {name: phase.tokens for name, phase in found.items()} == {"prefill": 2048, "decode": 4}


def test_the_rest_of_a_prompt_is_no_decoding():
    trace = served(Batch(prompts=1, running=3))
    trace["traceEvents"][0]["name"] = "execute_new_0_cached_4"
    assert [(p.phase, p.requests, p.tokens) for p in phases(trace).values()] == [("mixed", 4, 515)]


def test_utilization_counts_the_work_that_ran_over_the_busy_time():
    found = phases(SESSION)
    scores = 32 * 4 * (512 * 513 / 2) * 4 * 4096
    operations = 2 * BODY * 2048 + 2 * HEAD * 4 + scores
    assert found["prefill"].compute_utilization == pytest.approx(operations / 989e9 / busy_ms(PREFILL), 0.002)
    moved = 2 * (BODY + HEAD) + 32 * 4 * 600 * 2 * 1024 * 2
    assert found["decode"].bandwidth_utilization == pytest.approx(moved / 3350e6 / busy_ms(DECODE), 0.002)


def test_a_share_over_the_peak_is_never_given():
    found = modelid.explain(served(PREFILL), gpu="L4")
    assert (found.phases[0].compute_utilization, found.phases[0].bandwidth_utilization) == (None, None)
    assert "could not have run so fast" in found.warnings[0]


def test_a_gpu_that_the_trace_does_not_name_must_be_given():
    trace = served(PREFILL, device="")
    assert "--gpu" in modelid.explain(trace).warnings[0]
    assert phases(trace)["prefill"].compute_utilization is None
    assert phases(trace, gpu="h100") == phases(served(PREFILL))
    with pytest.raises(modelid.ModelIdError, match="not a known GPU"):
        modelid.explain(trace, gpu="H1000")


def test_a_slow_host_leaves_the_gpu_idle():
    decode = phases(served(DECODE, DECODE, host_us=200))["decode"]
    assert decode.bound == "host"
    assert decode.busy_ms == pytest.approx(busy_ms(DECODE), rel=0.001)
    assert decode.idle_ms > 8 * decode.busy_ms


def test_waiting_for_other_ranks_bounds_a_phase():
    trace = slowed(served(DECODE), 4)
    trace = with_events(trace, lambda e: {**e, "dur": e["dur"] / 4} if e["cat"] == "kernel" else e)
    waits = [
        {
            **k,
            "name": "ncclDevKernel_AllReduce_Sum_bf16_RING_LL",
            "ts": k["ts"] + k["dur"],
            "dur": 3 * k["dur"],
        }
        for k in kernels_of(trace)
    ]
    decode = phases({**trace, "traceEvents": trace["traceEvents"] + waits})["decode"]
    assert (decode.bound, decode.parts["communication"]) == ("communication", pytest.approx(0.75))


@pytest.mark.parametrize("form", [dict, kernels_only])
def test_a_kernel_from_long_before_and_a_cut_pass_count_for_nothing(form):
    trace = served(DECODE, DECODE, DECODE)
    kernels = kernels_of(trace)
    first, last = kernels[0], kernels[-200]["ts"]
    early = {**first, "name": "elementwise_kernel_with_index", "ts": first["ts"] - 5e5, "args": {}}
    trace = with_events(trace, lambda e: e.get("args", {}).get("correlation", 0) < len(kernels) - 200 and e)
    trace["traceEvents"] = [early, *(e for e in trace["traceEvents"] if e["ts"] < last)]
    decode = phases(form(trace))["decode"]
    assert decode.idle_ms < 0.1
    assert (decode.passes, decode.busy_ms) == (2, pytest.approx(busy_ms(DECODE), rel=0.001))


def test_the_order_of_the_events_in_the_file_changes_nothing():
    events = random.Random(0).sample(SESSION["traceEvents"], len(SESSION["traceEvents"]))
    assert modelid.explain({**SESSION, "traceEvents": events}) == modelid.explain(SESSION)


def test_predict_gives_a_served_batch_and_the_gpu_s_step():
    found = modelid.predict(SESSION)
    assert (found.geometry.batch, found.run.context, found.run.steps) == (4, 600, 4)
    assert found.run.step_ms == pytest.approx(busy_ms(DECODE), rel=0.01)
    assert modelid.explain(SESSION).identification == found


def test_a_capture_of_graphs_has_no_step_time():
    trace = with_events(served(DECODE), lambda e: e["cat"] in ("cpu_op", "user_annotation") and e)
    whole, *ops = trace["traceEvents"]
    trace["traceEvents"] = [{**whole, "name": "ProfilerStep#1"}, *ops]
    assert modelid.predict(trace).run.step_ms
    trace["traceEvents"].append({**whole, "name": "capture_4_FULL"})
    found = modelid.explain(trace)
    assert (found.identification.run.step_ms, found.parts, found.phases) == (None, None, ())


def test_research_takes_the_requests_and_the_context(tmp_path):
    (tmp_path / "served.json").write_text(json.dumps(SESSION))
    summary = research_model(str(tmp_path / "served.json"), offline=True).to_dict()
    assert (summary["batch"], summary["context"]) == (4, 600)


@pytest.mark.parametrize(("rows", "requests"), [(8, None), (3, 3)])
def test_the_rows_of_a_replayed_graph_are_its_requests_only_if_none_can_be_padding(rows, requests):
    trace = kernels_only(served(*[Batch(running=rows, length=600)] * 3))
    launch = {
        "ph": "X",
        "cat": "cuda_runtime",
        "name": "cudaGraphLaunch",
        "pid": 1,
        "tid": 1,
        "ts": 0,
        "dur": 1,
    }
    found = modelid.explain({**trace, "traceEvents": [*[launch] * 3, *trace["traceEvents"]]})
    [decode] = found.phases
    assert (decode.tokens, decode.requests, bool(decode.tokens_per_second)) == (
        rows,
        requests,
        bool(requests),
    )
    assert any("unused rows" in warning for warning in found.warnings) == (not requests)
