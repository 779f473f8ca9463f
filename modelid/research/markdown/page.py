"""The sections of the summary, in order."""

from modelid.fields import format_params
from modelid.research.deployment import Deployment
from modelid.research.facts import Modalities
from modelid.research.findings import Findings
from modelid.research.markdown.blocks import gib, item, stated, with_basis, wrap
from modelid.research.markdown.costs import estimated_cost, provider_name, providers_section, recommended_gpu
from modelid.research.markdown.fit import fit_items
from modelid.research.memory import Memory
from modelid.research.sourced import Sourced
from modelid.support.text import markdown_text, printable

_PART_TITLES = {
    "weights": "Weights",
    "kv_cache": "KV cache",
    "recurrent_state": "Recurrent state",
    "buffers": "Buffers",
    "overhead": "Overhead",
}
_NOTABLE_SHARE = 0.1
_SHORT_LABELS = ("Parameters", "VRAM Required", "Recommended GPU", "Recommended Provider", "Estimated Cost")


def summary_markdown(summary: Findings, *, short: bool = False) -> str:
    """The page, with the answer on the user's GPU first. The short one ends after the main figures."""
    blocks = [f"# Research Summary: {markdown_text(summary.name)}"]
    if summary.fit and summary.workload:
        blocks += ["## On your GPU", "\n".join(fit_items(summary.fit, summary.workload)), "## The model"]
    fields = _overview(summary)
    blocks.append("\n".join(item(fields[label], label) for label in (_SHORT_LABELS if short else fields)))
    if not short:
        blocks += [*_leads(summary), *_setup(summary)]
        if summary.memory and summary.workload:
            blocks += _memory(summary.memory, summary.workload)
        blocks += [*providers_section(summary), *_evaluation(summary)]
    return "\n\n".join(blocks)


def _overview(summary: Findings) -> dict[str, str]:
    kind, best, origins = summary.type.value, summary.options[0] if summary.options else None, summary.origins
    return {
        "URL": stated(origins["url"]) if summary.url else "none",
        **({"Paper": stated(origins["paper"])} if summary.paper else {}),
        "Description": stated(summary.description),
        "Type": f"{kind.title} {with_basis(summary.type)}",
        "Modalities": _modalities(summary.modalities),
        "Parameters": _parameters(summary),
        "Architecture": stated(summary.architecture),
        "License": stated(origins.get("license")),
        "Notable Features": markdown_text("; ".join(summary.features)) or "none known",
        "Install": _install(summary),
        "VRAM Required": _vram(summary),
        "Recommended GPU": recommended_gpu(summary),
        "Recommended Provider": provider_name(best) if best else "none; see Providers below",
        "Estimated Cost": estimated_cost(best) if best else "unknown",
        "Evaluation Strategy": kind.strategy,
        "Key Metrics": ", ".join(metric.name for metric in kind.metrics),
    }


def _modalities(modalities: Sourced[Modalities] | None) -> str:
    if modalities is None:
        return "unknown"
    takes, gives = (
        ", ".join(media) or "nothing" for media in (modalities.value.input, modalities.value.output)
    )
    return f"{markdown_text(f'{takes} in; {gives} out')} {with_basis(modalities)}"


def _install(summary: Findings) -> str:
    if summary.install:
        return f"`{summary.install}` {with_basis(summary.origins['install'])}"
    return "only the vendor's client library" if summary.is_hosted else "unknown; see its own page"


def _parameters(summary: Findings) -> str:
    params, active = summary.params, summary.active_params
    if params is None:
        return "not published; `--params` adds self-hosting"
    text = f"{format_params(params.value)} {with_basis(params)}"
    if active and active.value != params.value:
        text += f", of which {format_params(active.value)} are active per token ({active.basis})"
    return text


def _vram(summary: Findings) -> str:
    if summary.memory is None or summary.workload is None:
        return "none, as the vendor hosts it" if summary.is_hosted else "unknown, as its size is"
    memory, workload = summary.memory, summary.workload
    context = f"context {workload.context.value:,} and " if memory.grows_with_context else ""
    basis = "assumed" if memory.weights.basis == "assumed" else "derived"
    label = markdown_text(workload.weight_format.value.label)
    size = f"{workload.resolution.value} and " if workload.resolution else context
    text = f"{gib(memory.total)} in {label}, at {size}batch {workload.batch.value:,} ({basis}: see Memory)"
    if memory.text_encoders > _NOTABLE_SHARE * memory.total:
        text += f"; {gib(memory.per_gpu(1, memory.text_encoders))} with its text encoders on the CPU"
    return text


def _leads(summary: Findings) -> list[str]:
    items = [item(markdown_text(f"{lead.title}: {lead.url}"), lead.source) for lead in summary.leads]
    return (
        ["## Leads", "These may be about the model. Nothing above is from them.", "\n".join(items)]
        if items
        else []
    )


def _setup(summary: Findings) -> list[str]:
    notes = [item(markdown_text(step.text)) for step in summary.setup if not step.is_command]
    commands = [printable(step.text) for step in summary.setup if step.is_command]
    blocks = ["\n".join(notes)] if notes else []
    if commands:
        # Each line starts with a command, so none can close the fence.
        blocks += [
            "The card names these commands. Read them before you run them:",
            "\n".join(["```text", *commands, "```"]),
        ]
    return ["## Special set-up", *blocks] if blocks else []


def _memory(memory: Memory, workload: Deployment) -> list[str]:
    parts = {name: part for name, part in memory.parts.items() if part.value}
    sizes = [
        item(f"{gib(part.value)} {with_basis(part)}", _PART_TITLES[name]) for name, part in parts.items()
    ]
    settings: dict[str, tuple[str, Sourced[object]]] = {
        "Format": (markdown_text(workload.weight_format.value.label), workload.weight_format),
        "Framework": (workload.framework.value.name, workload.framework),
        "Context": (f"{workload.context.value:,} tokens", workload.context),
        "Batch": (f"{workload.batch.value:,}", workload.batch),
    }
    if not memory.grows_with_context:
        del settings["Context"]
    optional = {
        "Cache format": workload.cache_format,
        "Resolution": workload.resolution,
        "Ranks": workload.ranks,
    }
    for label, setting in optional.items():
        if setting:
            settings[label] = (markdown_text(str(setting.value)), setting)
    used = [item(f"{text} {with_basis(figure)}", label) for label, (text, figure) in settings.items()]
    return ["## Memory", "\n".join(sizes), "For this run:", "\n".join(used)]


def _evaluation(summary: Findings) -> list[str]:
    kind = summary.type.value
    return [
        f"## Evaluation guide: {kind.title}",
        "\n".join(item(metric.how, metric.name) for metric in kind.metrics),
        "\n".join(wrap(step, f"{number}. ") for number, step in enumerate(kind.steps, 1)),
    ]
