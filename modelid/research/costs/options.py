"""Every way to run one benchmark, cheapest first, and why the other providers are out."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from modelid.cost import Gpu
from modelid.fields import format_params
from modelid.research.costs.benchmark import run_benchmark
from modelid.research.costs.credentials import Credentials
from modelid.research.costs.price_list import PriceList, Provider, is_stale
from modelid.research.deployment import Deployment
from modelid.research.facts import ModelFacts
from modelid.research.fit import Fitter
from modelid.research.hardware import MAX_GPUS, Hardware
from modelid.research.rounding import rounded_up, three_figures
from modelid.research.sizing import Sizer
from modelid.research.sourced import Sourced

if TYPE_CHECKING:
    from modelid.research.costs.token_prices import Offer

DIRECT_API = "Direct API"
SERVERLESS = "HF Inference API"


@dataclass(frozen=True)
class Option:
    """One way to run the benchmark. A hosted API has no GPU, a count of 0 and no hourly price.

    Attributes:
        usd_per_hour: For all `count` GPUs together.
        benchmark: The work that `usd_total` pays for. GPUs take `minutes` over it, `batch` requests at once.
        tight: The model leaves so little of the GPUs' memory free that it may not fit.
        vendor: Whose API it is.
        note: Token prices, or how many machines the GPUs are in.
        tokens_per_second: Expected of one stream of text, with its ceiling in `max_tokens_per_second`.
        usd_per_million_tokens: Of generated tokens: an API's price, or the GPUs' at the benchmark's batch.
        price_is_stale: Whether `price_date` is over six months ago.
    """

    provider: str
    gpu: str | None
    count: int
    usd_per_hour: float | None
    usd_total: float
    benchmark: str
    minutes: float | None = None
    batch: int | None = None
    gib_per_gpu: float | None = None
    tight: bool | None = None
    vendor: str | None = None
    note: str | None = None
    tokens_per_second: float | None = None
    max_tokens_per_second: float | None = None
    usd_per_million_tokens: float | None = None
    price_source: str | None = None
    price_date: str | None = None
    price_is_stale: bool | None = None


@dataclass(frozen=True)
class ProviderStatus:
    """A provider's standing for this model.

    Attributes:
        reason: Why it has no option.
        plan: Its free credit or subscription, which no price includes.
        tokens: The environment variables that it needs.
        has_tokens: Whether they are set; None unless that was checked.
    """

    name: str
    reason: str | None
    plan: str | None
    tokens: str
    has_tokens: bool | None


@dataclass(frozen=True)
class Need:
    """The model that is to be hosted, and how."""

    sizer: Sizer
    deployment: Deployment


def compare_providers(
    need: Need | None,
    facts: ModelFacts,
    prices: PriceList,
    credentials: Credentials | None,
) -> tuple[tuple[Option, ...], tuple[ProviderStatus, ...]]:
    """Every option for the benchmark, cheapest first, and the standing of each provider."""
    offers = _offers(facts)
    options, status = _direct_api([offer for offer in offers if not offer.is_hub_route], credentials)
    statuses = [status]
    for name, provider in prices.providers.items():
        if name == SERVERLESS:
            found, reason = _serverless(facts.served, offers)
        else:
            found, reason = _rented(name, provider, prices.gpus, need)
        missing = [token for token in provider.tokens if not credentials.has(token)] if credentials else []
        if found and missing:
            found, reason = [], f"{' and '.join(missing)} not set"
        options += found
        has_tokens = not missing if credentials else None
        statuses.append(
            ProviderStatus(name, reason, provider.plan, " and ".join(provider.tokens), has_tokens)
        )
    # The sort is stable, so equal prices keep the order of the price list.
    options.sort(key=lambda option: option.usd_total)
    return tuple(options), tuple(statuses)


def _offers(facts: ModelFacts) -> "list[Offer]":
    if not facts.api_name and not facts.repo:
        return []
    # Loading the token prices takes about a second, which a local model need not pay.
    from modelid.research.costs.token_prices import current, offers_for_name, offers_for_repo

    if facts.api_name:
        offers = offers_for_name(facts.api_name)
        return current(offers) or offers
    return current(offers_for_repo(str(facts.repo)))


def _direct_api(
    offers: "list[Offer]", credentials: Credentials | None
) -> tuple[list[Option], ProviderStatus]:
    usable = [o for o in offers if credentials is None or any(map(credentials.has, o.key_names))]
    options = [_api_option(DIRECT_API, offer) for offer in usable]
    keys = " or ".join(dict.fromkeys(name for offer in usable or offers for name in offer.key_names))
    reason = None if usable else f"{keys} not set" if offers else "no token price is listed for this model"
    has_tokens = bool(usable) if credentials else None
    return options, ProviderStatus(DIRECT_API, reason, None, keys or "a vendor's key", has_tokens)


def _api_option(provider: str, offer: "Offer") -> Option:
    return Option(
        provider,
        None,
        0,
        None,
        round(offer.usd_total, 6),
        offer.workload,
        vendor=offer.vendor,
        note=offer.rates,
        usd_per_million_tokens=offer.usd_per_million_tokens,
        price_source="genai-prices",
    )


def _serverless(served: bool | None, offers: "list[Offer]") -> tuple[list[Option], str | None]:
    if served is None:
        return [], "unknown, as the Hub has not said whether it serves this model"
    if not served:
        return [], "the Hub does not serve this model"
    if not (routes := [offer for offer in offers if offer.is_hub_route]):
        return [], "the Hub serves this model, but it is paid for by use and no price is listed"
    return [_api_option(SERVERLESS, min(routes, key=lambda offer: offer.usd_total))], None


def _rented(
    name: str, provider: Provider, gpus: dict[str, Gpu], need: Need | None
) -> tuple[list[Option], str | None]:
    if need is None:
        return [], "no weights are known to host"
    if provider.max_params and need.sizer.params.value > provider.max_params:
        return [], f"only for models up to {format_params(provider.max_params)}"
    if not provider.usd_per_hour:
        return [], "it has no prices"
    dtypes, framework = need.deployment.weight_format.value.gpu_dtypes, need.deployment.framework.value
    cards = [
        Hardware(gpu, gpus[gpu], 1, Sourced(gpus[gpu].memory_gib, "read", "what it can allocate"))
        for gpu in provider.usd_per_hour
    ]
    if not (cards := [card for card in cards if card.runs(framework)]):
        return [], f"{framework.name} is not made for its GPUs"
    if not (cards := [card for card in cards if not card.lacks(dtypes)]):
        return [], f"none of its GPUs has {' and '.join(sorted(dtypes))}"
    enough = sorted(_enough_of_each(cards, provider, need), key=lambda hardware: hardware.count)
    options = [_gpu_option(name, provider, hardware, need) for hardware in enough]
    return options, None if options else "too large for one of its machines"


def _enough_of_each(cards: list[Hardware], provider: Provider, need: Need) -> list[Hardware]:
    """Each kind of GPU in the number that it takes, if the provider rents that many."""
    machine = provider.gpus_per_machine
    found = _fewest(cards, sorted({1 << n for n in range(machine.bit_length())} | {machine}), need)
    if not need.deployment.framework.value.shards_well:
        found = [hardware for hardware in found if hardware.count == min(other.count for other in found)]
    if found or not provider.clusters:
        return found
    # Only the largest GPUs are rented with the network that joining machines takes.
    largest = [card for card in cards if card.gib.value == max(other.gib.value for other in cards)]
    return _fewest(largest, list(range(2 * machine, MAX_GPUS + 1, machine)), need)


def _fewest(cards: list[Hardware], counts: list[int], need: Need) -> list[Hardware]:
    def enough(card: Hardware) -> Hardware | None:
        tried = (replace(card, count=count) for count in counts)
        return next((some for some in tried if Fitter(need.sizer, some).place(need.deployment).fits), None)

    return list(filter(None, map(enough, cards)))


def _gpu_option(name: str, provider: Provider, hardware: Hardware, need: Need) -> Option:
    price, machine, count = (
        provider.usd_per_hour[str(hardware.name)],
        provider.gpus_per_machine,
        hardware.count,
    )
    fitter, hourly = Fitter(need.sizer, hardware), price.usd * count
    placed, benchmark = fitter.place(need.deployment), run_benchmark(fitter, need.deployment)
    speed, rate = fitter.speed(need.deployment, placed), benchmark.tokens_per_second
    return Option(
        name,
        hardware.name,
        count,
        round(hourly, 6),
        round(hourly * benchmark.minutes / 60, 6),
        benchmark.what,
        minutes=three_figures(benchmark.minutes),
        batch=benchmark.batch,
        gib_per_gpu=rounded_up(placed.gib_per_gpu),
        tight=placed.is_tight,
        note=f"{count // machine} machines of {machine}" if count > machine else None,
        tokens_per_second=speed.expected,
        max_tokens_per_second=speed.ceiling,
        usd_per_million_tokens=three_figures(hourly * 1e6 / (3600 * rate)) if rate else None,
        price_source=price.source,
        price_date=price.date,
        price_is_stale=is_stale(price.date),
    )
