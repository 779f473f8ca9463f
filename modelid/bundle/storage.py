"""Turn a bundle into the files of its folder, and open a folder of any release.

What lasts is the user's: labelled traces and settings. Entries, head and classifiers are derived from
them, and are read only by the release that derived them. Any other teaches the traces anew, in memory.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import numpy as np
from zlib_ng.zlib_ng import crc32

from modelid._version import __version__
from modelid.bundle.contents import Bundle, DeferredClassifiers
from modelid.bundle.folder import read_checked
from modelid.bundle.head import LEAST_MARGINS, Head
from modelid.bundle.manifest import (
    ARRAYS,
    BACKGROUND,
    BUNDLE_FORMAT,
    CATALOG,
    MANIFEST,
    OWN_CAPTURES,
    FormatNumber,
    Given,
    Manifest,
    checksum_of,
    choose_threshold,
)
from modelid.bundle.taught import Taught
from modelid.catalog import Checkpoint
from modelid.classify.classifiers import CLASS_FIELDS, Classifiers
from modelid.classify.features import feature_names
from modelid.classify.inputs import RANKER_COLUMNS
from modelid.classify.names import NAME_RULE, is_safe_name
from modelid.errors import ModelIdError
from modelid.match.lazy_catalog import LazyCatalog
from modelid.match.matcher import Matcher
from modelid.match.public_index import public_index
from modelid.match.shape_index import ShapeIndex
from modelid.ops.layouts import Layouts, current_layouts
from modelid.support.array_files import Arrays, mapped, pack_arrays, prefixed, unpack_arrays, within
from modelid.support.files import shipped

if TYPE_CHECKING:
    from modelid.bundle.background import Background
    from modelid.bundle.captures import Capture

_WITHOUT_SHAPES, _HEAD, _INPUTS = "without_shapes", "head", "inputs"


def bundle_files(bundle: Bundle, own_captures: bytes | None = None) -> dict[str, bytes]:
    """The content of each file of the bundle's folder."""
    manifest = bundle.manifest
    if bundle.taught:
        arrays, entries = {_HEAD: bundle.taught.head.weights}, bundle.taught.entries
    else:
        arrays = bundle.classifiers.arrays()
        if bundle.without_shapes:
            arrays |= prefixed(_WITHOUT_SHAPES, bundle.without_shapes.arrays())
        entries = bundle.matcher.catalog[len(public_index().lines) if manifest.public_catalog else 0 :]
    optional = {
        CATALOG: msgspec.json.Encoder().encode_lines(entries),
        OWN_CAPTURES: own_captures,
        BACKGROUND: bundle.background and bundle.background.pack(),
    }
    files = {ARRAYS: pack_arrays(arrays)} | {name: content for name, content in optional.items() if content}
    checksums = {name: crc32(content) for name, content in files.items()}
    checksums |= manifest.name_checksums() | {_INPUTS: _inputs_checksum()}
    manifest = msgspec.structs.replace(manifest, checksums=checksums, derived_by=_this_release(manifest))
    return {**files, MANIFEST: msgspec.json.format(msgspec.json.encode(manifest), indent=1) + b"\n"}


def _inputs_checksum() -> int:
    return checksum_of([feature_names(), {name: list(columns) for name, columns in RANKER_COLUMNS.items()}])


def _this_release(given: Given) -> str:
    """A feature's meaning cannot change without a new fit of the shipped arrays, so they are named too."""
    if not given.own_entries:
        return f"modelid {__version__}"
    return f"modelid {__version__}, {read_given(shipped('models')).checksums[ARRAYS]:08x}"


@contextmanager
def refusing(folder: Path) -> Iterator[None]:
    """Turn whatever goes wrong in reading a bundle into an error that names it and the cause."""
    try:
        if not (folder / MANIFEST).is_file():
            cause = f"it has no {MANIFEST}" if folder.is_dir() else "there is no such folder"
            raise ModelIdError(f"{folder}: not a modelid bundle: {cause}")
        yield
    except msgspec.DecodeError as error:
        raise ModelIdError(f"{folder}: damaged bundle: {MANIFEST}: {error}") from error
    except (OSError, ValueError, KeyError, TypeError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise ModelIdError(f"{folder}: damaged bundle: {cause}") from error


def read_given(folder: Path) -> Given:
    """The lasting part of the manifest of a bundle of any format."""
    with refusing(folder):
        text = (folder / MANIFEST).read_bytes()
        if (version := msgspec.json.decode(text, type=FormatNumber).format) > BUNDLE_FORMAT:
            cause = f"format {version}; this release reads up to {BUNDLE_FORMAT}"
            raise ModelIdError(f"{folder}: made by a newer modelid ({cause}); upgrade modelid")
        return msgspec.json.decode(text, type=Given)


def read_own_captures(folder: Path, given: Given) -> list["Capture"]:
    """The user's labelled traces that a bundle keeps."""
    from modelid.bundle.captures import unpack_captures

    if not given.own_entries:
        return []
    with refusing(folder):
        return unpack_captures(read_checked(folder, OWN_CAPTURES, given.checksums), folder / OWN_CAPTURES)


def shipped_background() -> "Background":
    from modelid.bundle.background import Background

    folder = shipped("models")
    with refusing(folder):
        return Background.unpack(read_checked(folder, BACKGROUND, read_given(folder).checksums))


def load_bundle(folder: Path, entries: Sequence[Checkpoint] = (), layouts: Layouts | None = None) -> Bundle:
    """Open a bundle. `entries` join its catalogue, and `layouts` replace the package's."""
    given = read_given(folder)
    has_todays_inputs = given.checksums.get(_INPUTS) == _inputs_checksum()
    with refusing(folder):
        if folder == shipped("models"):
            if not has_todays_inputs:
                raise ValueError("it was fitted on other features; run python -m training.fit")
        elif not (has_todays_inputs and given.derived_by == _this_release(given)):
            return _migrated(folder, given, entries, layouts)
        manifest, kept = _read_manifest(folder), _read_entries(folder, given)
        _check_names(manifest, kept)
        packed = _checked_arrays(folder, given)
        if manifest.classes is None:
            taught = Taught(kept, _head(manifest, unpack_arrays(packed)), given.has_base)
            return taught_bundle(load_bundle(shipped("models"), (), layouts), given, taught, entries)
        if manifest.own_entries not in range(len(kept) + 1):
            raise ValueError(f"{CATALOG} lacks some of the bundle's own entries")
    classifiers = _classifiers(folder, packed, manifest, manifest.classes, without_shapes=False)
    without_shapes = None
    if (classes := manifest.classes_without_shapes) is not None:
        without_shapes = _classifiers(folder, packed, manifest, classes, without_shapes=True)
    matcher = _matcher(manifest.public_catalog, kept, manifest.own_entries, entries)
    return Bundle(manifest, layouts or current_layouts(), matcher, classifiers, without_shapes)


def _checked_arrays(folder: Path, given: Given) -> bytes | Path:
    """The content of a bundle's file of arrays. Nothing replaces the shipped one, so that stays on disk."""
    path = folder / ARRAYS
    if (
        folder == shipped("models")
        and path.stat().st_size
        and crc32(mapped(path)) == given.checksums.get(ARRAYS)
    ):
        return path
    return read_checked(folder, ARRAYS, given.checksums)


def _classifiers(
    folder: Path,
    packed: bytes | Path,
    manifest: Manifest,
    classes: dict[str, tuple[str, ...]],
    *,
    without_shapes: bool,
) -> Classifiers | DeferredClassifiers:
    """One of the two sets of classifiers in `packed`, a bundle's file of arrays."""

    def unpack() -> Classifiers:
        with refusing(folder):
            arrays = unpack_arrays(packed, lambda name: name.startswith(_WITHOUT_SHAPES) == without_shapes)
            rankers = list(manifest.thresholds)
            if without_shapes:
                arrays = within(_WITHOUT_SHAPES, arrays)
                rankers = [name for name in rankers if within(f"ranker.{name}", arrays)]
            return Classifiers.from_arrays(arrays, classes, rankers)

    # The checksum vouches for the shipped arrays. Any others may be malformed, and are refused on opening.
    return DeferredClassifiers(unpack) if folder == shipped("models") else unpack()


def _migrated(folder: Path, given: Given, entries: Sequence[Checkpoint], layouts: Layouts | None) -> Bundle:
    from modelid.bundle.lessons import combine, study

    base = load_bundle(shipped("models"), (), layouts)
    lessons = [study(capture, base) for capture in read_own_captures(folder, given)]
    taught = combine(lessons, shipped_background(), base.manifest.calibration, has_base=given.has_base)
    bundle = taught_bundle(base, given, taught, entries)
    _check_names(bundle.manifest, taught.entries)
    return bundle


def taught_bundle(base: Bundle, given: Given, taught: Taught, entries: Sequence[Checkpoint] = ()) -> Bundle:
    """The shipped bundle, `base`, with what was taught on top, and with thresholds for the given target."""
    target = given.settings["target_error"]
    manifest = Manifest(
        settings=given.settings,
        own_entries=given.own_entries,
        corpus_hash=given.corpus_hash,
        head=taught.head.classes,
        calibration=taught.head.calibration,
        thresholds={name: choose_threshold(curve, target) for name, curve in base.manifest.errors.items()},
        thresholds_without_shapes={
            name: choose_threshold(curve, target)
            for name, curve in base.manifest.errors_without_shapes.items()
        },
        public_catalog=given.has_base,
    )
    matcher = _matcher(given.has_base, (), 0, [*taught.entries, *entries])
    return msgspec.structs.replace(base, manifest=manifest, matcher=matcher, taught=taught)


def _matcher(has_public: bool, kept: Sequence[Checkpoint], own: int, added: Sequence[Checkpoint]) -> Matcher:
    """The classifiers were fitted with the `kept` entries, of which the last `own` are the user's."""
    entries = [*kept, *added]
    index = ShapeIndex.build(entries)
    if not has_public:
        return Matcher(entries, index, own, len(added))
    lines, shapes, traits, markers = public_index()
    catalog = LazyCatalog(lines, markers, entries)
    return Matcher(catalog, shapes.followed_by(index, len(lines)), own, len(added), traits)


def _read_manifest(folder: Path) -> Manifest:
    manifest = msgspec.json.decode((folder / MANIFEST).read_bytes(), type=Manifest)
    thresholds = (*manifest.thresholds.values(), *manifest.thresholds_without_shapes.values())
    if not all(0 <= threshold <= 1 for threshold in thresholds):
        raise ValueError(f"{MANIFEST} has a threshold outside 0 to 1")
    are_known = all(field in CLASS_FIELDS and names for field, names in (manifest.classes or {}).items())
    if not (are_known and all(field in LEAST_MARGINS for field, _ in manifest.head)):
        raise ValueError(f"{MANIFEST} has no classes for a field, or classes for an unknown one")
    for key, checksum in manifest.name_checksums().items():
        if checksum != manifest.checksums.get(key):
            raise ValueError(f"the names under {key} in {MANIFEST} are not those that were fitted")
    return manifest


def _read_entries(folder: Path, given: Given) -> list[Checkpoint]:
    if CATALOG not in given.checksums:
        return []
    try:
        return msgspec.json.Decoder(Checkpoint).decode_lines(read_checked(folder, CATALOG, given.checksums))
    except msgspec.DecodeError as error:
        raise ValueError(f"{CATALOG}: {error}") from error


def _head(manifest: Manifest, arrays: Arrays) -> Head:
    weights = arrays[_HEAD]
    expected = (len(feature_names()) + 1, len(manifest.head))
    if (weights.shape, weights.dtype.kind) != (expected, "f") or not np.isfinite(weights).all():
        raise ValueError("the head's weights are malformed")
    return Head(manifest.head, weights, manifest.calibration)


def _check_names(manifest: Manifest, entries: Sequence[Checkpoint]) -> None:
    names = {name for e in entries for name in (e.family, e.lineage, e.domain, e.architecture) if name}
    for classes in (manifest.classes, manifest.classes_without_shapes):
        names.update(*(classes or {}).values())
    if unsafe := [n for n in names.union(label for _, label in manifest.head) if not is_safe_name(n)]:
        raise ValueError(f"the name {unsafe[0]!r} must {NAME_RULE}")
