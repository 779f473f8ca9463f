"""`modelid compare`, on the example trace, on what is left of it without counts or shapes, and on configs."""

import io
import json
from dataclasses import replace
from pathlib import Path

import pytest

from modelid import ModelIdError
from modelid.comparison import compare
from modelid.comparison.changes import run_differences
from modelid.comparison.sides import Model, Side
from modelid.comparison.verdict import verdict_on
from modelid.readers import condensed_csv, read

TRACE = Path(__file__).parents[2] / "examples/trace.json.gz"
CONFIG = {
    "model_type": "llama",
    "architectures": ["LlamaForCausalLM"],
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "vocab_size": 49152,
    "tie_word_embeddings": True,
}


def retold(change):
    """The example trace's ops as a parsed trace, each with `change` applied to its arguments."""
    rows = read(TRACE).rows
    arguments = [(row, change({"Input Dims": row.dims, "Input type": row.types})) for row in rows]
    events = [
        {"ph": "X", "cat": "cpu_op", "name": r.name, "args": a} for r, a in arguments for _ in range(r.calls)
    ]
    return {"traceEvents": events}


@pytest.mark.parametrize("other", [TRACE, "SmolLM2-135M", "huggingfacetb/smollm2-135m", CONFIG])
def test_a_trace_is_the_model_that_made_it(other):
    assert tuple(compare(TRACE, other)) == ("same", ())


@pytest.mark.parametrize(
    ("setting", "difference"),
    [
        ({"num_hidden_layers": 31}, ("layers", 30, 31)),
        ({"vocab_size": 49280}, ("vocab", 49152, 49280)),
        ({"intermediate_size": 1600}, ("ffn", 1536, 1600)),
        ({"num_attention_heads": 6, "num_key_value_heads": 2}, ("heads", 9, 6)),
    ],
)
def test_a_config_that_is_nearly_right_is_different(setting, difference):
    verdict, differences = compare(TRACE, CONFIG | setting)
    assert verdict == "different"
    assert difference in differences


def test_another_precision_is_the_same_model():
    def in_fp16(arguments):
        return arguments | {"Input type": [t.replace("BFloat16", "Half") for t in arguments["Input type"]]}

    assert tuple(compare(TRACE, retold(in_fp16))) == ("same", (("precision", "BF16", "FP16"),))


@pytest.mark.parametrize("other", [None, TRACE, "SmolLM2-135M", CONFIG])
def test_too_little_evidence_is_never_the_same(other):
    for vague, remedy in [
        (condensed_csv(read(TRACE)), "call counts"),
        (retold(lambda _: {}), "record_shapes"),
    ]:
        found = compare(vague, other or vague)
        assert found.verdict == "undecided"
        assert remedy in found.reason


def test_widths_alone_can_show_a_difference():
    assert ("hidden", 576, 4096) in compare(condensed_csv(read(TRACE)), "Qwen3-8B").differences


@pytest.mark.parametrize(
    ("a", "b", "verdict"),
    [
        (CONFIG, "SmolLM2-135M", "same"),
        ("resnet50", "resnext50_32x4d", "different"),
        ("gpt2", "distilgpt2", "different"),
    ],
)
def test_two_descriptions(a, b, verdict):
    assert compare(a, b).verdict == verdict


def test_a_stream_may_hold_a_config_or_a_trace():
    assert compare(io.BytesIO(TRACE.read_bytes()), io.StringIO(json.dumps(CONFIG))).verdict == "same"


def test_a_config_of_an_unknown_type_is_judged_by_its_sizes():
    assert compare(TRACE, CONFIG | {"model_type": "ours"}).verdict == "same"


def test_a_damaged_config_is_reported_as_one():
    with pytest.raises(ModelIdError, match="not a model config: invalid JSON"):
        compare(json.dumps(CONFIG).replace("}", ",}").encode(), "gpt2")


def test_a_mistyped_name_gets_suggestions():
    with pytest.raises(ModelIdError, match="did you mean SmolLM2-135M"):
        compare(TRACE, "SmolLM2-135")


LLAMA = Model("a", {}, {"layers": 2, "hidden": 64, "ffn": 256, "vocab": 1000})
SHARDED = replace(LLAMA, sizes=LLAMA.sizes | {"vocab": 1024}, ranks=4)
OTHER = replace(LLAMA, name="b", sizes=LLAMA.sizes | {"layers": 4})


@pytest.mark.parametrize(
    ("models", "verdict"),
    [
        ([SHARDED], "same"),
        ([replace(SHARDED, ranks=1)], "undecided"),
        ([LLAMA, OTHER], "undecided"),
        ([OTHER, OTHER], "different"),
        ([], "undecided"),
    ],
)
def test_padding_further_models_and_no_model(models, verdict):
    assert verdict_on(Side("", [LLAMA], run={}), Side("", models, run={})).verdict == verdict


def test_a_run_s_changes_leave_out_noise_and_what_one_trace_does_not_show():
    a = {"batch": 1, "step_ms": 100.0, "device": None, "world_size": None}
    b = {"batch": 8, "step_ms": 102.0, "device": "NVIDIA H100", "world_size": 4}
    assert list(run_differences(Side("", [], run=a), Side("", [], run=b))) == [
        ("batch", 1, 8),
        ("world_size", None, 4),
    ]


def test_the_command_checks_a_trace_against_a_model_s_folder(run_modelid):
    for name, layers in [("ours", 30), ("deeper", 40)]:
        Path("models", name).mkdir(parents=True)
        Path("models", name, "config.json").write_text(json.dumps(CONFIG | {"num_hidden_layers": layers}))
    result = run_modelid("compare", TRACE, "models/ours", "--check", "--format", "json")
    assert (result.status, json.loads(result.stdout)) == (
        0,
        {"verdict": "same", "differences": [], "timing": []},
    )
    assert run_modelid("compare", TRACE, "deeper", "--catalog", "models").status == 0
    result = run_modelid("compare", TRACE, "deeper", "--catalog", "models", "--check")
    assert (result.status, result.stdout.split(":")[0]) == (1, "different")
    assert ["layers", "30", "40"] in map(str.split, result.stdout.splitlines())
