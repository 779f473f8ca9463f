"""Ask the three services about a name, and add what they surely say of it to a model's facts."""

import re
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from modelid.catalog.names import sizes_in
from modelid.errors import ModelIdError
from modelid.fields import format_params, parse_params
from modelid.research.facts import Lead, Modalities, ModelFacts
from modelid.research.model_types import type_in_name
from modelid.research.sourced import Sourced
from modelid.research.sources.card import shorten
from modelid.research.sources.hub import timeout_seconds
from modelid.research.sources.web import judging, replies
from modelid.research.sources.web.replies import (
    ARXIV,
    GITHUB,
    MODELS_DEV,
    CodeRepository,
    Paper,
    ProviderListing,
)
from modelid.research.sources.web.service import Service

T = TypeVar("T")

_LEADS_EACH = 3
_PROVIDERS_SHOWN = 4
# Under 10M it is a context length, as in Acme-7B-1M.
_PLAIN_SIZE = re.compile(r"[1-9][\d.]{0,4}[bt]|[1-9]\d[\d.]{0,3}m|0\.\d*[1-9]b")
_TYPE_OF_OUTPUT = {"text": "llm", "image": "image-gen", "video": "video-gen", "audio": "tts"}


def apply_web(facts: ModelFacts, typed: str, notify: Callable[[str], None]) -> None:
    """Look up the name that the user typed. A service that fails or finds nothing adds one warning."""
    owner, _, name = typed.rpartition("/")
    family = judging.without_size(name)
    timeout_seconds()  # a wrong setting is the user's fault to mend, and not a service's failure
    notify(
        f"{typed} is not on the Hub: sending {family!r} to {GITHUB.host} and {ARXIV.host}, and reading "
        f"the list at {MODELS_DEV.host} (--no-web turns this off)"
    )
    with ThreadPoolExecutor() as pool:
        asked_github = pool.submit(replies.search_github, family)
        asked_arxiv = pool.submit(replies.search_arxiv, family)
        asked_list = pool.submit(lambda: judging.own_listings(name, replies.list_models_dev()))
    repositories, papers = _hits(facts, GITHUB, asked_github), _hits(facts, ARXIV, asked_arxiv)
    listings = _hits(facts, MODELS_DEV, asked_list)

    is_closed = bool(facts.api_name or listings) and not any(listing.open_weights for listing in listings)
    paper = judging.own_paper(name, papers)
    # Repositories named after a closed model are other people's.
    may_have_code = not is_closed or judging.linked_repositories(paper)
    repository = judging.own_repository(owner, name, repositories, paper) if may_have_code else None
    if owner and not (repository or listings or facts.api_name):
        paper = None  # nothing ties a paper of that name to this owner
    _apply_listings(facts, listings)
    _apply_paper(facts, paper)
    _apply_repository(facts, repository)
    facts.leads += _leads(
        name, [r for r in repositories if r is not repository], [p for p in papers if p is not paper]
    )
    if paper or repository or listings:
        facts.is_found_on_web = True
        prose = " ".join(
            (paper.abstract if paper else "", f"{name}: {repository.description}" if repository else "")
        )
        _apply_type(facts, name, prose)
        if not is_closed:
            _apply_size(
                facts, name, prose, "its paper's abstract" if paper else "its repository's description"
            )


def _hits(facts: ModelFacts, service: Service, asked: Future[list[T]]) -> list[T]:
    try:
        hits = asked.result()
    except ModelIdError as error:
        facts.warnings.append(str(error))
        return []
    if not hits:
        facts.warnings.append(f"{service.name} has nothing under that name")
    return hits


def _apply_listings(facts: ModelFacts, listings: list[ProviderListing]) -> None:
    """Providers can disagree, so each fact is the one that most of them state."""
    if not listings:
        return
    source = MODELS_DEV.name
    stated = (
        one.modalities for one in listings if one.modalities.get("input") and one.modalities.get("output")
    )
    if modalities := _commonest([Modalities(one["input"], one["output"]) for one in stated]):
        facts.modalities = Sourced(modalities, "read", source)
    if license_name := _commonest([listing.license for listing in listings]):
        facts.license = Sourced(license_name, "read", source)
    context = _commonest([listing.limit.get("context") for listing in listings])
    if context and not any(feature.startswith("context") for feature in facts.features):
        facts.features.append(f"context up to {context:,.0f} tokens, by {source}")
    if any(listing.open_weights for listing in listings):
        facts.features.append(f"open weights, by {source}")
    providers = list({listing.provider: listing.provider_docs for listing in listings}.items())[
        :_PROVIDERS_SHOWN
    ]
    facts.features.append(f"served by {', '.join(name for name, _ in providers)}, by {source}")
    facts.leads += [
        Lead(source, f"{name}'s documentation", url) for name, url in providers if url.startswith("https://")
    ]


def _commonest(values: list[T | None]) -> T | None:
    return next((value for value, _ in Counter(filter(None, values)).most_common(1)), None)


def _apply_paper(facts: ModelFacts, paper: Paper | None) -> None:
    if paper:
        facts.paper = Sourced(paper.url, "read", f"{ARXIV.name}, {shorten(paper.title)}")
        facts.description = facts.description or Sourced(shorten(paper.abstract), "read", ARXIV.name)


def _apply_repository(facts: ModelFacts, repository: CodeRepository | None) -> None:
    if repository is None:
        return
    facts.url = Sourced(repository.url, "read", GITHUB.name)
    if repository.description:
        facts.description = facts.description or Sourced(shorten(repository.description), "read", GITHUB.name)
    if repository.license and (spdx := repository.license.spdx_id) and spdx != "NOASSERTION":
        why = f"that of its code on {GITHUB.name}; the weights may have another"
        facts.license = facts.license or Sourced(spdx, "assumed", why)


def _leads(name: str, repositories: list[CodeRepository], papers: list[Paper]) -> list[Lead]:
    family = judging.letters(judging.without_size(name))
    code = [Lead(GITHUB.name, shorten(f"{r.full_name} {r.description or ''}"), r.url) for r in repositories]
    written = [Lead(ARXIV.name, shorten(paper.title), paper.url) for paper in papers]
    named = ([lead for lead in leads if family in judging.letters(lead.title)] for leads in (code, written))
    return [lead for leads in named for lead in leads[:_LEADS_EACH]]


def _apply_type(facts: ModelFacts, name: str, prose: str) -> None:
    if facts.type_hint:
        return
    if named := type_in_name(name):
        facts.type_hint = Sourced(named, "assumed", "from its name")
    elif facts.modalities and (kind := _TYPE_OF_OUTPUT.get(facts.modalities.value.output[0])):
        facts.type_hint = Sourced(kind, "assumed", f"from what it gives, by {MODELS_DEV.name}")
    elif found := re.search(r"(vision[- ]language|multimodal)|language model", prose, re.IGNORECASE):
        facts.type_hint = Sourced("vlm" if found[1] else "llm", "assumed", f"its description says {found[0]}")


def _apply_size(facts: ModelFacts, name: str, prose: str, source: str) -> None:
    named = list(filter(_PLAIN_SIZE.fullmatch, sizes_in(name)))
    sizes = judging.sizes_in_prose(name, prose)
    if len(named) == 1:
        facts.params = Sourced(parse_params(named[0]), "assumed", "from its name")
    elif len(sizes) == 1:
        facts.params = Sourced(sizes.pop(), "assumed", f"from {source}")
    elif sizes:
        facts.warnings.append(f"{source} names several sizes: {', '.join(map(format_params, sorted(sizes)))}")
