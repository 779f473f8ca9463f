"""TraceLens output folders, capture traces and batch folders."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from modelid.errors import ModelIdError
from modelid.readers import find_traces, is_tracelens_folder, read
from tests.readers.samples import (
    MM,
    RECORDED,
    ROWS,
    UNCOUNTED_ROWS,
    condensed,
    event,
    model_events,
    op,
    summary_csv,
    trace,
    write,
)

SUMMARY = "perf_report_csvs/unified_perf_summary.csv"
FIRST_TRACE_SUMMARY = "perf_report_trace1_csvs/unified_perf_summary.csv"
CONDENSED = "metadata/condensed_op_info.csv"
REPLAY = [
    event("cuda_runtime", "cudaGraphLaunch"),
    event("kernel", "replayed"),
    op("aten::mm"),
    op("aten::argmax"),
]


def test_the_summary_is_preferred_and_modules_are_added(tmp_path):
    write(tmp_path / SUMMARY, summary_csv())
    write(tmp_path / CONDENSED, condensed())
    write(tmp_path / "metadata/nn_modules.txt", "LlamaMLP\r\n\r\nnn.Module: Linear_3\r\n".encode("utf-16"))
    table = read(tmp_path)
    assert (table.rows, table.modules) == (ROWS, {"Linear": 0, "LlamaMLP": 0})


def test_an_unreadable_summary_falls_back_with_a_warning(tmp_path):
    write(tmp_path / SUMMARY, b"")
    write(tmp_path / CONDENSED, condensed())
    table = read(tmp_path)
    assert table.rows == UNCOUNTED_ROWS
    assert f"in place of {SUMMARY}: the file is empty" in table.warnings[0]


def test_scope_picks_the_report(tmp_path):
    write(tmp_path / FIRST_TRACE_SUMMARY, summary_csv())
    assert read(tmp_path).rows == ROWS
    write(tmp_path / SUMMARY, summary_csv().replace(b"1248", b"7"))
    assert read(tmp_path, "comparative").rows == ROWS
    assert MM._replace(calls=7) in read(tmp_path).rows
    assert read(tmp_path / FIRST_TRACE_SUMMARY, "standalone").rows == ROWS


def test_other_folders_are_refused(tmp_path):
    assert not is_tracelens_folder(tmp_path)
    with pytest.raises(ModelIdError, match="not TraceLens output"):
        read(tmp_path)
    with pytest.raises(ModelIdError, match=f"neither {FIRST_TRACE_SUMMARY} nor {CONDENSED}"):
        read(tmp_path, "comparative")
    with pytest.raises(ModelIdError, match="the scope must be"):
        read(tmp_path, "both")


def test_only_a_condensed_file_picks_up_the_module_list(tmp_path):
    write(tmp_path / "nn_modules.txt", b"BertLayer\n")
    assert read(write(tmp_path / "ops.csv", condensed())).modules == {"BertLayer": 0}
    assert read(write(tmp_path / "trace.json", trace(model_events(1)))).modules == {"Linear": 1}


def test_a_single_capture_gives_a_replay_its_shapes_and_counts(tmp_path):
    write(tmp_path / "capture_traces/bs8.json", trace(model_events(3)))
    table = read(write(tmp_path / "replay.json", trace(REPLAY)))
    assert [(row.name, row.calls) for row in table.rows] == [
        ("aten::argmax", 1),
        ("aten::mm", 3),
        ("aten::silu", 3),
    ]
    assert table.has_counts
    assert (list(table.kernels), table.modules) == (["replayed"], {"Linear": 3})
    assert table.warnings == ("took shapes from 1 of 1 traces in capture_traces/",)


def test_of_many_captures_a_few_are_merged_without_counts(tmp_path):
    for batch in range(1, 30):
        write(
            tmp_path / f"capture_traces/{batch:02}.json", trace([op("aten::mm", [[batch, 8]], ["float"])] * 2)
        )
    write(tmp_path / "capture_traces/00.json", b"")
    table = read(write(tmp_path / "replay.json", trace(REPLAY)))
    assert sum(bool(row.dims) for row in table.rows) == 3
    assert (table.has_counts, {row.calls for row in table.rows}) == (False, {1})
    assert "ignored capture_traces/00.json: the file is empty" in table.warnings[0]
    assert "3 of 30" in table.warnings[1]


@pytest.mark.parametrize(("second_operand", "calls"), [([9, 50], 1), ([8, 9], 3)], ids=["layer", "copy"])
def test_only_a_layer_outside_the_graph_costs_the_counts(tmp_path, second_operand, calls):
    write(tmp_path / "capture_traces/bs8.json", trace(model_events(3)))
    outside = op("outside", [[8, 9], second_operand], ["float", "float"])
    table = read(write(tmp_path / "replay.json", trace([*REPLAY, outside])))
    assert MM._replace(calls=calls) in table.rows
    assert table.has_counts == (calls > 1)


def test_an_eager_trace_with_shapes_ignores_captures(tmp_path):
    write(tmp_path / "capture_traces/bs8.json", trace([op("other", [[2]], ["float"])]))
    table = read(write(tmp_path / "eager.json", trace(model_events(1))))
    assert (len(table.rows), table.warnings) == (2, ())


def test_captures_serve_a_tracelens_folder(tmp_path):
    write(tmp_path / CONDENSED, b"name,Input type,Input Dims\nhipGraphLaunch,,\n")
    write(tmp_path / "capture_traces/bs8.json", trace(model_events(3)))
    assert MM._replace(calls=3) in read(tmp_path).rows


def test_a_batch_lists_its_inputs_and_nothing_else(tmp_path):
    inputs = ["a.json.gz", "alone/capture_traces/bs1.json", "b/c/ops.CSV", "b/replay.json", "report.xlsx"]
    others = [
        ".hidden.json",
        ".git/x.json",
        "~$report.xlsx",
        "model_info.json",
        "nn_modules.txt",
        "notes.txt",
    ]
    for name in [*inputs, *others, "b/capture_traces/bs1.json", f"run/{CONDENSED}", "run/trace.json"]:
        write(tmp_path / name, b"x")
    write(tmp_path / "table.txt", (RECORDED / "by_name.txt").read_bytes())
    assert find_traces(tmp_path) == sorted(tmp_path / name for name in [*inputs, "run", "table.txt"])


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs POSIX links and pipes")
def test_a_batch_survives_a_link_loop_and_skips_pipes(tmp_path):
    only = write(tmp_path / "a/trace.json", b"x")
    (tmp_path / "a/loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe.json")
    assert find_traces(tmp_path) == [only]


def test_threads_agree_and_nothing_is_written_or_printed(tmp_path, capfd):
    paths = [write(tmp_path / CONDENSED, condensed()).parents[1], RECORDED / "kineto.json.gz"] * 8
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(read, paths)) == [read(path) for path in paths]
    assert [path.name for path in tmp_path.rglob("*.*")] == ["condensed_op_info.csv"]
    assert capfd.readouterr() == ("", "")
