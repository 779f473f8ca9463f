"""`--gpu`, `--gpus` and `--vram`."""

import json

import pytest

from modelid.errors import ModelIdError
from modelid.research import research_model
from modelid.research.rounding import rounded_up
from tests.research.builders import GIB, LLAMA_8B, LLAMA_8B_PARAMS, gguf_model


@pytest.mark.parametrize("run_as", [{}, {"framework": "vllm", "batch": 2}, {"quant": "Q4_K_M", "batch": 4}])
def test_the_longest_context_and_the_largest_batch_are_the_last_that_fit(record, run_as):
    def fits(**change):
        found = record(LLAMA_8B, vram="24G", **run_as | change)
        assert found["fit"]["fits"] == (found["memory_gib"]["total"] <= 24.0005) or change
        return found["fit"]["fits"]

    fit = record(LLAMA_8B, vram="24G", **run_as)["fit"]
    context, batch = fit["max_context"], fit["max_batch"]
    assert [fits(), fits(context=context), fits(context=context + 1)] == [True, True, False]
    assert [fits(batch=batch), fits(batch=batch + 1)] == [True, False]


def test_the_longest_context_on_a_4090(record):
    # 97% of (23.5 - 0.75) GiB, less 13.98 of weights on it and 0.26 of buffers, at 128 KiB a token.
    fit = record(LLAMA_8B, gpu="4090", framework="llama.cpp")["fit"]
    assert fit["max_context"] == pytest.approx(7.832 * 8192, rel=0.002)
    assert (fit["max_batch"], fit["quantization"]) == (15, None)


def test_the_longest_context_stops_at_the_models_limit(record):
    assert record(LLAMA_8B, gpu="H200")["fit"]["max_context"] == 131072


def test_a_model_that_reads_no_tokens_has_no_longest_context_and_no_speed(record):
    found = record(params="3B", model_type="image", gpu="4090")
    assert (found["fit"]["max_context"], found["fit"]["max_batch"]) == (None, 3)
    assert {(o["tokens_per_second"], o["usd_per_million_tokens"]) for o in found["options"]} == {(None, None)}


@pytest.mark.parametrize(
    ("options", "mildest"),
    [
        ({"vram": 12}, "fp8"),
        ({"gpu": "RTX 3060", "context": 2048}, "int8"),
        ({"vram": "8G"}, "Q6_K"),
        ({"vram": "8G", "framework": "transformers", "context": 2048}, "int4"),
        ({"vram": "12G", "framework": "ollama"}, "Q8_0"),
        ({"gpu": "M4 16GB"}, "Q8_0"),
    ],
)
def test_what_does_not_fit_gets_the_mildest_quantisation_that_does(record, options, mildest):
    fit = record(LLAMA_8B, **options)["fit"]
    assert (fit["fits"], fit["max_context"], fit["max_batch"]) == (False, 0, 0)
    assert fit["quantization"]["quant"] == mildest
    again = record(LLAMA_8B, quant=mildest, **options)["fit"]
    assert (again["fits"], again["gib_per_gpu"]) == (True, fit["quantization"]["gib_per_gpu"])


def test_a_repositorys_own_gguf_files_are_the_quantisations(hub, record):
    sizes = {"Q4_K_M": 20, "UD-Q3_K_XL": 13, "Q2_K": 10}
    hub.add("acme/x", {f"x-{name}.gguf": gguf_model("llama", size * GIB) for name, size in sizes.items()})
    assert record("acme/x", vram="18G")["fit"]["quantization"]["quant"] == "UD-Q3_K_XL"


def test_the_summary_says_whether_it_fits(run, save):
    def section(*options):
        out = run("research", save(LLAMA_8B), *options).out
        return " ".join(out.partition("## On your GPU")[2].partition("##")[0].split())

    assert "**Fits**: yes; it needs 18.2 GiB, and the RTX4090 has 23.5 GiB" in section("--gpu", "4090")
    assert "in transformers; memory bandwidth allows 64.8 at most" in section("--gpu", "4090")
    assert "`--quant fp8`" in section("--vram", "12G")
    assert "that fits**: none" in section("--vram", "2G")
    assert section() == ""


def test_several_gpus_share_the_weights(run):
    def fit(count):
        result = run("research", "Llama 3.1 70B", "--gpu", "H100", "--gpus", count, "--format", "json")
        return json.loads(result.out)["fit"]

    assert [fit(count)["fits"] for count in (1, 2)] == [False, True]


@pytest.mark.parametrize(
    ("typed", "name", "gib"),
    [
        ("NVIDIA GeForce RTX 4090", "RTX4090", 23.5),
        ("rtx_5090", "RTX5090", 31.3),
        ("4090 48GB", "RTX4090", 48),
        ("NVIDIA H100 80GB HBM3", "H100", 79.1),
        ("H100 PCIe", "H100-PCIe", 79.1),
        ("NVIDIA A100-SXM4-80GB", "A100-80GB", 79.1),
        ("A100-PCIE-40GB", "A100-40GB", 39.4),
        ("h200 141GB", "H200", 139),
        ("b200", "B200", 178.3),
        ("l40s", "L40S", 44.3),
        ("A10G", "A10G", 22),
        ("NVIDIA RTX PRO 6000 Blackwell Server Edition", "RTX-PRO-6000-Server", 94.9),
        ("AMD Instinct MI300X", "MI300X", 191.4),
        ("DGX Spark", "GB10", 113.5),
        ("RTX 4060 Ti 8GB", "RTX4060-Ti", 7.6),
        ("5060 ti 16gb", "RTX5060-Ti", 15.5),
        ("Tesla V100-SXM2-32GB", "V100", 31.6),
        ("NVIDIA GH200 480GB", "GH200", 94.5),
        ("mi325x", "MI325X", 255.4),
        ("MI355X", "MI355X", 287.4),
        ("Apple M4 Max 128GB", "M4-Max", 96),
        ("m2 pro 32g", "M2-Pro", 21.33),
    ],
)
def test_gpus_go_by_the_names_that_tools_print(record, typed, name, gib):
    fit = record(params="1B", quant="fp16", gpu=typed)["fit"]
    assert (fit["gpu"], fit["available_gib"]) == (name, gib)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [("A100", "A100-40GB or A100-80GB"), ("RTX 4090 Laptop GPU", "--vram"), ("H300", "H100"), ("", "T4")],
)
def test_an_unclear_gpu_gets_the_choices(typed, cause):
    with pytest.raises(ModelIdError, match=cause):
        research_model(params="1B", gpu=typed)


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        ({"gpu": "M4 Max"}, "give yours with --vram"),
        ({"gpu": "4060 Ti"}, "also sold with 8GB"),
        ({"gpu": "4090", "framework": "mlx"}, "MLX is not made for the RTX4090"),
        ({"gpu": "MI300X", "framework": "trtllm"}, "TensorRT-LLM is not made for"),
        ({"gpu": "T4"}, "does not compute in BF16"),
        ({"gpu": "H100", "gpus": 3, "framework": "vllm"}, "cannot split 32 heads"),
    ],
)
def test_a_doubtful_fit_warns(record, options, warning):
    assert warning in record(LLAMA_8B, **options)["warnings"][0]


def test_a_hosted_model_has_no_fit(record):
    found = record("gpt-4o", vram="24G")
    assert ("fit" in found, "--params" in found["warnings"][0]) == (False, True)


def test_a_fit_with_little_to_spare_is_tight(record):
    run = {"gpu": "H100", "framework": "vllm", "offline": True}
    long, short = (record("gpt-oss-120b", context=context, **run)["fit"] for context in ("128k", "4k"))
    assert (long["fits"], long["tight"], short["fits"], short["tight"]) == (True, True, True, False)
    assert "yes, but it is tight" in research_model("gpt-oss-120b", context="128k", **run).to_markdown()


@pytest.mark.parametrize(("typed", "bits"), [("fp8_e4m3", 8), ("q8_0", 8.5), ("Q4_0", 4.5), ("f16", 16)])
def test_a_quantised_cache_is_smaller_and_faster_to_read(record, typed, bits):
    found = record(LLAMA_8B, gpu="H200", context="64k", cache_quant=typed)
    assert found["memory_gib"]["kv_cache"] == bits / 2
    reads = 2 * (LLAMA_8B_PARAMS - 128256 * 4096) + GIB * bits / 2
    assert found["fit"]["max_tokens_per_second"] == pytest.approx(4800e9 / reads, rel=0.005)


@pytest.mark.parametrize(("size", "shown"), [(1.1, 1.1), (1.101, 1.11), (0, 0)])
def test_memory_is_rounded_up_but_not_for_a_float_s_own_error(size, shown):
    assert rounded_up(size) == shown
