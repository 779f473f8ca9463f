"""Work out what MODEL names, and gather its facts."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from modelid.catalog import Checkpoint, find_checkpoint
from modelid.catalog.names import find_loosely, names_open_weights, similar_names
from modelid.catalog.store import as_released, hub_id
from modelid.errors import ModelIdError
from modelid.research import gguf_types
from modelid.research.facts import ModelFacts
from modelid.research.frameworks import LLAMA_CPP
from modelid.research.sourced import Sourced
from modelid.research.sources.card import strings
from modelid.research.sources.catalogue import apply_checkpoint, apply_name
from modelid.research.sources.local import LocalReader
from modelid.research.sources.pipeline_facts import PIPELINE
from modelid.research.sources.references import HubReference, hub_reference, ollama_name, published_name
from modelid.research.sources.repository_facts import ADAPTER, CONFIG, RepositoryReader
from modelid.research.weight_format import WeightFormat, gguf_format
from modelid.support.files import STANDARD_STREAM, standard_input

_PATH_LIKE = re.compile(
    r"^[./~\\]|^[A-Za-z]:[\\/]|^[^/]+\.gguf$|/.*/.*\.\w+$|/$"
    r"|\.(?:json|gz|xz|bz2|zst|zip|tar|tgz|csv|tsv|txt|xlsx|sqlite|db|pb|rpd|rocpd|nsys-rep|safetensors)$"
)
_PLAIN_NAME = re.compile(r"(?:([A-Za-z0-9][\w-]*)/)?[A-Za-z0-9][A-Za-z0-9 _.+-]{1,79}")
_FILE_ENDING = re.compile(r"\.[A-Za-z][A-Za-z0-9-]*$")


@dataclass(frozen=True)
class Lookup:
    """Finds one model.

    Attributes:
        wanted: Picks among GGUF files.
        own: The user's own entries, each with its config.
        offline: Names are looked up in the catalogue alone.
        notify: Is told where a name is about to be sent. Without it, nothing beyond the Hub is asked.
        follows_adapters: False ends a chain of base models.
    """

    wanted: WeightFormat | None = None
    hub_token: str | None = None
    own: tuple[tuple[Checkpoint, Path], ...] = ()
    offline: bool = False
    notify: Callable[[str], None] | None = None
    follows_adapters: bool = True

    def find(self, model: str | os.PathLike[str]) -> ModelFacts:
        """Gather the facts of a name, link or path. Where they lack a parameter count, `gap` says why."""
        name = os.fspath(model)
        if not name.strip():
            raise ModelIdError("the model's name is empty")
        if name == STANDARD_STREAM:
            return self._local_reader.stream(standard_input(), "stdin")
        if os.path.exists(name):  # noqa: PTH110 - Path.exists raises for a name that is too long
            return self._local_reader.read(Path(name))
        name = name.strip()
        if reference := hub_reference(name):
            return self._linked(reference)
        if ollama := ollama_name(name):
            return self._from_ollama(ollama)
        if not isinstance(model, str) or _PATH_LIKE.search(name):
            raise ModelIdError(f"{name}: no such file or folder")
        facts = self._named(name)
        if facts.is_off_hub and self.notify and _may_be_sent(name):
            from modelid.research.sources.web.web_facts import apply_web

            apply_web(facts, name, self.notify)
        return facts

    @property
    def _local_reader(self) -> LocalReader:
        return LocalReader(self.wanted, [entry for entry, _ in self.own], self._apply_base_model)

    def _linked(self, reference: HubReference) -> ModelFacts:
        if reference == HubReference(reference.repo):
            return self._named(reference.repo)
        named = gguf_format(reference.quant) if reference.quant else None
        facts = replace(self, wanted=self.wanted or named)._on_hub(reference)
        label = reference.quant or (reference.path.endswith(".gguf") and gguf_types.label_in(reference.path))
        if label and not self.wanted:
            _apply_tag(facts, gguf_format(label))
        return facts

    def _from_ollama(self, name: str) -> ModelFacts:
        """The facts of an Ollama name: sizes from the catalogue, and the format from its tag."""
        repo = published_name(name)
        if checkpoint := _only_entry(repo or name):
            facts = _from_catalogue(checkpoint, name)
        else:
            facts = self._on_hub(HubReference(repo)) if repo else _unknown(name)
        facts.name, facts.framework = name, Sourced(LLAMA_CPP, "assumed", "Ollama is built on it")
        label = gguf_types.known_label(gguf_types.label_in(name.replace("-qat", "-q4_0")))
        is_native = facts.weight_format and facts.weight_format.value.method == "mxfp4"
        if label or not is_native:
            how = "from its tag" if label else "Ollama's usual one; change with --quant"
            facts.weight_format = Sourced(gguf_format(label or gguf_types.USUAL), "assumed", how)
            facts.stored_bytes = None
        return facts

    def _named(self, name: str) -> ModelFacts:
        for entry, config in self.own:
            if entry.name.casefold() == name.casefold():
                return self._local_reader.read(config.parent if config.name == CONFIG else config)
        if "/" in name:
            return self._on_hub(HubReference(name))
        if checkpoint := find_checkpoint(name):
            repo = None if self.offline else hub_id(checkpoint, name)
            return (
                self._on_hub(HubReference(repo))
                if repo
                else _from_catalogue(as_released(checkpoint, name), name)
            )
        if not names_open_weights(name) and not self.offline and (hosted := _hosted(name)):
            return hosted
        return self._typed(name)

    def _typed(self, name: str) -> ModelFacts:
        """The facts of a name that has no owner and is not exactly a catalogue entry's."""
        if (checkpoint := _only_entry(name)) is None:
            if not self.offline and (hosted := _hosted(name)):
                return hosted
            # A bare name is rarely a repository, and is not looked for where the catalogue has its like.
            return _unknown(name) if similar_names(name) else self._on_hub(HubReference(name))
        owner, _, published = (checkpoint.repo or "").rpartition("/")
        if not self.offline and owner and name.lower().startswith(published.lower()):
            return self._on_hub(HubReference(f"{owner}/{name}"), checkpoint)
        return _from_catalogue(checkpoint, name)

    def _on_hub(self, reference: HubReference, stand_in: Checkpoint | None = None) -> ModelFacts:
        """The Hub's facts, and the catalogue's for what the Hub will not give."""
        repo = reference.repo
        if self.offline:
            checkpoint = _only_entry(repo)
            return _from_catalogue(checkpoint, repo) if checkpoint else _unknown(repo)
        from modelid.research.sources.hub import Hub, NotOnHubError
        from modelid.research.sources.hub_facts import NoSuchFileError, read_hub

        hub, facts = Hub(self.hub_token), ModelFacts(repo, repo=repo)
        try:
            self._apply_base_model(*read_hub(hub, facts, reference, self.wanted))
        except NoSuchFileError as error:
            raise ModelIdError(f"{repo}: {error}") from None
        except ModelIdError as error:
            is_absent = isinstance(error, NotOnHubError)
            if not (checkpoint := stand_in or (_exact_entry(repo) if is_absent else _only_entry(repo))):
                facts.gap, facts.choices = f"{error}; it is not in the catalogue either", _choices(repo)
                facts = _hosted(repo, caveat=str(error)) or facts
                facts.is_off_hub = is_absent
                return facts
            facts.url = None if is_absent and stand_in else Sourced(hub.url(repo), "derived", "from its id")
            cause = str(error)
        else:
            checkpoint = None if facts.network else _only_entry(facts.name)
            cause = f"the files of {facts.name} do not give all its sizes"
        if checkpoint:
            facts.warnings.append(f"{cause}; falling back to the catalogue's entry {checkpoint.name}")
            apply_checkpoint(facts, checkpoint)
        apply_name(facts, facts.name)
        return facts

    def _apply_base_model(self, reader: RepositoryReader, from_card: list[str]) -> None:
        """If the repository is an adapter, give it the sizes of the base model that it runs on."""
        facts, files = reader.facts, reader.repository.files
        if {CONFIG, PIPELINE} & files.keys() or not (ADAPTER in files or "lora" in facts.tags):
            return
        if facts.weight_format and facts.weight_format.value.is_gguf:
            return
        bases = strings((reader.json(ADAPTER) or {}).get("base_model_name_or_path")) or from_card
        base = ModelFacts("its base model", gap="it is not named")
        if bases and self.follows_adapters:
            base = replace(self, follows_adapters=False)._named(bases[0])
        facts.params, facts.network, facts.companions = base.params, base.network, base.companions
        facts.weight_format, facts.stored_bytes = base.weight_format, base.stored_bytes
        facts.pipeline, facts.resolution, facts.text_encoders = (
            base.pipeline,
            base.resolution,
            base.text_encoders,
        )
        facts.architecture, facts.type_hint = base.architecture, base.type_hint
        facts.gap = f"it is an adapter, and {base.name} cannot be sized: {base.gap}"
        facts.features = [f"an adapter for {base.name}, whose sizes these are", *base.features]
        facts.warnings += base.warnings


def _may_be_sent(name: str) -> bool:
    """Whether it can only be a model's name: a mistyped path or a pasted token must not leave the machine."""
    found = _PLAIN_NAME.fullmatch(name)
    if not found or _FILE_ENDING.search(name) or name.startswith(("hf_", "sk-")):
        return False
    return not (found[1] and Path(found[1]).exists())


def _exact_entry(name: str) -> Checkpoint | None:
    checkpoint = find_checkpoint(name)
    return checkpoint and as_released(checkpoint, name)


def _only_entry(name: str) -> Checkpoint | None:
    """The entry that a name means, unless it may mean several."""
    if checkpoint := _exact_entry(name):
        return checkpoint
    found = find_loosely(name)
    return as_released(*found[0]) if len(found) == 1 else None


def _from_catalogue(checkpoint: Checkpoint, typed: str) -> ModelFacts:
    facts = ModelFacts(checkpoint.name)
    apply_checkpoint(facts, checkpoint)
    if find_checkpoint(typed) is None:
        facts.name = typed
        facts.warnings.append(f"{typed} is sized as the catalogue's entry {checkpoint.name}")
        apply_name(facts, typed)
    return facts


def _unknown(name: str) -> ModelFacts:
    return ModelFacts(name, gap="no one model in the catalogue has that name", choices=_choices(name))


def _choices(name: str) -> list[str]:
    return [spelled for _, spelled in find_loosely(name)] or similar_names(name)


def _apply_tag(facts: ModelFacts, named: WeightFormat) -> None:
    """Size the GGUF type that a link names, also where no such file was read."""
    if facts.weight_format and facts.weight_format.value.satisfies(named):
        return
    if facts.gguf_sizes:
        facts.warnings.append(f"it has no {named.gguf_label} file; that size is worked out")
    facts.weight_format, facts.stored_bytes = Sourced(named, "assumed", "from the link"), None


def _hosted(name: str, caveat: str | None = None) -> ModelFacts | None:
    # Loading the token prices takes about a second.
    from modelid.research.sources.hosted import hosted_facts

    facts = hosted_facts(name)
    if facts and caveat:
        facts.warnings.append(f"{caveat}; showing API prices only, unless --params gives its size")
    return facts
