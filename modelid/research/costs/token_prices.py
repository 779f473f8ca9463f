"""What hosted APIs charge for a model, from the prices bundled with genai-prices."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

from genai_prices import Usage
from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, Provider, TieredPrices

# The assumed benchmark. Prices can step up with a request's length, so one request is priced and multiplied.
_REQUESTS = 100
_INPUT_TOKENS, _OUTPUT_TOKENS = 1000, 500
_AUDIO_SECONDS, _CHARACTERS = 30, 500

_HUB_ROUTE = "huggingface_"
_NOT_APIS = ("cursor", "github-copilot")
_RATE_UNITS = {
    "input_mtok": "per million tokens in",
    "output_mtok": "per million out",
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
    """One vendor's price for a model, and for the assumed benchmark on it."""

    vendor: str
    model_id: str
    rates: str
    workload: str
    usd_total: float
    key_names: tuple[str, ...]
    is_hub_route: bool
    url: str | None
    description: str | None
    context: int | None


def offers_for_repo(repo: str) -> list[Offer]:
    """Offers under exactly this Hugging Face id: a fine-tune is not the model that it is named after."""
    return _priced(
        [(p, m) for p in get_snapshot().providers for m in p.models if m.id.lower() == repo.lower()]
    )


def offers_for_name(name: str) -> list[Offer]:
    """Offers for a name such as `gpt-4o`, `gpt-4o-2024-08-06` or `openai/gpt-4o`, its maker's first."""
    providers = [p for p in get_snapshot().providers if not p.id.startswith(_HUB_ROUTE)]
    wanted = name.lower()
    prefix, *rest = re.split("[/:]", wanted, maxsplit=1)
    if rest and (makers := [p for p in providers if p.id == prefix]):
        bare = rest[0]
    else:
        makers = [
            p for p in providers if "/" not in wanted and p.model_match and p.model_match.is_match(wanted)
        ]
        bare = wanted
    found = [(p, model) for p in makers[:1] if (model := p.find_model(bare))]
    names = {wanted, bare, *(f"{p.id}/{bare}" for p, _ in found)}
    listed = {p.id for p, _ in found}
    found += [(p, m) for p in providers if p.id not in listed for m in p.models if m.id.lower() in names]
    return _priced(found)


def _priced(found: list[tuple[Provider, ModelInfo]]) -> list[Offer]:
    offers = (_offer(provider, model) for provider, model in found if provider.id not in _NOT_APIS)
    return [offer for offer in offers if offer]


def _offer(provider: Provider, model: ModelInfo) -> Offer | None:
    prices = model.get_prices(datetime.now(UTC))
    stated = {key: price for key in _RATE_UNITS if (price := vars(prices).get(key))}
    if "input_mtok" in stated:
        replies = _OUTPUT_TOKENS if "output_mtok" in stated else 0
        usage = Usage(input_tokens=_INPUT_TOKENS, output_tokens=replies)
        request = f"{_INPUT_TOKENS:,} tokens in" + (f" and {replies:,} out" if replies else "")
    elif "input_mchars" in stated:
        usage, request = Usage(input_characters=_CHARACTERS), f"{_CHARACTERS} characters"
    elif "audio_hours" in stated:
        usage = Usage(audio_seconds=_AUDIO_SECONDS, input_audio_seconds=_AUDIO_SECONDS)
        request = f"{_AUDIO_SECONDS} s of audio"
    elif "input_document_kpages" in stated:
        usage, request = Usage(input_document_pages=1), "one page"
    else:
        return None  # A model with no price is not known to be free.
    rates = {key: price.base if isinstance(price, TieredPrices) else price for key, price in stated.items()}
    return Offer(
        vendor=provider.name,
        model_id=model.id,
        rates=", ".join(f"${float(rate):g} {_RATE_UNITS[key]}" for key, rate in rates.items()),
        workload=f"{_REQUESTS} requests of {request}",
        usd_total=float(_REQUESTS * prices.calc_price(usage)["total_price"]),
        key_names=_KEY_NAMES.get(provider.id, (f"{provider.id.upper().replace('-', '_')}_API_KEY",)),
        is_hub_route=provider.id.startswith(_HUB_ROUTE),
        url=provider.pricing_urls[0] if provider.pricing_urls else None,
        description=model.description,
        context=model.context_window,
    )
