"""Facts about a model that only an API is known to have."""

import re
from collections.abc import Iterator

from modelid.catalog.names import sizes_in
from modelid.research.costs.token_prices import Offer, current, offers_for_name
from modelid.research.facts import ModelFacts
from modelid.research.model_types import type_in_name
from modelid.research.sourced import Sourced
from modelid.research.sources.card import shorten


def hosted_facts(name: str) -> ModelFacts | None:
    """The facts of a model that an API sells by this name; None if no price is listed."""
    offers = offers_for_name(name)
    if not offers:
        return None
    first = offers[0]
    facts = ModelFacts(name, api_name=name, is_off_hub=True, warnings=list(_doubts(name, offers)))
    facts.url = Sourced(first.url, "read", "genai-prices") if first.url else None
    about = next((offer.description for offer in offers if offer.description), None)
    facts.description = Sourced(
        shorten(about or f"A model hosted by {first.vendor}."), "read", "genai-prices"
    )
    if kind := "image-gen" if first.makes_images else type_in_name(first.model_id):
        facts.type_hint = Sourced(kind, "derived", "from its name or its prices")
    else:
        facts.type_hint = Sourced("llm", "assumed", "priced by the token")
    if context := next((offer.context for offer in offers if offer.context), None):
        facts.features.append(f"context up to {context:,} tokens")
    return facts


def _doubts(name: str, offers: list[Offer]) -> Iterator[str]:
    first = offers[0]
    if first.model_id.lower() not in (name.lower(), re.split("[/:]", name.lower(), maxsplit=1)[-1]):
        yield f"{name} is priced as {first.vendor}'s {first.model_id}"
    if retired := [offer.vendor for offer in offers if offer.is_deprecated]:
        outcome = "left out" if current(offers) else "shown all the same"
        yield f"{name} is deprecated at {', '.join(retired)}, whose price is {outcome}"
    if size := min(sizes_in(name), default=None):
        yield f"its name says {size.upper()}, so its weights may be open; --params or a Hub id sizes it"
