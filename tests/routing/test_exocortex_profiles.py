import pytest

from modelid.errors import ModelIdError
from modelid.routing import rank_roles
from modelid.routing.profiles.size import stated_size_of


def test_status_follows_the_modules_that_ran(profile, load_profile):
    assert load_profile(profile()).status == "measured"
    assert load_profile(profile(modules=("bst",))).status == "partial"
    assert load_profile(profile(modules=())).status == "empty"


@pytest.mark.parametrize(
    ("document", "status", "named"),
    [
        ({"raw_metrics": {}}, "empty", "empty"),
        ({"raw_metrics": {"new_sweep": {"breaks": 0}}}, "empty", "empty"),
        ({"raw_metrics": {"bst": {"error": "timed out"}}}, "empty", "empty"),
        (
            {"raw_metrics": {"_source": "observation", "bst": {"compliance_rate": 1}}},
            "estimated",
            "estimated",
        ),
        ({"raw_metrics": {"bst": {"_source": "guess", "compliance_rate": "high"}}}, "estimated", "estimated"),
        (
            {"eval_method": "self-assessment", "tool_reliability": {"json_validity": ">99%"}},
            "estimated",
            "self-assessed",
        ),
    ],
)
def test_unmeasured_profiles_are_named_and_not_ranked(write, prose, document, status, named):
    path = write("p.json", {"model_id": "m"} | document)
    record = rank_roles(path).to_dict()
    assert record["profiles"][0]["status"] == status
    assert record["routing"] == {"supervisor": [], "specialist": [], "utility": []}
    assert f"m is {named}" in prose(path)


def test_one_estimated_module_counts_as_missing(profile, load_profile):
    loaded = load_profile(profile(extra={"bst": {"_source": "guess"}}))
    assert loaded.missing_modules == ["bst"]
    assert "estimates" in loaded.notes[0]


def test_short_keys_nested_runs_and_own_trial_counts(write, load_profile):
    standard = {
        "json_validity": 0.9,
        "tool_selection": "80%",
        "recovery_rate": 0.5,
        "tests_run": 40,
        "recovery_tests": 6,
    }
    raw = {
        "tool_reliability": {"harmony_fixtures": {"json_validity": 0.1}, "standard_fixtures": standard},
        "pace_calibration": {"self_recovery": 0.75, "emergency_compliance": None},
    }
    readings = load_profile(write("p.json", {"model_id": "m", "raw_metrics": raw})).readings
    assert {key: (reading.value, reading.items) for key, reading in readings.items()} == {
        "tool_json_validity_rate": (0.9, 40),
        "tool_selection_accuracy": (0.8, 40),
        "tool_recovery_rate": (0.5, 6),
        "pace_self_recovery_rate": (0.75, 8),
    }


def test_a_misspelt_metric_is_pointed_out(write):
    path = write("p.json", {"model_id": "m", "raw_metrics": {"memory": {"memory_refrence_rate": 1}}})
    assert "did you mean memory_reference_rate?" in rank_roles(path).to_dict()["warnings"][0]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_windows_encodings(tmp_path, encoding, load_profile):
    path = tmp_path / "p.json"
    path.write_text('{"model_id": "café", "raw_metrics": {}}', encoding=encoding)
    assert load_profile(path).model_id == "café"


@pytest.mark.parametrize("value", [1.2, -0.1, 80, float("nan"), 10**400, True, "high", [1]])
def test_a_bad_rate_names_the_file_and_key(profile, value):
    path = profile(tool_parameter_accuracy=value)
    with pytest.raises(
        ModelIdError, match=rf"{path.name}: raw_metrics.tool_reliability.tool_parameter_accuracy is"
    ):
        rank_roles(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("{", "invalid JSON"),
        ("[" * 100_000, "invalid JSON"),
        ([1], "expected a JSON object"),
        ({"traceEvents": []}, "not an eval result: expected the results of lm-evaluation-harness"),
        ({"model_id": "m"}, "no raw_metrics key"),
        ({"model_id": 3, "raw_metrics": {}}, "model_id is 3"),
        ({"model_id": "m", "raw_metrics": [1]}, "raw_metrics is"),
        ({"model_id": "m", "raw_metrics": {"bst": 1}}, "raw_metrics.bst is 1"),
        ({"model_id": "m", "raw_metrics": {"pace": {}, "pace_calibration": {}}}, "twice"),
        (
            {"model_id": "m", "raw_metrics": {"_source": "x", "bst": {"compliance_rate": 7}}},
            "compliance_rate is 7",
        ),
        ('{"model_id": "a", "model_id": "b"}', "model_id appears twice"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_file_that_is_no_profile_is_refused(write, content, cause):
    with pytest.raises(ModelIdError, match=rf"bad\.json: .*{cause}"):
        rank_roles(write("bad.json", content))


@pytest.mark.parametrize(
    ("module", "values", "key"),
    [
        ("tool_reliability", {"tests_run": 0}, "tests_run"),
        ("tool_reliability", {"tests_run": 2.5}, "tests_run"),
        ("tool_reliability", {"json_validity": 0.2}, "json_validity"),
        ("tool_reliability", {"tool_failure_distribution": {"syntax": 67}}, "syntax"),
        ("bst", {"bst_domains_where_enrichment_hurts": "codegen"}, "hurts"),
        ("bst", {"bst_improvement_over_baseline": -2}, "baseline"),
    ],
)
def test_other_bad_values_name_their_key(profile, module, values, key, load_profile):
    with pytest.raises(ModelIdError, match=f"{key} is "):
        load_profile(profile(extra={module: values}))


@pytest.mark.parametrize(
    ("model_id", "size"),
    [
        ("org-2b/chat3.5-35b-a3b", (35e9, 3e9)),
        ("chat2.5-14B-instruct-1m", (14e9, None)),
        ("TinyLlama-1.1B-intermediate-step-1431k-3T", (1.1e9, None)),
        ("gla-1.3B-100B", (1.3e9, None)),
        ("chat-1m-7b", (7e9, None)),
        ("chat:0.6b", (6e8, None)),
        ("mix-8x7b-q4_k_m.gguf", (56e9, None)),
        ("chat-8bit", None),
        ("Scout-17B-16E-Instruct", None),
    ],
)
def test_size_is_read_from_the_name(model_id, size):
    found = stated_size_of(model_id)
    assert (found and (found.params, found.active)) == size


def test_comments_and_trailing_commas_are_read_and_pointed_at(write):
    text = """{"model_id": "a//b, }", /* two
    lines */ "raw_metrics": {  // measured on Monday
      "pace": {"self_recovery": 0.75,},  # the rest failed
    },}"""
    record = rank_roles(write("p.json", text)).to_dict()
    assert record["profiles"][0]["model_id"] == "a//b, }"
    assert record["profiles"][0]["modules"]["pace_calibration"]["pace_self_recovery_rate"]["value"] == 0.75
    assert "line 1 has a comment" in record["warnings"][0]
    with pytest.raises(ModelIdError, match="line 3 column"):
        rank_roles(write("p.json", text.replace("0.75", "0.7.5")))


@pytest.mark.parametrize("word", ["n/a", "N/A", "-", "", "not run"])
def test_a_word_for_not_measured_counts_as_missing(profile, word, load_profile):
    loaded = load_profile(profile(tool_recovery_rate=word))
    assert "tool_recovery_rate" not in loaded.readings
    assert loaded.notes == (
        f'raw_metrics.tool_reliability.tool_recovery_rate is "{word}", and counts as missing',
    )


def test_the_profiles_own_notes_are_shown(profile, prose):
    path = profile(
        top={"profile_notes": {"template": ["Old chat\ntemplate."]}}, extra={"bst": {"_note": "Hot day."}}
    )
    assert rank_roles(path).to_dict()["profiles"][0]["notes"] == [
        {"key": "raw_metrics.bst._note", "text": "Hot day."},
        {"key": "profile_notes.template", "text": "Old chat template."},
    ]
    assert "- profile_notes.template: Old chat template." in prose(path)


def test_subfolders_are_read_and_what_is_skipped_is_named(profile, write, tmp_path):
    (tmp_path / "later/fixtures").mkdir(parents=True)
    profile("top")
    profile("below").rename(tmp_path / "later/below.JSON")
    write("later/fixtures/items.json", [{"prompt": "hello"}])
    (tmp_path / "loop").symlink_to(tmp_path)
    record = rank_roles(tmp_path).to_dict()
    assert [entry["model_id"] for entry in record["profiles"]] == ["top", "below"]
    assert "loop (a link to a folder)" in record["warnings"][0]
    assert "items.json (no eval result)" in record["warnings"][0]
    (tmp_path / "later/below.JSON").unlink()
    with pytest.raises(ModelIdError, match="holds no eval result"):
        rank_roles(tmp_path / "later")
