"""What a script holds reads as the file that it would have saved."""

import gc
import gzip
import io
import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import pandas as pd
import pytest

from modelid.errors import ModelIdError
from modelid.readers import read
from tests.readers.samples import RECORDED, names_in_order

PACKED = (RECORDED / "kineto.json.gz").read_bytes()
TEXT = gzip.decompress(PACKED).decode()
EVENTS = json.loads(TEXT)["traceEvents"]
FORMS = {
    "bytes": lambda: PACKED,
    "binary file": lambda: io.BytesIO(PACKED),
    "gzip file": lambda: gzip.GzipFile(fileobj=io.BytesIO(PACKED)),
    "text file": lambda: io.StringIO(TEXT),
    "text": lambda: TEXT,
    "one line": lambda: json.dumps(json.loads(TEXT)),
    "parsed": lambda: json.loads(TEXT),
    "events": lambda: EVENTS,
    "frame": lambda: pd.DataFrame(EVENTS),
    "frame from CSV": lambda: pd.read_csv(io.StringIO(pd.DataFrame(EVENTS).to_csv())),
    "flat frame": lambda: pd.json_normalize(EVENTS),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_a_trace_reads_the_same(form):
    table, expected = read(FORMS[form]()), read(RECORDED / "kineto.json.gz")
    assert table == expected
    assert names_in_order(table.op_order) == names_in_order(expected.op_order)


def test_a_tables_text_and_a_parsed_execution_trace_are_read():
    table, nodes = RECORDED / "by_shape.txt", RECORDED / "execution_trace.json.gz"
    assert read(table.read_text()) == read(table)
    assert read(json.loads(gzip.decompress(nodes.read_bytes()))) == read(nodes)


def test_a_pipe_is_read_to_its_end_and_left_open():
    def feed(descriptor):
        with os.fdopen(descriptor, "wb", buffering=0) as pipe:
            pipe.writelines(PACKED[start : start + 7] for start in range(0, len(PACKED), 7))

    outlet, inlet = os.pipe()
    with ThreadPoolExecutor(1) as pool, os.fdopen(outlet, "rb", buffering=0) as pipe:
        pool.submit(feed, inlet)
        assert read(pipe) == read(PACKED)
        assert not pipe.closed


def test_a_file_in_the_wrong_state_is_named_with_the_remedy():
    refusal = pytest.raises(ModelIdError, match=r"kineto.json.gz: not text; open the file in binary mode")
    with (RECORDED / "kineto.json.gz").open(encoding="utf-8") as file, refusal:
        read(file)
    with pytest.raises(ModelIdError, match="the file is closed"):
        read(file)


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@contextmanager
def keeping_frames(job):
    """torch reads a frame's name after the run, and raises if its code was freed, as a module's own is."""
    job()
    gc.collect()
    gc.disable()
    try:
        yield job
    finally:
        gc.enable()


@pytest.fixture(scope="module")
def recorded(torch, tmp_path_factory):
    """A profiler, what it read as before it was exported, and its exported file."""
    model = torch.nn.Sequential(
        torch.nn.Conv2d(3, 4, 3, stride=2), torch.nn.Flatten(), torch.nn.Linear(36, 5)
    )
    profiler = torch.profiler.profile(record_shapes=True, with_stack=True, profile_memory=True)
    path = tmp_path_factory.mktemp("live") / "trace.json"
    with keeping_frames(lambda: torch.cat([model(torch.ones(2, 3, 8, 8)) for _ in range(3)])) as job:
        with profiler, torch.profiler.record_function("my step"):
            job()
        live = read(profiler)
        profiler.export_chrome_trace(str(path))
        profiler.events()
    return profiler, live, read(path)


def test_a_live_profiler_reads_as_its_file_and_can_still_be_exported(recorded):
    profiler, live, exported = recorded
    assert (live.rows, live.modules, live.annotations) == (exported.rows, exported.modules, {"my step": 1})
    assert names_in_order(live.op_order) == names_in_order(exported.op_order)
    assert read(profiler) == live


@pytest.mark.parametrize("as_frame", [False, True], ids=["list", "frame"])
def test_events_and_averages_are_read(recorded, as_frame):
    def read_as(objects):
        return read(pd.DataFrame(map(vars, objects)) if as_frame else objects)

    profiler, _, exported = recorded
    convolution = next(row for row in exported.rows if row.name == "aten::conv2d")
    events = read_as(profiler.events())
    assert (convolution in events.rows, events.modules) == (True, exported.modules)
    averages = read_as(profiler.key_averages(group_by_input_shape=True))
    assert convolution._replace(types=(), scalars=()) in averages.rows
    assert {row.name for row in averages.rows} == {row.name for row in exported.rows}
    assert averages.annotations == {"my step": 1}


@pytest.mark.parametrize("grouping", [{}, {"group_by_stack_n": 3}, {"group_by_overload_name": True}])
def test_torchs_own_tables_are_read_whole(torch, grouping):
    config = torch.profiler._ExperimentalConfig(verbose=True, capture_overload_names=True)
    options = {"record_shapes": True, "with_stack": True, "with_flops": True, "profile_memory": True}
    with keeping_frames(lambda: torch.nn.Linear(4, 7)(torch.ones(2, 4)).add(1)) as job:
        with torch.profiler.profile(experimental_config=config, **options) as profiler:
            job()
        averages = profiler.key_averages(group_by_input_shape=True, **grouping)
    trace = read(averages.table(row_limit=-1, max_name_column_width=300))
    assert (trace.rows, trace.warnings) == (read(averages).rows, ())
    assert ((2, 4), (7, 4), (7,)) in [row.dims for row in trace.rows if row.name == "aten::linear"]


def test_a_profiler_is_read_in_its_callback_and_refused_while_it_runs(torch):
    seen = []
    schedule = torch.profiler.schedule(wait=0, warmup=1, active=2, repeat=1)
    with torch.profiler.profile(schedule=schedule, on_trace_ready=lambda p: seen.append(read(p))) as profiler:
        with pytest.raises(ModelIdError, match="no trace yet"):
            read(profiler)
        for _ in range(3):
            torch.ones(2).relu()
            profiler.step()
    assert [(len(table.step_ms), table.annotations) for table in seen] == [(2, {"ProfilerStep": 2})]


def test_a_live_frame_whose_name_is_not_utf_8_costs_nothing(recorded):
    class Garbled:
        def __init__(self, event):
            self._event = event

        def __getattr__(self, name):
            return getattr(self._event, name)

        def name(self):
            return b"\xe0(".decode() if self._event.is_python_function() else self._event.name()

    profiler, live, _ = recorded
    results = SimpleNamespace(events=lambda: map(Garbled, profiler.profiler.kineto_results.events()))
    results.trace_start_ns = profiler.profiler.kineto_results.trace_start_ns
    assert read(SimpleNamespace(key_averages=list, kineto_results=results)).rows == live.rows
