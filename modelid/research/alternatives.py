"""Find models on the Hub by words or task."""

import re
from dataclasses import dataclass

from modelid.errors import ModelIdError
from modelid.research.model_types import GENERAL, find_type, model_types

_MAX_RESULTS = 1000

# The Hub's names, by ours in lower case and without separators.
_SORTS = {
    "downloads": "downloads",
    "likes": "likes",
    "trending": "trendingScore",
    "trendingscore": "trendingScore",
    "modified": "lastModified",
    "lastmodified": "lastModified",
    "created": "createdAt",
    "createdat": "createdAt",
}
_FIELDS = (
    "downloads",
    "likes",
    "pipeline_tag",
    "safetensors",
    "gated",
    "lastModified",
    "createdAt",
    "trendingScore",
)


@dataclass(frozen=True)
class SearchHit:
    """A model on the Hub.

    Attributes:
        type: modelid's type for its Hub `task`, where there is one.
        params: The Hub's count of stored elements, which is too low for packed weights.
    """

    id: str
    type: str | None
    task: str | None
    params: int | None
    downloads: int | None
    likes: int | None
    gated: bool
    modified: str | None


def check_limit(limit: int) -> None:
    if not 1 <= limit <= _MAX_RESULTS:
        raise ModelIdError(f"{limit!r} is not a limit from 1 to {_MAX_RESULTS}")


def parse_sort(name: str) -> str:
    try:
        return _SORTS[re.sub(r"[-_ ]", "", name.lower())]
    except KeyError:
        raise ModelIdError(
            f"{name!r} is not an order; use downloads, likes, trending, modified or created"
        ) from None


def parse_task(name: str) -> str:
    """The Hub's task for one of modelid's types. The Hub's own task names pass through."""
    task = re.sub(r"[\s_]+", "-", name.strip().lower())
    kind = find_type(task)
    if kind and kind.name != GENERAL and task not in kind.pipeline_tags:
        return (kind.pipeline_tags or model_types()["llm"].pipeline_tags)[0]
    if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", task) or (kind and kind.name == GENERAL):
        raise ModelIdError(
            f"{name!r} is not a task; use a type such as llm or tts, or a Hub task such as fill-mask"
        )
    return task


def search_models(
    query: str | None = None, *, task: str | None = None, sort: str = "downloads", limit: int = 10
) -> list[SearchHit]:
    """The Hub's models whose names hold `query`, most first by `sort`.

    Args:
        task: A type such as `"tts"`, or a Hub task such as `"fill-mask"`.
        sort: `"downloads"`, `"likes"`, `"trending"`, `"modified"` or `"created"`.

    Raises:
        ModelIdError: An argument is unusable, or the Hub timed out, is rate-limited or refused.
    """
    from modelid.research.sources.hub import Hub

    check_limit(limit)
    words = (query or "").strip()
    # The Hub has no task for code, and its coders are named as such.
    if not words and task and find_type(task) is model_types()["code-gen"]:
        words = "code"
    request = {
        "search": words,
        "pipeline_tag": task and parse_task(task),
        "sort": parse_sort(sort),
        "expand": _FIELDS,
    }
    hub = Hub()
    try:
        found = hub.list_models({key: value for key, value in request.items() if value}, limit)
    except ModelIdError as error:
        raise ModelIdError(f"cannot search: {error}") from None
    return [
        SearchHit(
            id=str(info.id),
            type=kind.name if (kind := find_type(info.pipeline_tag or "")) else None,
            task=info.pipeline_tag,
            params=info.safetensors.total if info.safetensors else None,
            downloads=info.downloads,
            likes=info.likes,
            gated=bool(info.gated),
            modified=info.last_modified.date().isoformat() if info.last_modified else None,
        )
        for info in found
    ]
