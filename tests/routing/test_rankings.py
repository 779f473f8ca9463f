import pytest

from modelid.errors import ModelIdError
from modelid.routing import rank_roles

WEAK_TOOLS = {
    "tool_json_validity_rate": 0.8,
    "tool_selection_accuracy": 0.667,
    "tool_parameter_accuracy": 0.533,
}
STRONG_PLANS = {"graph_instruction_adherence": 1.0, "pace_emergency_compliance": 1.0}


@pytest.fixture
def pair(profile):
    return profile("caller-3b"), profile("planner-30b", **WEAK_TOOLS, **STRONG_PLANS)


def order(report, role):
    return [entry["model_id"] for entry in report.to_dict()["routing"][role]]


def test_roles_follow_their_capabilities_and_overlaps_are_admitted(pair, prose):
    report = rank_roles(pair)
    assert order(report, "supervisor") == ["planner-30b", "caller-3b"]
    assert order(report, "specialist") == ["caller-3b", "planner-30b"]
    for entries in report.to_dict()["routing"].values():
        assert all(0 <= entry["low"] < entry["score"] < entry["high"] <= 1 for entry in entries)
    assert report.to_dict()["routing"]["supervisor"][0]["too_close_to_call"] == ["caller-3b"]
    assert "too close to call against caller-3b" in prose(*pair)
    assert "The evidence is thin" in prose(*pair)


def test_more_trials_settle_a_close_call(profile, prose):
    many = {"tool_reliability": {"tests_run": 600, "recovery_tests": 60}}
    paths = profile("a", extra=many), profile("b", extra=many, **WEAK_TOOLS)
    assert rank_roles(paths).to_dict()["routing"]["specialist"][0]["too_close_to_call"] == []
    assert "clear of the rest" in prose(*paths)


def test_size_and_argument_order_earn_nothing(profile):
    paths = [profile("a-1b"), profile("b-400b")]
    routing = rank_roles(paths).to_dict()["routing"]
    assert routing == rank_roles(paths[::-1]).to_dict()["routing"]
    assert all(first["score"] == second["score"] for first, second in routing.values())


def test_a_missing_module_is_not_a_zero(profile, prose):
    path = profile(modules=("tool_reliability",))
    record = rank_roles(path).to_dict()
    assert record["routing"]["specialist"][0]["score"] == pytest.approx(0.973, abs=1e-3)
    assert record["routing"]["supervisor"] == []
    assert record["profiles"][0]["modules"]["bst"] is None
    assert record["profiles"][0]["capabilities"]["noise_filtering"] is None
    assert "missing, not zero" in prose(path)


def test_an_order_that_comes_from_missing_scores_is_pointed_out(profile, prose):
    tested = profile("tested", memory_reference_rate=0.1, bst_enrichment_compliance_rate=0.1)
    untested = profile("untested", modules=("tool_reliability",), tool_parameter_accuracy=0.867)
    assert order(rank_roles([tested, untested]), "specialist") == ["untested", "tested"]
    assert "the order comes from missing scores" in prose(tested, untested)


def test_the_best_of_a_weak_field_is_not_recommended(profile, prose):
    text = prose(profile(tool_json_validity_rate=0.2, tool_selection_accuracy=0.2, tool_parameter_accuracy=0))
    assert "Look for a better specialist" in text
    assert "No ranked model scores well enough for JSON output" in text


def test_a_task_goes_to_the_next_model_when_the_leader_is_weak_at_it(profile, prose):
    leader = profile("leader", memory_noise_discrimination=1.0, context_instruction_compliance_at_4k=0.6)
    assert "Give long prompts (context_instruction_compliance_at_4k 0.875) to other" in prose(
        leader, profile("other")
    )


def test_models_are_placed_against_both_references(profile):
    like_large = profile(modules=("tool_reliability",), tool_recovery_rate=0.333, **WEAK_TOOLS)
    entry = rank_roles(like_large).to_dict()["profiles"][0]
    leads = entry["capabilities"]["precision_operations"]["lead_over"]
    assert leads == pytest.approx({"Qwen3-4B": -0.307, "Qwen3-14B": 0.027}, abs=1e-3)
    assert entry["resembles"] == "Qwen3-14B"


def test_two_files_of_one_model_stay_apart_and_one_file_counts_once(profile, prose):
    first, second = profile("twin"), profile("twin", **WEAK_TOOLS)
    assert order(rank_roles([first, second, first]), "specialist") == ["twin", "twin"]
    assert f"Specialist: twin ({first})" in prose(first, second)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("w.toml", "[roles.supervisor]\nprecision_operations = 1"),
        ("w.json", {"roles": {"supervisor": {"precision_operations": 3, "strategic_reasoning": 0}}}),
        ("w.json", {"capabilities": {"strategic_reasoning": {"tool_parameter_accuracy": 1}}}),
    ],
)
def test_weights_can_be_overridden(pair, write, name, content):
    report = rank_roles(pair, weights=write(name, content))
    assert order(report, "supervisor")[0] == "caller-3b"
    assert report.to_dict()["routing"]["utility"] == rank_roles(pair).to_dict()["routing"]["utility"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("[roles", "invalid TOML"),
        ("[supervisor]", "unknown key supervisor; expected one of"),
        ("[roles.boss]", "unknown key roles.boss"),
        ("roles = 1", "roles is 1; expected a table"),
        ("[roles.utility]\ncontext_utilization = 1", "did you mean context_utilisation"),
        ("[roles.utility]\nnoise_filtering = -1", "roles.utility.noise_filtering is -1"),
        ("[roles.utility]\nnoise_filtering = 0", "at least one weight above 0"),
        ("[capabilities.noise_filtering]\ncontext_degradation_threshold_tokens = 1", "unknown key"),
        ("minimum_coverage = 2", "minimum_coverage is 2"),
    ],
)
def test_bad_weights_are_refused(profile, write, content, cause):
    with pytest.raises(ModelIdError, match=rf"w\.toml: .*{cause}"):
        rank_roles(profile(), weights=write("w.toml", content))
