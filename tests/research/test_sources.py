"""Hub repositories, local folders and the catalogue."""

import pytest

from modelid.errors import ModelIdError
from modelid.research import research_model
from modelid.research.sources.hub import Hub
from tests.research.builders import (
    GIB,
    LLAMA_8B,
    LLAMA_8B_PARAMS,
    TINY,
    gguf,
    near_gib,
    safetensors,
    weights,
)

LIVE = {"status": "live", "providerId": "x", "task": "conversational"}
CARD = """---
license: other
license_name: acme-open
pipeline_tag: text-to-speech
---
# Voice
[![badge](a.svg)](b)

**Voice** is a [small](https://example.org) model that reads text aloud.

Install espeak-ng and `transformers>=4.50.1`, then pass `trust_remote_code=True`.
```bash
$ pip install voice \\
  --no-deps
```
"""


def test_the_card_comes_first(hub, record):
    files = {"README.md": CARD, "config.json": TINY}
    found = record(hub.add("acme/voice", files, pipeline_tag="text-generation", cardData={"license": "mit"}))
    assert found["description"] == "Voice is a small model that reads text aloud."
    assert (found["type"], found["license"]) == ("tts", "acme-open")
    notes = " ".join(step["text"] for step in found["setup"] if not step["is_command"])
    assert all(word in notes for word in ("trust_remote_code", "espeak", "transformers>=4.50.1"))
    assert [step["text"] for step in found["setup"] if step["is_command"]] == ["pip install voice --no-deps"]


def test_a_card_with_broken_metadata_still_describes_the_model(hub, record):
    card = "---\nlicense: [mit\n---\nThis model does one thing well."
    found = record(hub.add("acme/x", {"README.md": card, "config.json": TINY}, tags=["license:mit"]))
    assert (found["description"], found["license"]) == ("This model does one thing well.", "mit")
    assert "YAML" in found["warnings"][0]


@pytest.mark.parametrize(
    ("name", "task", "tags", "kind"),
    [
        ("Big-Coder-7B", "text-generation", [], "code-gen"),
        ("helper", "text-generation", ["code"], "code-gen"),
        ("allrounder", "text-generation", ["nlp", "code"], "llm"),
        ("encoder-decoder", "text2text-generation", [], "llm"),
        ("clips", None, ["diffusion", "text-to-video"], "video-gen"),
        ("boxes", None, ["yolo"], "object-detection"),
        ("masks", "fill-mask", [], "unknown"),
    ],
)
def test_types_come_from_the_task_then_the_tags(hub, record, name, task, tags, kind):
    assert (
        record(hub.add(f"acme/{name}", {"config.json": TINY}, pipeline_tag=task, tags=tags))["type"] == kind
    )


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ({"inferenceProviderMapping": {"together": LIVE}}, None),
        ({"inferenceProviderMapping": [{"provider": "together", **LIVE}]}, None),
        ({"inference": "warm"}, None),
        ({"inferenceProviderMapping": {"together": {**LIVE, "status": "staging"}}}, "does not serve"),
        ({"inferenceProviderMapping": {}}, "does not serve"),
        ({}, "unknown"),
    ],
)
def test_the_hubs_api_is_offered_at_its_price_only_when_the_hub_serves_the_model(hub, record, answer, reason):
    found = record(hub.add("openai/gpt-oss-20b", {"config.json": TINY}, **answer))
    status = next(status for status in found["providers"] if status["name"] == "HF Inference API")
    totals = [option["usd_total"] for option in found["options"] if option["provider"] == "HF Inference API"]
    assert [total > 0 for total in totals] == [True] * (reason is None)
    assert reason in status["reason"] if reason else "subscription" in status["plan"]


def test_the_hubs_api_is_not_free_where_it_has_no_price(hub, record):
    found = record(hub.add("acme/small", {"config.json": TINY}, inference="warm"))
    assert all(option["usd_total"] > 0 for option in found["options"])
    assert any("paid for by use" in (status["reason"] or "") for status in found["providers"])


@pytest.mark.parametrize(
    ("status", "headers", "cause"),
    [
        (402, {"X-Error-Code": "EgressLimitReached"}, "download allowance"),
        (403, {"X-Error-Message": "Access to this resource is disabled."}, "disabled the repository"),
    ],
)
def test_a_refusal_names_its_own_cause(hub, record, status, headers, cause):
    hub.failure = (status, headers, b"")
    with pytest.raises(ModelIdError, match=cause):
        record("acme/x")


@pytest.mark.parametrize("ignores_ranges", [False, True])
def test_headers_leave_out_masks_and_a_repeated_tied_head(hub, record, ignores_ranges):
    hub.ignores_ranges = ignores_ranges
    tensors = {f"h.{n}.mlp.weight": ("F32", [10]) for n in range(3000)}
    tensors |= {
        name: ("F32", [1000, 64]) for name in ("embed_tokens.weight", "lm_head.weight", "h.0.attn.bias")
    }
    files = {"config.json": {**TINY, "tie_word_embeddings": True}, "model.safetensors": safetensors(tensors)}
    found = record(hub.add("acme/tied", files))
    assert (found["params"], found["basis"]["params"]["basis"]) == (94_000, "read")


def test_quant_chooses_among_gguf_files(hub, record):
    sizes = {
        "block_count": 32,
        "embedding_length": 4096,
        "attention.head_count": 32,
        "attention.head_count_kv": 8,
    }
    metadata = {"general.architecture": "llama", "tokenizer.ggml.tokens": ["token"] * 30_000}
    metadata |= {f"llama.{key}": size for key, size in sizes.items()}
    gib = {"Q4_K_M": 5, "Q8_0": 8, "f16": 15}
    hub.add(
        "acme/x-GGUF",
        {f"x.{name}.gguf": gguf(metadata, {"w": [8 * 10**9]}, size * GIB) for name, size in gib.items()},
    )
    for quant, size in ((None, 5), ("q8_0", 8), ("fp16", 15)):
        found = record("acme/x-GGUF", quant=quant)
        assert (found["memory_gib"]["weights"], found["memory_gib"]["kv_cache"]) == (size, 0.5)
        assert (found["framework"], found["type"]) == ("llama.cpp", "llm")


def test_a_gguf_image_encoder_is_loaded_beside_the_model(hub, record):
    files = {"x-Q8_0.gguf": gguf({}, {"w": [10**9]}, GIB), "mmproj-f16.gguf": gguf({}, {"w": [1]}, GIB // 2)}
    assert record(hub.add("acme/eyes-GGUF", files))["memory_gib"]["weights"] == 1.5


def test_an_adapter_is_sized_by_its_base_model(hub, record):
    base = hub.add("acme/base", {"config.json": LLAMA_8B})
    files = {
        "adapter_config.json": {"base_model_name_or_path": base},
        "adapter_model.safetensors": weights(10**6),
    }
    assert record(hub.add("acme/lora", files))["params"] == LLAMA_8B_PARAMS
    with pytest.raises(ModelIdError, match=r"adapter.*--params"):
        record(hub.add("acme/loop", {"adapter_config.json": {"base_model_name_or_path": "acme/loop"}}))


def test_a_hub_url_is_an_id(hub, record):
    hub.add("acme/x", {"config.json": TINY})
    assert record("https://huggingface.co/acme/x/tree/main")["name"] == "acme/x"


def test_a_folders_code_is_not_run_and_lfs_pointers_are_not_weights(save, record, tmp_path):
    save(
        {**LLAMA_8B, "auto_map": {"AutoConfig": "evil.Config"}, "quantization_config": {"bits": 4}},
        "m/config.json",
    )
    save("open('ran', 'w')", "m/evil.py")
    save("version https://git-lfs.github.com/spec/v1\n", "m/model.safetensors")
    found = record("m")
    assert (found["name"], found["params"]) == ("m", LLAMA_8B_PARAMS)
    assert found["memory_gib"]["weights"] > 5
    assert "LFS" in found["warnings"][0]
    assert "trust_remote_code" in found["setup"][0]["text"]
    assert not (tmp_path / "ran").exists()


def test_a_partial_download_is_not_measured(save, record, tmp_path):
    save(LLAMA_8B, "m/config.json")
    (tmp_path / "m/model-00001-of-00004.safetensors").write_bytes(weights(2 * 10**9).start)
    found = record("m")
    assert found["params"] == LLAMA_8B_PARAMS
    assert "missing" in found["warnings"][0]


def test_a_local_weights_file_is_a_model(record, tmp_path):
    (tmp_path / "net.safetensors").write_bytes(weights(12345, "F32").start)
    assert record("net.safetensors")["params"] == 12345
    (tmp_path / "cut.gguf").write_bytes(gguf({"a": "b"}, {"w": [5]}, 0).start[:-9])
    with pytest.raises(ModelIdError, match="cut short"):
        record("cut.gguf")


@pytest.mark.parametrize("repo", ["meta-llama/Llama-3.1-8B", "meta-llama/Llama-3.1-8B-Instruct"])
@pytest.mark.parametrize("trouble", ["gated", "HF_HUB_OFFLINE", "rate limit"])
def test_the_catalogue_stands_in_and_says_so(hub, record, monkeypatch, repo, trouble):
    hub.add(repo, {"config.json": LLAMA_8B}, gated="manual")
    hub.failure = (429, {}, b"") if trouble == "rate limit" else None
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", trouble == "HF_HUB_OFFLINE")
    found = record(repo)
    assert (found["params"], found["memory_gib"]["kv_cache"], found["type"]) == (LLAMA_8B_PARAMS, 0.5, "llm")
    assert trouble in found["warnings"][0]
    assert "catalogue" in found["warnings"][-1]
    assert "catalogue" in found["basis"]["params"]["source"]


def test_the_token_in_dot_env_opens_a_gate(hub, record, save):
    save("HF_TOKEN=hf_member", ".env")
    found = record(hub.add("acme/gated", {"config.json": LLAMA_8B}, gated="auto"), check_env=True)
    assert (found["params"], found["warnings"]) == (LLAMA_8B_PARAMS, [])


def test_a_token_that_cannot_be_sent_is_not_printed(hub, run, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_sécret")
    result = run("research", "acme/x")
    assert (result.code, "HF_TOKEN" in result.err, "cret" in result.err) == (1, True, False)


def test_a_model_on_neither_names_the_flag_that_supplies_its_size(hub, run, record):
    result = run("research", "acme/nothing-7B")
    assert (result.code, result.out, result.err.count("\n")) == (1, "", 1)
    assert all(words in result.err for words in ("no such model", "catalogue", "--params"))
    assert record("acme/nothing-7B", params="7B")["params"] == 7 * 10**9


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("./gone/config.json", "no such file"),
        ("report.sqlite", "no such file"),
        ("runs/host.xplane.pb", "no such file"),
        ("run.nsys-rep", "no such file"),
        (".", "has no config.json"),
        (" ", "empty"),
        ("a b;c", "not a valid"),
    ],
)
def test_a_name_that_leads_nowhere_makes_no_request(hub, name, cause):
    with pytest.raises(ModelIdError, match=cause):
        research_model(name)
    assert hub.requests == []


@pytest.mark.parametrize(
    ("repo", "params", "kind", "license_name"),
    [
        ("openai-community/gpt2", 124_439_808, "llm", "mit"),
        ("openai/whisper-tiny", 37_760_640, "stt", "apache-2.0"),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", 134_515_008, "llm", "apache-2.0"),
    ],
)
def test_the_real_hub(record, repo, params, kind, license_name):
    try:
        Hub().model(repo)
    except ModelIdError as error:
        pytest.skip(str(error))
    found = record(repo)
    assert (found["params"], found["type"], found["license"], found["warnings"]) == (
        params,
        kind,
        license_name,
        [],
    )
    assert found["basis"]["params"] == {"basis": "read", "source": "the safetensors headers"}
    assert found["description"]
    assert found["memory_gib"]["kv_cache"] > 0


def test_a_description_does_not_end_on_a_lead_in(hub, record):
    card = "This model does one thing well. As the paper puts it:\n\n> Quoted."
    found = record(hub.add("acme/x", {"README.md": card, "config.json": TINY}))
    assert found["description"] == "This model does one thing well."


def test_the_catalogues_cache_is_an_upper_bound_only_where_it_lacks_the_windows(record):
    known, unknown = (
        record(name, offline=True)["basis"]["kv_cache"] for name in ("Qwen3-8B", "led-base-16384")
    )
    assert (known["basis"], unknown["basis"]) == ("derived", "assumed")
    assert "sliding windows" in unknown["source"]


@pytest.mark.parametrize(
    "before",
    [
        "A title that is underlined, and is long. Yes\n===\n",
        "    print('An indented block of code is no prose.')\n",
        "````\n```\nA fence inside a fence is still code.\n```\n````\n",
        "- An item\nthat runs on over a second line of text.\n",
        "[paper]: https://example.org/a 'The title of a link is no prose.'\n",
        "<!--\n\nA comment is not shown to the reader.\n\n-->\n",
    ],
)
def test_the_card_is_read_as_markdown(hub, record, before):
    card = f"{before}\nThis model of [ours][x] reads snake_case &amp; 2 * 3.\n\n[x]: https://example.org/(a)"
    found = record(hub.add("acme/x", {"README.md": card, "config.json": TINY}))
    assert found["description"] == "This model of ours reads snake_case & 2 * 3."


def test_a_gated_config_does_not_silently_give_zero_context(hub, record):
    counts = {"total": LLAMA_8B_PARAMS, "parameters": {"BF16": LLAMA_8B_PARAMS}}
    found = record(hub.add("acme/gated", {"config.json": LLAMA_8B}, gated="manual", safetensors=counts))
    assert found["context"] == 4096
    assert found["memory_gib"]["kv_cache"] >= 0.5
    assert found["basis"]["kv_cache"]["basis"] == "assumed"
    assert "gated" in found["warnings"][0]
    assert "HF_TOKEN" in found["setup"][0]["text"]


def test_duplicate_weight_folders_are_not_summed(hub, record):
    files = {
        f"model-0000{n}-of-00002.safetensors": safetensors({f"part{n}": ("BF16", [10**9])}) for n in (1, 2)
    }
    for copy in (
        "consolidated.safetensors",
        "original/model.safetensors",
        "pytorch_model.bin",
        "onnx/model.onnx",
    ):
        files[copy] = weights(2 * 10**9)
    found = record(hub.add("acme/copies", files))
    assert found["params"] == 2 * 10**9
    assert found["memory_gib"]["weights"] == near_gib(4e9)
