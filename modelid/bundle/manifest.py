"""A bundle's manifest: the part that every release reads, and the part that describes what was fitted."""

import json
from collections.abc import Iterable
from typing import Any

import msgspec
from zlib_ng.zlib_ng import crc32

# Raise it if `Given` or the captures change, keep reading every earlier one, and add a fixture.
BUNDLE_FORMAT = 3
MANIFEST = "manifest.json"
OWN_CAPTURES = "captures.jsonl.xz"
CATALOG = "catalog.jsonl"
ARRAYS = "arrays.npz"
BACKGROUND = "background.npz"

# Rising thresholds, each with the share of the held-out answers that are wrong at it.
ErrorCurve = Iterable[tuple[float, float]]


class FormatNumber(msgspec.Struct):
    """All that a stored record is sure to have, whichever release wrote it."""

    format: int


class Given(msgspec.Struct, frozen=True, kw_only=True):
    """What lasts, in bundles of every format. With the captures, it is enough to derive all the rest.

    Attributes:
        own_entries: How many labelled traces of the user's the bundle keeps.
        derived_by: Names the release and the shipped classifiers for which the rest holds.
        checksums: The CRC-32 of each other file, and of the names that give the arrays their meaning.
    """

    format: int = BUNDLE_FORMAT
    settings: dict[str, Any]
    own_entries: int
    corpus_hash: str
    derived_by: str = ""
    checksums: dict[str, int] = {}

    @property
    def has_base(self) -> bool:
        return self.settings.get("base_captures") != 0


class Manifest(Given, frozen=True, kw_only=True):
    """The whole manifest. Only the release in `derived_by` reads these keys, so they may change freely.

    Attributes:
        classes: Those of the bundle's own classifiers; None where it is taught on top of the shipped ones.
        classes_without_shapes: The classes of a second set of classifiers, for traces that show no shapes.
        head: The field and the label of each output of a taught bundle's head.
        calibration: The slope and the intercept that turn a head's margin into log odds.
        errors: Each ranker's `ErrorCurve`, from which a taught bundle takes its thresholds.
        thresholds_without_shapes: Those of the second set of classifiers; likewise `errors_without_shapes`.
        public_catalog: Whether the package's catalogue comes before the entries that the bundle keeps.
    """

    classes: dict[str, tuple[str, ...]] | None = None
    classes_without_shapes: dict[str, tuple[str, ...]] | None = None
    head: tuple[tuple[str, str], ...] = ()
    calibration: tuple[float, float] = (0.0, 0.0)
    thresholds: dict[str, float]
    thresholds_without_shapes: dict[str, float] = {}
    errors: dict[str, list[tuple[float, float]]] = {}
    errors_without_shapes: dict[str, list[tuple[float, float]]] = {}
    public_catalog: bool
    libraries: dict[str, str] = {}
    scores: dict[str, Any] = {}

    def name_checksums(self) -> dict[str, int]:
        return {key: checksum_of(getattr(self, key)) for key in ("classes", "classes_without_shapes", "head")}


def checksum_of(names: object) -> int:
    return crc32(json.dumps(names, sort_keys=True).encode())


def choose_threshold(curve: ErrorCurve, target_error: float) -> float:
    """The lowest threshold at which at most `target_error` of the answers are wrong, or else the highest."""
    threshold = 1.0
    for threshold, wrong in curve:
        if wrong <= target_error:
            return threshold
    return threshold
