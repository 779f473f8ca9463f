"""What hosted APIs charge for a model, from the prices bundled with genai-prices."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from genai_prices import Usage
from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, ModelPrice, Provider, TieredPrices

from modelid.catalog.names import publishers, sizes_in
from modelid.research.costs.benchmark import INPUT_TOKENS, OUTPUT_TOKENS, REQUESTS, text_request

# One request of a model that does not work on text.
_AUDIO_SECONDS, _CHARACTERS = 30, 500
_PROMPT_TOKENS, _IMAGE_TOKENS = 50, 1290  # Gemini 2.5 Flash Image bills this many for 1024×1024
_HALF_HOURS = 48

_HUB_ROUTE = "huggingface_"
_NOT_APIS = ("cursor", "github-copilot")
# Open weights that genai-prices lists under their maker, whose own API does not serve them.
_NOT_SERVED = {"openai": ("gpt-oss",)}
_RATE_UNITS = {
    "input_mtok": "per million tokens in",
    "output_mtok": "per million out",
    "output_image_mtok": "per million of an image",
    "input_mchars": "per million characters",
    "audio_hours": "per hour of audio",
    "input_document_kpages": "per thousand pages",
}
# Any one of these will do. Other vendors use NAME_API_KEY.
_KEY_NAMES = {
    "aws": ("AWS_BEARER_TOKEN_BEDROCK", "AWS_ACCESS_KEY_ID"),
    "azure": ("AZURE_OPENAI_API_KEY", "AZURE_API_KEY"),
    "cloudflare": ("CLOUDFLARE_API_TOKEN",),
    "cohere": ("CO_API_KEY", "COHERE_API_KEY"),
    "databricks": ("DATABRICKS_TOKEN",),
    "google": ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    "modal": ("MODAL_TOKEN_SECRET",),
    "moonshotai": ("MOONSHOT_API_KEY",),
    "voyageai": ("VOYAGE_API_KEY",),
    "x-ai": ("XAI_API_KEY",),
}


@dataclass(frozen=True)
class Offer:
    """One vendor's price for a model, and for the assumed benchmark on it, at the dearest hour of the day."""

    vendor: str
    model_id: str
    rates: str
    workload: str
    usd_total: float
    usd_per_million_tokens: float | None
    makes_images: bool
    is_deprecated: bool
    key_names: tuple[str, ...]
    is_hub_route: bool
    url: str | None
    description: str | None
    context: int | None


def current(offers: list[Offer]) -> list[Offer]:
    """The offers that are not deprecated."""
    return [offer for offer in offers if not offer.is_deprecated]


def offers_for_repo(repo: str) -> list[Offer]:
    """Offers for a Hugging Face id.

    Vendors spell a publisher their own way, so its models go by their names alone. Anyone else's must match
    in full: a fine-tune is not the model that it is named after.
    """
    owner, _, name = repo.lower().rpartition("/")
    is_publisher = owner in publishers()
    found = []
    for provider in get_snapshot().providers:
        models = [model for model in provider.models if model.id.lower() == repo.lower()]
        if is_publisher:
            models += [model for model in provider.models if model.id.lower().rpartition("/")[2] == name]
            models += _makers_model(provider, name) if owner.startswith(provider.id) else []
        found += [(provider, model) for model in models]
    return _priced(found)


def offers_for_name(name: str) -> list[Offer]:
    """Offers for a name such as `gpt-4o`, `gpt-4o-2024-08-06` or `openai/gpt-4o`, its maker's first."""
    providers = [p for p in get_snapshot().providers if not p.id.startswith(_HUB_ROUTE)]
    wanted = name.lower()
    maker, bare = _maker(wanted, providers)
    found = [(maker, model) for model in _makers_model(maker, bare)] if maker else []
    names = {wanted, bare, *(f"{p.id}/{bare}" for p, _ in found)}
    return _priced(found + [(p, m) for p in providers for m in p.models if m.id.lower() in names])


def _maker(name: str, providers: list[Provider]) -> tuple[Provider | None, str]:
    """The vendor that a name belongs to, and the name without that vendor's prefix."""
    prefix, *rest = re.split("[/:]", name, maxsplit=1)
    if rest and (named := next((p for p in providers if p.id == prefix), None)):
        return named, rest[0]
    matching = (p for p in providers if "/" not in name and p.model_match and p.model_match.is_match(name))
    return next(matching, None), name


def _makers_model(maker: Provider, name: str) -> list[ModelInfo]:
    """The maker's model of this name, if the name states no other size.

    Vendors match names by their start, which would price `deepseek-r1:8b` as the whole of R1.
    """
    model = maker.find_model(name)
    return [model] if model and sizes_in(name) <= sizes_in(model.id) else []


def _priced(found: list[tuple[Provider, ModelInfo]]) -> list[Offer]:
    """One offer for each vendor: the first that is not deprecated, if it has one."""
    by_vendor: dict[str, Offer] = {}
    for provider, model in found:
        is_served = provider.id not in _NOT_APIS and not model.id.startswith(_NOT_SERVED.get(provider.id, ()))
        offer = _offer(provider, model) if is_served else None
        if offer and by_vendor.setdefault(provider.id, offer).is_deprecated and not offer.is_deprecated:
            by_vendor[provider.id] = offer
    offers = list(by_vendor.values())
    # A reseller that lists only an image model's text prices would seem many times cheaper than it is.
    return [offer for offer in offers if offer.makes_images] or offers


def _offer(provider: Provider, model: ModelInfo) -> Offer | None:
    today = _prices_today(model)
    stated = _rates(today[0])
    makes_images = "output_image_mtok" in stated
    if not (request := _request(stated)):
        return None  # A model with no price is not known to be free.
    usage, words = request
    # Prices can step up with a request's length, so one request is priced and multiplied.
    costs = [float(prices.calc_price(usage)["total_price"]) for prices in today]
    dearest, cheapest = (_rates(today[costs.index(pick(costs))]) for pick in (max, min))
    rates = _in_words(dearest)
    rates += f" at peak hours; otherwise {_in_words(cheapest)}" if cheapest != dearest else ""
    generated = next(
        (key for key in ("output_image_mtok", "output_mtok", "input_mtok") if key in dearest), ""
    )
    return Offer(
        vendor=provider.name,
        model_id=model.id,
        rates=rates + ("; deprecated" if model.deprecated else ""),
        workload=f"{REQUESTS} requests of {words}",
        usd_total=REQUESTS * max(costs),
        usd_per_million_tokens=dearest.get(generated),
        makes_images=makes_images,
        is_deprecated=bool(model.deprecated),
        key_names=_KEY_NAMES.get(provider.id, (f"{provider.id.upper().replace('-', '_')}_API_KEY",)),
        is_hub_route=provider.id.startswith(_HUB_ROUTE),
        url=provider.pricing_urls[0] if provider.pricing_urls else None,
        description=model.description,
        context=model.context_window,
    )


def _prices_today(model: ModelInfo) -> list[ModelPrice]:
    """Each price that applies at some time today, so that the answer does not depend on when it is asked."""
    midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    prices = (model.get_prices(midnight + timedelta(minutes=30 * n)) for n in range(_HALF_HOURS))
    return list({id(price): price for price in prices}.values())


def _rates(prices: ModelPrice) -> dict[str, float]:
    stated = {key: price for key in _RATE_UNITS if (price := vars(prices).get(key))}
    return {
        key: float(price.base if isinstance(price, TieredPrices) else price) for key, price in stated.items()
    }


def _in_words(rates: dict[str, float]) -> str:
    return ", ".join(f"${rate:g} {_RATE_UNITS[key]}" for key, rate in rates.items())


def _request(rates: dict[str, float]) -> tuple[Usage, str] | None:
    """One request of the benchmark, in the units that the model is priced in."""
    if "output_image_mtok" in rates:
        usage = Usage(
            input_tokens=_PROMPT_TOKENS, output_tokens=_IMAGE_TOKENS, output_image_tokens=_IMAGE_TOKENS
        )
        return usage, f"{_PROMPT_TOKENS} tokens in and an image of {_IMAGE_TOKENS:,} out"
    if "input_mtok" in rates:
        replies = OUTPUT_TOKENS if "output_mtok" in rates else 0
        return Usage(input_tokens=INPUT_TOKENS, output_tokens=replies), text_request(replies)
    if "input_mchars" in rates:
        return Usage(input_characters=_CHARACTERS), f"{_CHARACTERS} characters"
    if "audio_hours" in rates:
        usage = Usage(audio_seconds=_AUDIO_SECONDS, input_audio_seconds=_AUDIO_SECONDS)
        return usage, f"{_AUDIO_SECONDS} s of audio"
    return (Usage(input_document_pages=1), "one page") if "input_document_kpages" in rates else None
