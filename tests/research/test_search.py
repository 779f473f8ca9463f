"""`modelid search`, with the real client against a stand-in Hub."""

import json

import pytest

from modelid.research import search_models


@pytest.fixture
def stocked(hub):
    for n in range(8):
        task = "text-to-speech" if n % 2 else "text-generation"
        counts = {"total": 7 * 10**9, "parameters": {}}
        dates = {"lastModified": f"2026-01-0{n + 1}T00:00:00.000Z"}
        hub.add(
            f"acme/model-{n}",
            pipeline_tag=task,
            downloads=1000 * n,
            likes=50 - n,
            safetensors=counts,
            **dates,
        )
    return hub


def numbers(hits):
    return [int(hit.id[-1]) for hit in hits]


def test_results_are_filtered_sorted_and_limited_across_pages(stocked):
    assert numbers(search_models(limit=5)) == [7, 6, 5, 4, 3]
    assert numbers(search_models(task="tts", sort="likes")) == [1, 3, 5, 7]
    assert numbers(search_models("model-2", sort="last_modified")) == [2]


@pytest.mark.parametrize(
    ("task", "sent"),
    [
        ("llm", "text-generation"),
        ("code", "text-generation"),
        ("VLM", "image-text-to-text"),
        ("image-gen", "text-to-image"),
        ("embedding", "feature-extraction"),
        ("sentence-similarity", "sentence-similarity"),
        ("fill-mask", "fill-mask"),
    ],
)
def test_types_become_the_hubs_tasks(hub, task, sent):
    assert search_models(task=task) == []
    assert hub.requests[0][1]["pipeline_tag"] == [sent]


def test_the_table_and_the_json(stocked, run):
    stocked.add("acme/model-\x1b[2J", downloads=5_000_000, gated="auto")
    lines = run("search", "model", "--limit", "2").out.splitlines()
    assert [line.split() for line in lines[1:]] == [
        ["5M", "-", "-", "-", r"acme/model-\x1b[2J", "(gated)"],
        ["7K", "43", "7B", "tts", "acme/model-7"],
    ]
    assert json.loads(run("search", "model-3", "--format", "json").out)[0]["modified"] == "2026-01-04"


def test_no_match_is_not_a_failure(hub, run):
    result = run("search", "nothing", "here")
    assert (result.code, result.out) == (0, "")
    assert "No model matches" in result.err
    assert hub.requests[0][1]["search"] == ["nothing here"]


@pytest.mark.parametrize(
    ("failure", "words"),
    [
        ((429, {"Retry-After": "42"}, b""), "rate limit was reached (HTTP 429); try again in 42 s"),
        ((429, {"RateLimit": '"api";r=0;t=55'}, b""), "try again in 55 s"),
        ((403, {}, b"no"), "refused"),
        ((503, {}, b""), "HTTP 503"),
        ((200, {}, b"<html>Sign in</html>"), "not understood"),
        ((200, {}, b'{"error": "x"}'), "not understood"),
        (None, "timed out"),
    ],
)
@pytest.mark.parametrize("command", [("search", "x"), ("research", "acme/x")])
def test_trouble_on_the_hub_is_one_line_and_one_request(hub, run, monkeypatch, command, failure, words):
    hub.failure, hub.hangs = failure, failure is None
    monkeypatch.setenv("MODELID_HUB_TIMEOUT", "0.3" if hub.hangs else "30")
    result = run(*command)
    assert (result.code, result.out, result.err.count("\n")) == (1, "", 1)
    assert words in result.err
    assert len(hub.requests) <= 1


def test_a_hub_that_is_down_cannot_be_reached(hub, run):
    hub.shutdown()
    hub.server_close()
    assert "cannot be reached" in run("search", "x").err


@pytest.mark.parametrize("option", [("--limit", "0"), ("--sort", "size"), ("--task", "a/b")])
def test_a_wrong_option_is_a_wrong_call(hub, run, option):
    result = run("search", *option)
    assert (result.code, option[0] in result.err, hub.requests) == (2, True, [])
