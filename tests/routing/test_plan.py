"""`--vram`: the best roles that fit in memory together."""

import random
from itertools import product

import pytest

from modelid.errors import ModelIdError
from modelid.research import research_model
from modelid.routing import rank_roles
from modelid.routing.exocortex.metrics import METRICS

PLANNER = {
    "graph_instruction_adherence": 1.0,
    "pace_emergency_compliance": 1.0,
    "tool_parameter_accuracy": 0.6,
}


@pytest.fixture(autouse=True)
def _no_network(monkeypatch):
    """`route` must stay offline by itself, with nothing in the environment to hold it back."""
    for name in ("socket.socket.connect", "socket.getaddrinfo"):
        monkeypatch.setattr(name, lambda *_, **__: pytest.fail("route used the network"))
    for variable in ("MODELID_NO_WEB", "HF_HUB_OFFLINE"):
        monkeypatch.delenv(variable, raising=False)


def plan(paths, vram, **options):
    return rank_roles(paths, vram=vram, **options).to_dict()["plan"]


def gib(name, quant="Q4_K_M", **options):
    return research_model(name, quant=quant, offline=True, **options).to_dict()["memory_gib"]["total"]


@pytest.fixture
def pair(profile):
    return profile("qwen/qwen3-4b-2507"), profile("qwen3:14b", **PLANNER)


def test_a_model_with_several_roles_counts_once(pair):
    roomy, tight = plan(pair, "24G"), plan(pair, "12G")
    assert roomy["roles"] == {
        "supervisor": "qwen3:14b",
        "specialist": "qwen/qwen3-4b-2507",
        "utility": "qwen/qwen3-4b-2507",
    }
    assert roomy["gib"] == pytest.approx(gib("Qwen3-4B") + gib("Qwen3-14B"), abs=0.01)
    assert set(tight["roles"].values()) == {"qwen/qwen3-4b-2507"}
    assert tight["gib"] == pytest.approx(gib("Qwen3-4B"), abs=0.01)


def test_it_says_when_nothing_fits(pair, prose):
    found = plan(pair, "2G")
    assert (found["fits"], found["roles"], found["gib"]) == (False, {}, None)
    assert f"No assignment fits. The smallest needs about {gib('Qwen3-4B'):.1f} GiB" in prose(
        *pair, vram="2G"
    )


def test_a_profiles_own_quantisation_wins_over_the_option(profile):
    stated, silent = profile("Qwen3-14B-Q8_0.gguf"), profile("Qwen3-14B")
    assert plan(stated, 80, quant="Q2_K")["gib"] == pytest.approx(gib("Qwen3-14B", "Q8_0"), abs=0.01)
    expected = gib("Qwen3-14B", "bf16", context=32_768)
    assert plan(silent, 80, quant="bf16", context="32k")["gib"] == pytest.approx(expected, abs=0.01)
    assert "(assumed)" in plan(silent, 80)["models"][0]["basis"]


def test_a_name_that_begins_like_a_larger_model_is_sized_by_its_own_size(profile):
    assert plan(profile("deepseek-r1:8b"), 24)["gib"] < 12
    assert "2409" not in plan(profile("mistral-small-9.9-24b-instruct"), 24)["models"][0]["basis"]


def test_unsized_and_unfit_models_get_no_role(profile, prose):
    paths = profile("mystery"), profile("chat-3b", pace_emergency_compliance=0.125)
    found = plan(paths, 24)
    assert (found["roles"], found["unfilled"]) == (
        {"specialist": "chat-3b", "utility": "chat-3b"},
        ["supervisor"],
    )
    assert [entry["model_id"] for entry in found["unsized"]] == ["mystery"]
    assert "The plan has no supervisor" in prose(*paths, vram=24)
    assert plan(profile("mystery", top={"parameter_count": "3B"}), 24)["fits"]


@pytest.mark.parametrize("seed", range(4))
def test_no_assignment_that_fits_scores_more(profile, seed):
    rng = random.Random(seed)
    rates = [key for key, metric in METRICS.items() if metric.is_rate and not metric.lower_is_better]
    paths = [
        profile(f"m-{size}b", **{key: round(rng.uniform(0.6, 1), 2) for key in rates})
        for size in (1, 3, 8, 14, 32)
    ]
    sizes = {f"m-{size}b": gib(None, params=f"{size}B", model_type="llm") for size in (1, 3, 8, 14, 32)}
    for vram in (8, 16, 24, 48):
        record = rank_roles(paths, vram=vram).to_dict()
        scores = {
            role: {e["model_id"]: e["score"] for e in es if e["fit"]}
            for role, es in record["routing"].items()
        }
        best = max(
            sum(scores[role][name] for role, name in zip(scores, names, strict=True))
            for names in product(*scores.values())
            if sum(sizes[name] for name in set(names)) <= vram
        )
        assert sum(scores[role][name] for role, name in record["plan"]["roles"].items()) == pytest.approx(
            best
        )
        assert record["plan"]["gib"] <= vram


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"vram": "big"}, "amount of memory"),
        ({"vram": 8, "quant": "tiny"}, "tiny"),
        ({"quant": "Q8_0"}, "--vram"),
    ],
)
def test_bad_settings_are_refused(pair, options, cause):
    with pytest.raises(ModelIdError, match=cause):
        rank_roles(pair, **options)


def test_a_counted_size_serves_where_the_name_has_none(lm_eval):
    found = plan(lm_eval("acme/mystery", bbh=0.8, config={"model_num_parameters": 3_000_000_000}), 24)
    assert found["roles"] == {"supervisor": "acme/mystery"}
    assert found["gib"] == pytest.approx(gib(None, params="3B", model_type="llm"), abs=0.01)


def test_too_many_roles_to_plan_are_refused(lm_eval, write):
    weights = write("w.json", {"roles": {f"role{n}": {"strategic_reasoning": 1} for n in range(8)}})
    with pytest.raises(ModelIdError, match="8 roles at most"):
        plan(lm_eval(bbh=0.8), 24, weights=weights)


def test_a_model_that_is_named_apart_by_its_file_keeps_its_own_size(lm_eval, tmp_path):
    plain = lm_eval("acme/plain-8b", bbh=0.8).rename(tmp_path / "against-70b.json")
    packed = lm_eval(bbh=0.1, config={"model_args": "pretrained=acme/plain-8b,load_in_4bit=True"})
    found = plan([plain, packed], 24)
    assert found["gib"] == pytest.approx(gib(None, params="8B", model_type="llm"), abs=0.01)
