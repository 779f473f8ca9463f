"""The order of events, and the facts beside it, do not depend on how a file lists them."""

import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modelid.readers import read
from modelid.trace import Collective, Header, Launch, timeline_builder
from tests.readers.samples import (
    RECORDED,
    event,
    everything,
    in_sequence,
    names_in_order,
    op,
    read_bytes,
    totals,
    trace,
)

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)

events = st.builds(
    lambda kind, name, size, process, thread, start, length: event(
        kind, name, pid=process, tid=thread, ts=start, dur=length,
        args={"Input Dims": [[size]], "Concrete Inputs": [str(start % 2)], "grid": [size, 1, 1]},
    ),
    st.sampled_from(["cpu_op", "kernel"]), st.sampled_from(["a::a", "a::b"]), st.integers(1, 2),
    st.integers(0, 1), st.integers(0, 2), st.integers(0, 30), st.integers(0, 3),
)  # fmt: skip


@seeded
@given(
    st.lists(events, min_size=1, max_size=25), st.randoms(use_true_random=False), st.permutations([7, 80, 9])
)
def test_shuffling_the_events_and_renumbering_the_threads_changes_nothing(listed, random, numbers):
    changed = [{**each, "pid": numbers[each["pid"]], "tid": numbers[each["tid"]]} for each in listed]
    random.shuffle(changed)
    assert everything(read_bytes(trace(changed))) == everything(read_bytes(trace(listed)))


@seeded
@given(st.randoms(use_true_random=True))
def test_an_execution_trace_has_the_order_of_the_same_runs_trace(random):
    document = json.loads(gzip.decompress((RECORDED / "execution_trace.json.gz").read_bytes()))
    random.shuffle(document["nodes"])
    nodes, kineto = read(document).op_order, read(RECORDED / "kineto.json.gz").op_order
    assert names_in_order(nodes) == names_in_order(kineto)
    assert list(nodes.outermost()) == list(kineto.outermost())


def test_begin_and_end_events_are_paired_past_other_ranges():
    def mark(phase, time, category=None, name=""):
        return {"ph": phase, "ts": time, "pid": 1, "tid": 1, "cat": category, "name": name}

    marks = [
        mark("B", 0, "cpu_op", "outer"), mark("B", 1, "other", "f"), mark("B", 2, "cpu_op", "inner"),
        mark("E", 4), mark("E", 5), mark("E", 8), mark("B", 9, "cpu_op", "unfinished"),
    ]  # fmt: skip
    order = read_bytes(trace(marks[::-1])).op_order
    assert (names_in_order(order), list(order.end)) == (["outer", "inner", "unfinished"], [8, 4, 9])


def test_the_counts_stay_whole_where_the_order_is_cut_at_the_cap_or_has_no_times(monkeypatch):
    ops = [op("a")] * 5
    assert len(read_bytes(trace(in_sequence(ops))).op_order) == 5
    assert read_bytes(trace(ops)).op_order is None
    monkeypatch.setattr(timeline_builder, "MOST_EVENTS", 4)
    table = read_bytes(trace(in_sequence(ops)))
    assert (len(table.op_order), table.op_order.is_start, table.rows[0].calls) == (4, True, 5)


def test_a_thread_that_starts_past_the_cap_has_no_lane(monkeypatch):
    monkeypatch.setattr(timeline_builder, "MOST_EVENTS", 4)
    ops = in_sequence([op("a")] * 5)
    order = read_bytes(trace([*ops[:4], ops[4] | {"pid": 77, "tid": 77}])).op_order
    assert (len(order), order.lane_process) == (4, (0,))


def test_launches_keep_their_grid():
    kernel = event("kernel", "k", args={"grid": [32, 2, 1], "block": [128, 1, 1], "shared memory": 512})
    assert totals(read_bytes(trace([kernel] * 2)).launches) == {
        Launch("k", (32, 2, 1), (128, 1, 1), 512): (2, 5.0)
    }


@pytest.mark.parametrize("before", [True, False])
def test_the_header_gives_its_few_facts_from_either_side_of_the_events(before):
    facts = {
        "environment": {"HF_TOKEN": "secret", "notes": "x" * 400_000},
        "deviceProperties": [{"id": 0, "name": "T400"}, {"id": 1, "name": "H100"}],
        "distributedInfo": {"pg_config": [{"pg_size": 8}, {"pg_size": 2}], "rank": 3, "world_size": 8},
    }
    listed = {"traceEvents": [event("kernel", "k", pid=1)]}
    trace = read_bytes(json.dumps(facts | listed if before else listed | facts).encode())
    assert trace.header == Header("pytorch", "H100", 8, 3, (8, 2))
    assert "secret" not in repr(trace)


def test_a_garbled_header_costs_only_its_facts():
    text = trace([op("a")]).replace(b"{", b'{"deviceProperties": [{"name": N/A}], "distributedInfo": 7, ', 1)
    assert read_bytes(text).header == Header("pytorch")


def test_steps_are_in_order_and_ranges_on_the_gpu_do_not_count():
    steps = [event("user_annotation", f"ProfilerStep#{n}", dur=1000 * n) for n in (10, 9)]
    on_gpu = event("gpu_user_annotation", "ProfilerStep#9", dur=99_000)
    assert read_bytes(trace([*steps, on_gpu, op("a")])).step_ms == (9, 10)


def test_a_collective_counts_once_from_its_best_record():
    sizes = {"In msg nelems": 4, "Out msg nelems": 32, "Group size": 8, "dtype": "Float"}
    record = event("cpu_op", "record_param_comms", args={"Collective name": "_allgather_base", **sizes})
    wait = event("cpu_op", "record_param_comms", args={"Collective name": "wait"})
    backend = event(
        "user_annotation", "gloo:all_gather", args={"Input Dims": [[2, 2]], "Input type": ["float"]}
    )
    assert read_bytes(trace([record, wait, backend])).collectives == {
        Collective("allgather", 4, 32, "Float", 8): 1
    }
    assert read_bytes(trace([op("a"), backend])).collectives == {Collective("allgather", 4, 0, "float"): 1}


def test_a_row_keeps_the_values_on_which_its_calls_agree():
    def call(name, *values):
        return event("cpu_op", name, args={"Input Dims": [[4], [], []], "Concrete Inputs": ["", *values]})

    calls = [call("x::gemm", "[1, 1]", "7"), call("x::gemm", "[1, 1]", "8"), call("aten::slice", "0", "1")]
    table = read_bytes(trace(in_sequence(calls)))
    assert [(row.calls, row.scalars) for row in table.rows] == [(1, ()), (2, ("", "[1, 1]", ""))]
    assert set(table.op_order.items) == {row._replace(calls=1) for row in table.rows}


def test_packages_are_taken_from_whole_paths():
    paths = ["/v/site-packages/monai/a/b/c.py", "timm/a/b/c.py", "/home/me/project/train.py", "train.py"]
    frames = [event("python_function", f"{path}(1): f") for path in paths]
    assert read_bytes(trace([*frames, op("a")])).packages == {"monai", "timm"}
