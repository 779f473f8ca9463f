"""Looking up a model that is not on the Hub."""

import json
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from modelid.errors import ModelIdError
from modelid.research import research_model
from modelid.research.sources.web.judging import sizes_in_prose
from tests.research.builders import TINY
from tests.research.stand_in_web import HANG, feed, paper, provider, repository

ABSTRACT = "We present Zorbex-2, a language model with 13 billion parameters. It beats a 70B-parameter rival."
LISTED = {
    "id": "acme/zorbex-2",
    "name": "Zorbex 2",
    "open_weights": True,
    "modalities": {"input": ["text", "image"], "output": ["text"]},
    "limit": {"context": 200_000, "output": 8192},
    "cost": {"input": 0.2, "output": 0.6},
}


@pytest.fixture
def known(web):
    web.repositories = [repository("acme/Zorbex-2"), repository("fan/zorbex-2-ui", "A chat page", 40)]
    web.papers = [
        paper("Zorbex-2: A Small\n  Model", ABSTRACT),
        paper("Probing Zorbex-2", "Neural.", "2602.2"),
    ]
    web.providers = [provider("Acme", LISTED, {"id": "odd", "limit": "none"})]
    return web


def test_each_fact_names_its_source_and_a_size_from_prose_is_assumed(known, record):
    found = record("Zorbex-2", gpu="H100")
    assert (found["url"], found["paper"]) == (
        "https://github.com/acme/Zorbex-2",
        "http://arxiv.org/abs/2601.00001v1",
    )
    assert (found["params"], found["license"], found["type"]) == (13 * 10**9, "Apache-2.0", "llm")
    assert found["modalities"] == {"input": ["text", "image"], "output": ["text"]}
    sources = {
        "url": "GitHub",
        "paper": "arXiv",
        "license": "GitHub",
        "modalities": "models.dev",
        "params": "abstract",
    }
    assert all(source in found["basis"][fact]["source"] for fact, source in sources.items())
    assert found["basis"]["params"]["basis"] == found["basis"]["license"]["basis"] == "assumed"
    assert [lead["url"] for lead in found["leads"]] == [
        "https://acme.example/docs", "https://github.com/fan/zorbex-2-ui", "http://arxiv.org/abs/2602.2v1",
    ]  # fmt: skip
    assert (found["fit"]["fits"], found["install"], found["warnings"]) == (True, None, [])


@pytest.mark.parametrize(("name", "params"), [("Zorbex-2-1M", 13e9), ("Zorbex-2-7B-1M", 7e9)])
def test_a_context_length_in_the_name_is_no_size(known, record, name, params):
    assert record(name)["params"] == params


def test_only_the_name_is_sent_and_stderr_says_where(known, run, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_secret")
    result = run("research", "acme/Zorbex-2-7B", "--format", "json")
    assert json.loads(result.out)["params"] == 7 * 10**9
    assert "'Zorbex 2'" in result.err.splitlines()[0]
    assert result.err.splitlines()[0].count(known.url.removeprefix("http://")) == 3
    assert {service: query for service, (query, _) in known.requests.items()} == {
        "github": {"q": ["Zorbex 2 in:name"], "sort": ["stars"], "per_page": ["10"]},
        "arxiv": {"search_query": ['ti:"Zorbex 2"'], "max_results": ["10"]},
        "list": {},
    }
    assert "secret" not in str(known.requests)


@pytest.mark.parametrize(
    "typed",
    [
        "./zorbex",
        "runs/zorbex",
        "zorbex.pt",
        "zorbex.nsys-rep",
        "a/b/zorbex",
        "a\\zorbex",
        Path("zorbex"),
        "hf_abcdef",
    ],
)
def test_what_may_be_a_path_or_a_token_is_not_sent(known, typed):
    Path("runs").mkdir()
    with pytest.raises(ModelIdError):
        research_model(typed)
    assert not known.requests


def test_nothing_from_a_file_and_no_model_of_the_hub_is_sent(known, hub, save, record):
    record(hub.add("acme/zorbex", {"config.json": TINY}))
    record(save(TINY, "zorbex/config.json").parent.name)
    record("Qwen3-8B")
    record(save({"base_model_name_or_path": "acme/zorbex-2"}, "lora/adapter_config.json"), params="1B")
    record(
        save(
            {"traceEvents": [{"ph": "X", "cat": "cpu_op", "name": "aten::mm", "ts": 0, "dur": 1}]}, "t.json"
        ),
        params="1B",
    )
    hub.failure = (503, {}, b"")
    record("acme/zorbex-2", params="1B")
    assert not known.requests


@pytest.mark.parametrize("switch", ["--no-web", "MODELID_NO_WEB", "HF_HUB_OFFLINE"])
def test_each_switch_turns_it_off(known, run, monkeypatch, switch):
    flags = [switch] if switch.startswith("--") else monkeypatch.setenv(switch, "1") or []
    result = run("research", "Zorbex-2", *flags)
    assert (result.code, known.requests, result.err.count("\n")) == (1, {}, 1)


@pytest.mark.parametrize(
    ("service", "failure", "line"),
    [
        ("github", HANG, "GitHub timed out after 0.5 s"),
        ("github", (403, {"X-RateLimit-Remaining": "0"}, b"{}"), "GitHub's rate limit was reached"),
        ("github", (200, {}, b'{"items": []}'), "GitHub has nothing under that name"),
        ("github", (200, {}, b'{"message": "hello"}'), "GitHub gave an answer that was not understood"),
        ("github", (302, {"Location": "/elsewhere"}, b""), "GitHub answered HTTP 302"),
        ("arxiv", (503, {"Retry-After": "7"}, b""), "arXiv's rate limit was reached; try again in 7 s"),
        ("arxiv", (200, {}, b""), "arXiv gave an answer that was not understood"),
        ("arxiv", (200, {}, b"<html>Sign in</html>"), "arXiv gave an answer that was not understood"),
        (
            "arxiv",
            (200, {}, feed("<entry><id>http://arxiv.org/api/errors#x</id></entry>")),
            "arXiv gave an answer",
        ),
        ("list", (500, {}, b""), "models.dev answered HTTP 500"),
        ("list", (200, {}, b"[1, 2]"), "models.dev gave an answer that was not understood"),
        ("list", (200, {}, b"\xff\xfe"), "models.dev gave an answer that was not understood"),
    ],
)
def test_a_failure_is_one_line_and_the_other_services_still_count(
    known, record, monkeypatch, service, failure, line
):
    monkeypatch.setenv("MODELID_HUB_TIMEOUT", "0.5" if failure is HANG else "10")
    known.failures[service] = failure
    found = record("Zorbex-2", params="13B")
    assert [warning for warning in found["warnings"] if warning.startswith(line)] == found["warnings"][:1]
    assert bool(found["paper"]) == (service != "arxiv")
    assert len(known.requests) == 3


@pytest.mark.parametrize(
    "repositories",
    [
        [repository("one/zorbex", "A tool to sort photos")],
        [repository("one/zorbex", stars=12)],
        [repository("one/zorbex", stars=900), repository("two/Zorbex", stars=700)],
        [repository("one/zorbex", "Implementation of Zorbex, a language model, in PyTorch")],
        [repository("one/zorbex", fork=True)],
        [repository("one/zorbex-2")],
    ],
)
def test_a_doubtful_hit_is_only_a_lead(web, record, repositories):
    web.repositories = repositories
    web.papers = [paper("Zorbex: A Survey of Dwarf Galaxies", "We observe 3 billion stars.")]
    with pytest.raises(ModelIdError, match=r"a lead is <https://github\.com/one/zorbex.*--params"):
        record("Zorbex")
    found = record("Zorbex", params="1B")
    assert (found["url"], found["paper"], found["license"]) == (None, None, None)
    assert len(found["leads"]) == len(repositories) + 1


def test_the_papers_own_link_beats_stars_and_another_owners_model_is_not_taken(known, record):
    known.repositories.append(repository("lab/zorbex-2-code", None, 3, "NOASSERTION"))
    known.papers = [
        paper("Zorbex-2 Technical Report", ABSTRACT, comment="https://github.com/lab/zorbex-2-code.")
    ]
    found = record("Zorbex-2")
    assert (found["url"], found["license"]) == ("https://github.com/lab/zorbex-2-code", None)
    known.providers = []
    assert record("someone/Zorbex-2", params="1B")["paper"] is None


@pytest.mark.parametrize(
    ("text", "billions"),
    [
        ("Zorbex is a 1.3B-parameter model.", {1.3}),
        ("Zorbex has 671B total parameters, with 37B activated parameters.", {671}),
        ("We release Zorbex, with 7B, 13B and 70B parameters.", {7, 13, 70}),
        ("Zorbex ranges from 350 million to 2 billion parameters.", {0.35, 2}),
        ("Zorbex outperforms GPT-3 with its 175B parameters.", set()),
        ("Zorbex is trained on 2T tokens. PaLM has 540B parameters.", set()),
        ("Zorbex scales up to 30B parameters.", set()),
    ],
)
def test_only_the_models_own_sizes_are_read_from_prose(text, billions):
    assert sizes_in_prose("Zorbex", text) == {round(size * 1e9) for size in billions}


def test_a_family_of_sizes_has_a_page_without_memory(known, run):
    known.papers = [paper("Zorbex-2: Models", "Zorbex-2 has language models of 7B to 65B parameters.")]
    result = run("research", "Zorbex-2")
    assert (result.code, "several sizes: 7B, 65B" in result.err) == (0, True)
    assert "**VRAM Required**: unknown" in result.out


def test_a_hosted_model_gains_its_modalities_but_no_weights_or_code(web, record):
    web.providers = [provider("OpenAI", {**LISTED, "id": "gpt-4o", "name": "GPT-4o", "open_weights": False})]
    web.repositories = [repository("fan/gpt-4o")]
    web.papers = [paper("GPT-4o System Card", "GPT-4o is a neural model of 200B parameters.")]
    found = record("gpt-4o")
    assert (found["params"], found["license"], found["modalities"]["input"]) == (
        None,
        None,
        ["text", "image"],
    )
    assert found["paper"]
    assert "github" not in found["url"]


def test_a_services_text_stays_text(known, run):
    known.repositories = [repository("acme/Zorbex-2", "A language model <script> [a](b) \x1b[2J")]
    known.papers = [paper("On Zorbex-2 <img src=x>", "Neural.")]
    out = run("research", "Zorbex-2").out
    assert "script" in out
    assert not any(mark in MarkdownIt().render(out) for mark in ("<script", "<img", "<a ", "\x1b"))
