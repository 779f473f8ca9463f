"""A trace as the model."""

import gzip
import io
import json
import sys

import pytest

from modelid.cost.sizes import layers_of
from modelid.errors import ModelIdError
from modelid.fields import UNKNOWN
from modelid.report.geometry import Geometry
from modelid.report.result import Answer, Identification, IdentifiedModel
from modelid.research import research_model
from modelid.research.sources.trace import facts_from_identification
from modelid.run.record import Run
from tests.readers.profilers.samples import written
from tests.research.builders import LLAMA_8B, LLAMA_8B_PARAMS


def llama_7b_trace():
    def mm(width, out):
        return "aten::mm", [[512, width], [width, out]]

    attention = ("aten::scaled_dot_product_attention", [[1, 32, 512, 128]] * 3)
    activation = ("aten::silu", [[1, 512, 11008]])
    layer = [*[mm(4096, 4096)] * 4, attention, *[mm(4096, 11008)] * 2, activation, mm(11008, 4096)]
    ops = [("aten::embedding", [[32000, 4096], [1, 512]]), *layer * 32, mm(4096, 32000)]
    events = []
    for n, (name, dims) in enumerate(ops):
        types = ["c10::BFloat16", "long int"] if n == 0 else ["c10::BFloat16"] * len(dims)
        place = {"ph": "X", "cat": "cpu_op", "pid": 1, "tid": 1, "ts": 10 * n, "dur": 5}
        events.append({**place, "name": name, "args": {"Input Dims": dims, "Input type": types}})
    return {"traceEvents": events}


def identified(model="LLM", scale=UNKNOWN, candidates=(), **geometry):
    answers = map(Answer, (model, "Transformer", scale, "FP8"))
    found = Identification(*answers, Geometry(**geometry), candidates)
    return facts_from_identification(found, "run.json")


def test_a_trace_is_identified_and_then_researched(run, save):
    result = run("research", save(llama_7b_trace(), "run.json"), "--context", "4096", "--format", "json")
    found = json.loads(result.out)
    assert found["params"] == pytest.approx(6.74e9, rel=0.01)
    assert (found["type"], found["weight_format"], found["memory_gib"]["kv_cache"]) == ("llm", "BF16", 2.0)
    assert "Identified from run.json" in found["description"]


def test_a_trace_that_shows_no_model_asks_for_its_size(save, record):
    trace = llama_7b_trace()
    trace["traceEvents"] = trace["traceEvents"][1:2] * 50
    with pytest.raises(ModelIdError, match=r"does not show the model's scale.*--params"):
        record(save(trace, "gemm.json"))
    assert record("gemm.json", params="3B")["weight_format"] == "BF16"


def test_a_range_is_sized_at_its_upper_edge():
    facts = identified(scale="7B–13B", candidates=("Llama-3.1-8B",), layers=32, hidden=4096)
    assert (facts.params.value, facts.params.basis, facts.network) == (24 * 10**9, "assumed", None)
    assert identified(scale="200B–500B+").params.value == 10**12


def test_a_candidate_counts_only_within_the_scale():
    facts = identified("Llama", "70B", ("Llama-3.1-8B", "Llama-3.1-70B"))
    assert (facts.params.value, facts.weight_format.value.label) == (70_553_706_496, "FP8")


def test_an_unpublished_model_is_sized_by_its_geometry():
    facts = identified(scale="3B", params=4 * 10**9, layers=30, hidden=3072, heads=24, kv_heads=4)
    assert facts.params.value == 4 * 10**9
    assert sum(layer.cache_width for layer in layers_of(facts.network.value)) == 30 * 2 * 4 * 128


def test_a_denoiser_brings_text_encoders_and_a_vae():
    facts = identified("Diffusion", "13B", params=12 * 10**9)
    assert (facts.type_hint.value, layers_of(facts.network.value)) == ("image-gen", ())
    assert facts.companions.value > 4 * 10**9


def test_of_several_candidates_the_largest_is_assumed_and_none_gives_its_name():
    facts = identified("GPT-2", "base", ("distilgpt2", "gpt2"))
    assert (facts.params.value, facts.params.basis) == (124_439_808, "assumed")
    assert (facts.name, facts.url) == ("GPT-2 (run.json)", None)


def test_a_count_in_doubt_is_sized_at_the_top_of_its_range():
    facts = identified(scale="1B", params_range=(1_240_000_000, 1_500_000_000), layers=16, hidden=2048)
    assert (facts.params.value, facts.params.basis) == (1_500_000_000, "assumed")
    assert "1.24B to 1.5B" in facts.params.source
    assert facts.network.value.layers == 16


def test_an_estimated_count_is_not_called_derived():
    facts = identified(scale="3B", params=3 * 10**9, basis={"params": "estimated"})
    assert (facts.params.value, facts.params.basis) == (3 * 10**9, "assumed")


def test_the_weights_of_every_model_in_a_trace_count():
    def answers(model, scale, params):
        return (*map(Answer, (model, "Transformer", scale, "BF16")), Geometry(params=params))

    target, draft = answers("LLM", "7B", 8 * 10**9), answers("Llama", "1B", 10**9)
    models = tuple(IdentifiedModel(*model) for model in (target, draft, answers("LLM", UNKNOWN, None)))
    facts = facts_from_identification(Identification(*target, models=models), "run.json")
    assert (facts.params.value, facts.companions.value) == (8 * 10**9, 10**9)
    assert "also shows Llama (1B), LLM (of unknown size, left out)" in facts.warnings[0]


def test_a_traces_own_batch_and_context_are_sized_unless_others_are_given(record, save):
    path = save(llama_7b_trace(), "run.json")
    found = record(path)
    assert (found["batch"], found["context"], found["basis"]["context"]["source"]) == (1, 512, "the trace")
    assert record(path, context=100)["context"] == 100


@pytest.mark.parametrize(("parallelism", "ranks"), [(("TP",), 2), (("TP", "PP"), 4), (("DDP", "TP"), 2)])
def test_a_traces_runtime_gpu_and_ranks_are_those_of_the_fit(monkeypatch, save, parallelism, ranks):
    run = Run("SGLang", "NVIDIA H100 80GB HBM3", 2 if parallelism == ("TP",) else 4, parallelism)
    answers = map(Answer, ("Llama", "Transformer", "70B", "FP8"))
    geometry = Geometry(tensor_parallel=2, batch=8, sequence=1)
    found = Identification(*answers, geometry, ("Llama-3.1-70B",), run=run)
    monkeypatch.setattr("modelid.identify.predictor.Predictor.predict", lambda *_: found)
    path = save({"traceEvents": []}, "run.json")
    record = research_model(path).to_dict()
    assert (record["framework"], record["batch"], record["context"], record["ranks"]) == (
        "SGLang",
        8,
        4096,
        ranks,
    )
    assert (record["fit"]["gpu"], record["fit"]["count"]) == ("H100", ranks)
    assert [research_model(path, gpu="H200", gpus=count).fit.count for count in (None, 1)] == [ranks, 1]


@pytest.fixture
def piped(run, monkeypatch):
    def call(content, *options):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
        return run("research", "-", "--format", "json", *options)

    return call


@pytest.mark.parametrize("encode", [str.encode, lambda text: gzip.compress(text.encode())])
def test_stdin_may_be_a_trace(piped, encode):
    found = json.loads(piped(encode(json.dumps(llama_7b_trace()))).out)
    assert found["params"] == pytest.approx(6.74e9, rel=0.01)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_stdin_may_be_a_config(piped, encoding):
    config = json.dumps({"notes": "long " * 20_000, **LLAMA_8B})
    assert json.loads(piped(config.encode(encoding)).out)["params"] == LLAMA_8B_PARAMS


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (b"", (), "stdin: not a model config: the file is empty"),
        (b"GGUF", (), "give its path"),
        (b"{}", ("--prices", "-"), "not both"),
    ],
)
def test_unusable_stdin_names_its_fault(piped, content, options, cause):
    result = piped(content, *options)
    assert (result.code, cause in result.err) == (1, True)


def test_rocprof_s_json_is_a_trace_and_no_config(tmp_path):
    found = research_model(written(tmp_path, "rocprof-json"), params="1B")
    assert found.description.value.startswith("Identified from ")
