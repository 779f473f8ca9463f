import json
import subprocess
import sys

import pytest

from modelid.catalog import shipped_catalog
from modelid.classify.decision import Choice
from modelid.cli.score_tables import evaluation_report
from modelid.identify.predictor import Predictor
from modelid.learn.corpus import Capture, Labels
from modelid.learn.evaluate import Evaluation, Miss, count_fitted_on
from modelid.learn.label_names import LabelNames
from modelid.learn.labels import Example
from modelid.learn.scoring import FieldOutcome, Figures, Relatives, judge, summarize
from modelid.trace import KernelUse, Trace
from tests.learn.examples import CHECKOUT, LABELS, NEW_LABELS, example_traces, teach_into


def test_the_figures_are_as_documented():
    guesses = [(0.9, True, True), (0.9, True, True), (0.9, True, False), (0.3, False, True)]
    outcomes = [FieldOutcome("model", "A", Choice("x", p, given), right) for p, given, right in guesses]
    ece = (3 * abs(0.9 - 2 / 3) + abs(0.3 - 1)) / 4
    assert summarize(outcomes) == {"model": Figures(4, 0.5, 0.75, 0.25, round(ece, 4))}


@pytest.mark.parametrize(
    ("field", "guess", "labels", "verdict"),
    [
        ("model", "Qwen", {"family": "Qwen3", "lineage": "Qwen"}, "right"),
        ("model", "LLM", {"family": "Qwen3", "domain": "LLM"}, "right"),
        ("model", "LLM", {"family": "Kestrel", "device": "user"}, "abstained"),
        ("model", "Llama", {"family": "Kestrel", "device": "user"}, "wrong"),
        ("model", "Vision", {"family": "Qwen3", "domain": "LLM", "device": "user"}, "wrong"),
        ("model", None, {"family": "Kestrel"}, "abstained"),
        ("model", None, {"domain": "no model"}, "right"),
        ("scale", "1B–3B", {"params": 10**9}, "right"),
        ("scale", "base–7B", {"params": 10**9}, "abstained"),
        ("scale", "3B", {"params": 1_900_000_000}, "right"),
        ("scale", "3B", {"params": 1_700_000_000}, "wrong"),
        ("scale", "base–7B", {"scale": "13B"}, "wrong"),
        ("precision", "FP32", {}, None),
    ],
)
def test_verdicts(field, guess, labels, verdict):
    outcome = judge(field, Choice(guess, 0.9, bool(guess)), Labels(name="n", group="g", **labels))
    assert (outcome and outcome.verdict) == verdict


@pytest.mark.parametrize(
    ("guess", "label", "verdict"),
    [
        ("YOLOv8", "Vision", "right"),
        ("Qwen", "LLM", "right"),
        ("Qwen3", "Qwen", "right"),
        ("YOLOv8", "LLM", "wrong"),
        ("Llama", "Qwen", "wrong"),
        ("Qwen2", "Qwen3", "wrong"),
    ],
)
def test_a_family_is_right_for_a_label_of_its_domain_or_lineage(guess, label, verdict):
    labels, _ = LabelNames(shipped_catalog()).labels({"model": label})
    also_right = Relatives(shipped_catalog()).within(labels)
    assert judge("model", Choice(guess, 0.9, True), labels, also_right).verdict == verdict


def test_the_command_takes_a_family_for_its_domain(labels, run):
    assert "No misses." in run("evaluate", labels(f"{CHECKOUT / 'examples' / 'trace.json.gz'},LLM")).out


@pytest.fixture
def with_a_miss(labels):
    return labels("traces/otter-3.json.gz,otter,CNN,,FP32", "traces/kestrel-3.json.gz,Kestrel,RNN,,")


def test_json_has_the_figures_and_the_misses(small, with_a_miss, run):
    result = run("evaluate", with_a_miss, "--model", small.folder, "--format", "json")
    record = json.loads(result.out)
    assert (result.status, result.err, record["traces"], record["fitted_on"]) == (0, "", 2, 0)
    figures = {field: (f["inputs"], f["accuracy"], f["wrong"]) for field, f in record["fields"].items()}
    assert figures == {"model": (2, 1, 0), "architecture": (2, 0.5, 0.5), "precision": (1, 1, 0)}
    [miss] = record["misses"]
    assert (miss["row"], miss["label"], miss["answer"], miss["verdict"]) == (3, "RNN", "Transformer", "wrong")
    assert {"label": "RNN", "answer": "Transformer", "count": 1} in record["confusion"]["architecture"]
    assert sum(step["guesses"] for step in record["reliability"]["model"]) == 2


def test_the_table_lists_the_misses(small, with_a_miss, run):
    rows = [
        line.split()[:5] for line in run("evaluate", with_a_miss, "--model", small.folder).out.splitlines()
    ]
    assert ["architecture", "2", "50.0%", "100.0%", "50.0%"] in rows
    assert rows[-1] == ["3", "traces/kestrel-3.json.gz", "architecture", "RNN", "Transformer"]


def test_scoring_the_training_traces_is_called_out(small, run):
    assert "was fitted on 15 of them" in run("evaluate", LABELS, "--model", small.folder).out


def test_traces_of_kernels_alone_are_not_all_taken_for_the_one_that_was_taught(tmp_path):
    def capture(kernel):
        trace = Trace(kernels={kernel: KernelUse(12, 100.0)})
        return Capture(Labels(name="own", group="own", precision="FP16"), trace)

    taught, other = capture("ampere_sgemm_128x64_tn"), capture("ampere_sgemm_32x32_tn")
    predictor = Predictor(teach_into(tmp_path / "own", [*example_traces().captures[:3], taught]))
    assert count_fitted_on(predictor, [Example(1, "a", taught), Example(2, "b", other)]) == 1


def test_damaged_captures_do_not_stop_the_scoring(bundle_copy, run):
    (bundle_copy / "captures.jsonl.xz").write_bytes(b"x")
    result = run("evaluate", NEW_LABELS, "--model", bundle_copy)
    assert (result.status, "No misses." in result.out) == (0, True)
    assert "captures.jsonl.xz does not match" in result.err


def test_bad_rows_are_reported_and_the_rest_scored(small, labels, run):
    path = labels("traces/otter-3.json.gz,Otter", "gone\x1b[2J.json,Otter")
    result = run("evaluate", path, "--model", small.folder)
    assert result.status == 1
    assert " on 1 trace\n" in result.out
    assert "row 3: gone\\x1b[2J.json: cannot read" in result.err


@pytest.mark.parametrize(
    ("arguments", "status", "expected"),
    [
        (["evaluate", NEW_LABELS, "--model", "copy"], 0, "No misses."),
        (["evaluate", NEW_LABELS, "--model", CHECKOUT / "tests/learn/format_1/bundle"], 0, "No misses."),
        (
            ["evaluate", NEW_LABELS, "--model", "models:/a/1"],
            1,
            "models:/a/1: mlflow is missing; install the",
        ),
        (["train", LABELS, "-o", "bundle"], 1, 'pip install ".[train]"'),
    ],
)
def test_without_the_train_extra(bundle_copy, arguments, status, expected):
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['sklearn', 'mlflow', 'matplotlib', 'pandas']));"
        "from modelid.cli import main; main()"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=False
    )
    assert done.returncode == status
    assert expected in done.stdout + done.stderr


def test_misses_with_long_paths_fit_80_columns():
    path = "traces/of/the/forecasting/team/at-batch-24.json.gz"
    labels = {"model": "Time series", "architecture": "Neural operator"}
    misses = [
        Miss(6, path, field, label, "wrong", "CNN", "CNN", 0.8, None) for field, label in labels.items()
    ]
    lines = list(evaluation_report("ours", Evaluation(1, [], misses), None))
    assert max(map(len, lines)) <= 80
    assert [" ".join(line.split()) for line in lines[-3:]] == [
        f"row 6: {path}",
        "model Time series CNN 80%",
        "architecture Neural operator CNN 80%",
    ]
