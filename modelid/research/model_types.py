"""The kinds of model: how each is recognised, benchmarked and evaluated."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import msgspec

from modelid.errors import ModelIdError
from modelid.research.facts import Modalities, ModelFacts
from modelid.research.sourced import Sourced
from modelid.support.shipped_tables import read_toml

GENERAL = "unknown"
_CODE_NAME = re.compile(r"(?<!en)(?<!de)(?<!vo)(?<!trans)coder|(?<![a-z])code(?!c)|codellama|devstral")
# General models list `code` beside these.
_GENERALIST_TAGS = {"nlp", "math", "multilingual"}
_MEDIA = {"text", "image", "video", "audio", "speech", "3d", "any"}
_TASKS_UNLIKE_THEIR_TYPE = {
    "audio-classification": Modalities(("audio",), ("labels",)),
    "image-segmentation": Modalities(("image",), ("masks",)),
    "unconditional-image-generation": Modalities((), ("image",)),
}


class QualityMetric(msgspec.Struct, frozen=True):
    name: str
    how: str


class Buffer(msgspec.Struct, frozen=True):
    """The working memory for one image, clip or mesh, in elements of the compute dtype."""

    elements: int
    what: str


class ModelType(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One table of `model_types.toml`, which explains the fields."""

    name: str
    title: str
    minutes: int
    strategy: str
    metrics: tuple[QualityMetric, ...]
    steps: tuple[str, ...]
    aliases: tuple[str, ...] = ()
    pipeline_tags: tuple[str, ...] = ()
    fallback_tags: tuple[str, ...] = ()
    name_pattern: str | None = None
    keeps_cache: bool = False
    framework: str = "transformers"
    buffer: Buffer | None = None
    modalities: Modalities | None = None

    @property
    def generates_text(self) -> bool:
        return self.name in ("llm", "code-gen", "vlm")

    @property
    def reads_text(self) -> bool:
        """Whether its work is counted in tokens of text."""
        return self.generates_text or self.name == "embedding"


@cache
def model_types() -> dict[str, ModelType]:
    listed = read_toml(Path(__file__).with_suffix(".toml"), dict[str, list[ModelType]])["types"]
    return {kind.name: kind for kind in listed}


def find_type(name: str) -> ModelType | None:
    """The type with this name, alias or Hub task."""
    wanted = re.sub(r"[\s_]+", "-", name.strip().lower())
    return next((t for t in model_types().values() if wanted in (t.name, *t.aliases, *t.pipeline_tags)), None)


def parse_type(name: str) -> ModelType:
    if kind := find_type(name):
        return kind
    raise ModelIdError(f"{name!r} is not a model type; use one of {', '.join(model_types())}")


def type_in_name(name: str) -> str | None:
    """The type that a model's or a class's name gives away."""
    kinds = (kind for kind in model_types().values() if kind.name_pattern)
    return next((kind.name for kind in kinds if re.search(str(kind.name_pattern), name.lower())), None)


def classify(facts: ModelFacts) -> Sourced[ModelType]:
    """The model's type, from its task, its tags, its architecture or its name."""
    found = _stated_type(facts)
    kinds, tags = model_types(), set(facts.tags)
    if found.value == "llm":
        # Coders are tagged text-generation like any other language model.
        if _CODE_NAME.search(facts.name.rpartition("/")[2].lower()):
            return Sourced(kinds["code-gen"], "derived", "a language model named as a coder")
        if tags & set(kinds["code-gen"].fallback_tags) and not tags & _GENERALIST_TAGS:
            return Sourced(kinds["code-gen"], "derived", "a language model tagged for code")
    return Sourced(kinds[found.value], found.basis, found.source)


def _stated_type(facts: ModelFacts) -> Sourced[str]:
    kinds = model_types().values()
    if facts.pipeline_tag:
        name = next((kind.name for kind in kinds if facts.pipeline_tag in kind.pipeline_tags), GENERAL)
        return Sourced(name, "read", f"task {facts.pipeline_tag}")
    for kind in kinds:
        if tag := next((tag for tag in kind.fallback_tags if tag in facts.tags), None):
            return Sourced(kind.name, "derived", f"from the tag {tag}")
    return facts.type_hint or Sourced(GENERAL, "assumed", "nothing names its task; set --model-type")


def modalities_of(facts: ModelFacts, kind: Sourced[ModelType]) -> Sourced[Modalities] | None:
    """What a model takes and gives: as a source states it, else by its task, else by its type."""
    if facts.modalities:
        return facts.modalities
    inputs, _, outputs = (tuple(side.split("-")) for side in (facts.pipeline_tag or "").partition("-to-"))
    if {*inputs, *outputs} <= _MEDIA:
        found = Sourced(Modalities(inputs, outputs), "read", f"task {facts.pipeline_tag}")
    elif usual := kind.value.modalities:
        is_odd_task = facts.pipeline_tag in _TASKS_UNLIKE_THEIR_TYPE
        usual = _TASKS_UNLIKE_THEIR_TYPE[str(facts.pipeline_tag)] if is_odd_task else usual
        found = Sourced(usual, "assumed" if kind.basis == "assumed" else "derived", "from its type")
    else:
        return None
    encoders = (
        [name.removesuffix(" encoder") for name, _ in facts.network.value.encoders] if facts.network else []
    )
    inputs = tuple(dict.fromkeys([*found.value.input, *(name for name in encoders if name in _MEDIA)]))
    return replace(found, value=replace(found.value, input=inputs))
