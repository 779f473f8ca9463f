"""From the name of an op to its kind and the slots of its operands."""

import fnmatch
import os
import re
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from pathlib import Path

import msgspec

from modelid.ops.kernels import precision_in
from modelid.ops.op_layout import Layout as Layout
from modelid.ops.op_layout import read_layouts
from modelid.support.shipped_tables import read_toml

FUSED = "fused"
OTHER = "other"
# The kinds that multiply by a weight, and all those that run in a matmul's precision.
MULTIPLYING = ("matmul", "conv", "moe")
COMPUTING = (*MULTIPLYING, "attention", "recurrent")
# How the names of the ranges around a backward pass's ops begin.
BACKWARD_RANGE = "autograd::engine"

_BACKWARD = re.compile(r"backward|bwd|[dwx]grad|_wrw|_bw_")
_COMPILED = re.compile(r"triton_(poi|red|per|tem|for)_|cpp_fused")
# A compiled kernel's name also cites neighbours that it does not run.
_NEVER_FUSED = frozenset({"matmul", "conv", "attention", "moe", "collective", "quantize"})
_FUSED_WITH_MATMUL = ("quantize", "rms_norm", "layer_norm")
# Kernel names run to kilobytes of template arguments.
_NAME_PREFIX = 400
_PLAIN = "abcdefghijklmnopqrstuvwxyz0123456789_:"


class LayoutTable(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The content of the `layouts*.toml` files."""

    ops: tuple[Layout, ...]
    op_words: tuple[tuple[str, str], ...] = ()


class Layouts:
    """A layout table, ready for look-ups by name."""

    def __init__(self, table: LayoutTable) -> None:
        self.table = table
        named = [(name, layout) for layout in table.ops for name in layout.names]
        self._exact = {name: layout for name, layout in named if not _has_wildcard(name)}
        # The longest literal part rules a pattern out before it has to be compiled.
        self._patterns = [
            (max(name.partition("[")[0].split("*"), key=len), name, layout)
            for name, layout in named
            if _has_wildcard(name)
        ]
        self._words = [(kind, word) for kind, pattern in table.op_words for word in _alternatives(pattern)]
        self.of_op = lru_cache(maxsize=8192)(self._of_op)

    def __reduce__(self) -> tuple[type["Layouts"], tuple[LayoutTable]]:
        return Layouts, (self.table,)

    def _of_op(self, name: str) -> Layout:
        name = name.partition("->")[0][:_NAME_PREFIX]
        if name.startswith("sglang_profiler::"):
            name = re.sub(r"_\d+$", "", name)
        if name in self._exact:
            return self._exact[name]
        for literal, pattern, layout in self._patterns:
            if literal in name and fnmatch.fnmatchcase(name, pattern):
                backward = layout.backward or bool(_BACKWARD.search(name.lower()))
                return msgspec.structs.replace(layout, backward=backward)
        return self._by_words(name.lower())

    def _by_words(self, lowered: str) -> Layout:
        backward = bool(_BACKWARD.search(lowered))
        kinds = [
            kind
            for kind, (start, word) in self._words
            if start in lowered and (start == word or re.search(word, lowered))
        ]
        kinds = list(dict.fromkeys(kinds))
        if _COMPILED.match(lowered):
            return Layout(FUSED, also=tuple(k for k in kinds if k not in _NEVER_FUSED), backward=backward)
        kind = kinds[0] if kinds else OTHER
        if not (lowered.startswith(("aten::", "autograd::")) or backward):
            return _custom(kind, kinds, lowered)
        return Layout(
            kind, backward=backward, precision=precision_in(lowered) if kind == "quantize" else None
        )


def _custom(kind: str, kinds: list[str], name: str) -> Layout:
    """A library's forward op, whose operands may be anywhere. `kinds` are all that its name speaks of."""
    if kind in ("matmul", "moe"):
        return Layout(kind, form="any", precision=_format_in(name))
    if kind in _FUSED_WITH_MATMUL and "matmul" in kinds:
        return Layout("matmul", form="any", also=(kind,), precision=_format_in(name))
    if kind == "quantize":
        return Layout(kind, precision=precision_in(name))
    if kind == "kv_cache" and "att" in name:
        return Layout("attention", form="any", also=(kind,))
    return Layout(kind, form="any" if kind in ("attention", "conv") else "")


def _format_in(name: str) -> str | None:
    """The weights' format that an op's name speaks of, unless it speaks of several."""
    named = {precision_in(word) for word in re.split(r"::|_", name)} & {"FP4", "INT4", "FP8", "INT8"}
    return named.pop() if len(named) == 1 else None


def _alternatives(pattern: str) -> Iterator[tuple[str, str]]:
    """Each alternative with plain text that it must contain, so that few have to be compiled."""
    word = ""
    for part in pattern.split("|"):
        word += part
        if word.count("(") > word.count(")"):
            word += "|"
            continue
        plain = word.removeprefix("^")
        while plain.startswith("(?<!"):
            plain = plain.partition(")")[2]
        length = len(plain) - len(plain.lstrip(_PLAIN))
        yield plain[: max(0, length - plain.startswith(("?", "*"), length))], word
        word = ""


def _has_wildcard(name: str) -> bool:
    return "*" in name or "[" in name


@cache
def current_layouts() -> Layouts:
    """The layouts of this release, which every bundle uses."""
    files = sorted((Path(__file__).parent / "data").glob("layouts*.toml"))
    main, *others = (read_toml(file, LayoutTable) for file in files)
    return Layouts(msgspec.structs.replace(main, ops=sum((other.ops for other in others), main.ops)))


def with_user_layouts(paths: Iterable[str | os.PathLike[str]], base: Layouts | None = None) -> Layouts:
    """`base`, by default this release's layouts, overruled by those in the files; a later file wins.

    Raises:
        ModelIdError: A file cannot be read, or one of its layouts could not be used.
    """
    layouts = base or current_layouts()
    kinds = {OTHER, *(op.kind for op in layouts.table.ops), *(kind for kind, _ in layouts.table.op_words)}
    for path in paths:
        own = read_layouts(Path(path), kinds)
        patterns = [name for layout in own for name in layout.names]
        kept = [_without_names(layout, patterns) for layout in layouts.table.ops]
        layouts = Layouts(msgspec.structs.replace(layouts.table, ops=(*own, *kept)))
    return layouts


def _without_names(layout: Layout, patterns: list[str]) -> Layout:
    names = (n for n in layout.names if not any(fnmatch.fnmatchcase(n, pattern) for pattern in patterns))
    return msgspec.structs.replace(layout, names=tuple(names))
