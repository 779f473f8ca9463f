"""Each guard of the bundle's loader. Most edits keep the checksums valid, so that no other fires first."""

import io
import json
import lzma
import pickle
import re
import shutil
import zlib
from pathlib import Path

import msgspec
import numpy as np
import pytest

from modelid import ModelIdError, Predictor
from modelid.bundle import storage
from modelid.bundle.background import without_shapes
from modelid.bundle.manifest import Manifest
from modelid.readers import read
from tests.learn.examples import NEW_LABELS, OTTER


def edit_manifest(folder, **changes):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def edit_names(folder, **changes):
    edit_manifest(folder, **changes)
    manifest = msgspec.json.decode((folder / "manifest.json").read_bytes(), type=Manifest)
    edit_manifest(folder, checksums=manifest.checksums | manifest.name_checksums())


def replace_file(folder, name, content):
    (folder / name).write_bytes(content)
    checksums = json.loads((folder / "manifest.json").read_text())["checksums"]
    edit_manifest(folder, checksums=checksums | {name: zlib.crc32(content)})


def edit_array(folder, name, change):
    with np.load(folder / "arrays.npz") as archive:
        arrays = dict(archive)
    if (changed := change(arrays.pop(name))) is not None:
        arrays[name] = changed
    packed = io.BytesIO()
    np.savez(packed, **arrays)
    replace_file(folder, "arrays.npz", packed.getvalue())


def refusal(folder):
    """The cause, after the folder's name."""
    with pytest.raises(ModelIdError, match=f"^{re.escape(str(folder))}: ") as raised:
        Predictor(folder)
    return str(raised.value).removeprefix(f"{folder}: ")


def test_the_edits_themselves_do_no_harm(bundle_copy):
    edit_array(bundle_copy, "forest.size.roots", lambda array: array)
    assert Predictor(bundle_copy).predict(OTTER).model_info["model"] == "Otter"


def test_what_is_no_bundle_is_refused(tmp_path):
    assert refusal(tmp_path / "gone") == "not a modelid bundle: there is no such folder"
    assert refusal(tmp_path) == "not a modelid bundle: it has no manifest.json"
    with pytest.raises(ModelIdError, match="name is empty"):
        Predictor("")


def test_a_newer_bundle_is_refused_whatever_else_it_holds(bundle_copy):
    (bundle_copy / "manifest.json").write_text(json.dumps({"format": 99, "classes": "changed"}))
    assert re.match("made by a newer modelid .*format 99.*upgrade modelid", refusal(bundle_copy))


def test_reordered_classes_are_refused(bundle_copy):
    classes = json.loads((bundle_copy / "manifest.json").read_text())["classes"]
    edit_manifest(bundle_copy, classes={field: names[::-1] for field, names in classes.items()})
    assert "the names under classes in manifest.json are not those that were fitted" in refusal(bundle_copy)


@pytest.mark.parametrize("change", [lambda array: array[1:], lambda array: array * np.nan])
def test_a_malformed_head_is_refused(taught, tmp_path, change):
    folder = shutil.copytree(taught, tmp_path / "taught")
    edit_array(folder, "head", change)
    assert refusal(folder) == "damaged bundle: the head's weights are malformed"


def test_an_old_bundle_needs_its_tables_and_safe_names_but_not_its_trees(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "format_1" / "bundle", tmp_path / "old")
    (folder / "arrays.npz").unlink()
    assert Predictor(folder).predict(OTTER).model_info["model"] == "Otter"
    tables = lzma.decompress((folder / "captures.jsonl.xz").read_bytes())
    replace_file(folder, "captures.jsonl.xz", lzma.compress(tables.replace(b'"Otter"', b'"Otter`date`"')))
    assert "hold only letters" in refusal(folder)
    (folder / "captures.jsonl.xz").write_bytes(b"x")
    assert refusal(folder) == "damaged bundle: captures.jsonl.xz does not match its checksum"


@pytest.mark.parametrize("name", ["manifest.json", "catalog.jsonl", "arrays.npz"])
@pytest.mark.parametrize("damage", ["missing", "empty", "cut short"])
def test_a_damaged_file_is_named(bundle_copy, name, damage):
    path = bundle_copy / name
    path.write_bytes(path.read_bytes()[:200] if damage == "cut short" else b"")
    if damage == "missing":
        path.unlink()
    assert name in refusal(bundle_copy)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"own_entries": 99}, "lacks some of the bundle's own entries"),
        ({"thresholds": {"scale": 1.5}}, "a threshold outside 0 to 1"),
        ({"thresholds": {"colour": 0.5}}, "'colour' is missing"),
        ({"classes": {"domain": []}}, "no classes for a field"),
        ({"classes": {"colour": ["red"]}}, "classes for an unknown one"),
        ({"classes": {"architecture": ["CNN"]}}, "wrong size or type"),
        ({"classes": {"architecture": ["CNN", "RNN", "$(date)"]}}, "hold only letters"),
        ({"head": [["colour", "red"]]}, "classes for an unknown one"),
    ],
)
def test_a_manifest_that_does_not_fit_is_refused(bundle_copy, changes, cause):
    edit_names(bundle_copy, **changes)
    assert re.match(f"damaged bundle: .*{cause}", refusal(bundle_copy))


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("catalog.jsonl", lambda text: text.replace(b'"Otter"', b'"Otter`date`"'), "hold only letters"),
        ("catalog.jsonl", lambda text: text.splitlines()[0], "lacks some of the bundle's own"),
        ("catalog.jsonl", lambda text: b"{}", "missing required field"),
        ("arrays.npz", lambda data: data[: len(data) // 2], "damaged"),
        ("arrays.npz", lambda data: b"", "damaged"),
        ("arrays.npz", lambda data: b"\x80\x04N.", "zip file"),
        ("arrays.npz", lambda data: data[data.index(b"\x93NUMPY") :], "damaged"),
    ],
)
def test_a_malformed_file_with_a_valid_checksum_is_refused(bundle_copy, name, change, cause):
    replace_file(bundle_copy, name, change((bundle_copy / name).read_bytes()))
    assert cause in refusal(bundle_copy)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("forest.size.children", np.zeros_like, "trees are malformed"),
        ("forest.size.children", lambda array: array + 10**6, "trees are malformed"),
        ("forest.domain.roots", lambda array: array - 1 - array.max(), "trees are malformed"),
        ("forest.domain.roots", lambda array: array[:0], "trees are malformed"),
        ("ranker.scale.feature", lambda array: array + 1000, "trees are malformed"),
        ("ranker.scale.values", lambda array: array * np.nan, "trees are malformed"),
        ("ranker.scale.threshold", lambda array: array[1:], "wrong size or type"),
        ("ranker.scale.children", lambda array: array.astype(float), "wrong size or type"),
        ("ranker.scale.values", lambda array: np.float32(1), "damaged"),
        ("linear.architecture.weights", lambda array: array * np.nan, "weights are malformed"),
        ("linear.architecture.feature", lambda array: array + 1000, "weights are malformed"),
        ("linear.architecture.bias", lambda array: array[1:], "wrong size or type"),
        ("forest.domain.values", lambda array: array + np.float16("inf"), "trees are malformed"),
        ("ranker.family.roots", lambda array: None, "'roots' is missing"),
    ],
)
def test_malformed_arrays_are_refused(bundle_copy, name, change, cause):
    edit_array(bundle_copy, name, change)
    assert cause in refusal(bundle_copy)


def test_a_pickled_array_is_refused_and_never_run(bundle_copy):
    class LeavesMark:
        def __reduce__(self):
            return Path.touch, (Path("mark"),)

    edit_array(bundle_copy, "forest.size.roots", lambda array: np.array([LeavesMark()], object))
    assert "allow_pickle=False" in refusal(bundle_copy)
    assert not Path("mark").exists()


@pytest.mark.parametrize(("command", "source"), [("predict", OTTER), ("evaluate", NEW_LABELS)])
def test_commands_refuse_in_one_line(bundle_copy, run, command, source):
    (bundle_copy / "arrays.npz").write_bytes(b"x")
    result = run(command, source, "--model", "copy")
    assert (result.status, result.out) == (1, "")
    assert result.err == "error: copy: damaged bundle: arrays.npz does not match its checksum\n"


def test_the_shipped_classifiers_are_unpacked_when_a_trace_needs_them(tmp_path, monkeypatch):
    folder = shutil.copytree(storage.shipped("models"), tmp_path / "models")
    monkeypatch.setattr(storage, "shipped", lambda name: tmp_path / name)
    edit_array(folder, "without_shapes.forest.domain.children", np.zeros_like)
    predictor, trace = Predictor(folder), read(OTTER)
    assert predictor.identify(trace).architecture.guess
    with pytest.raises(ModelIdError, match="damaged bundle: a classifier's trees are malformed"):
        predictor.identify(without_shapes(trace))
    (folder / "arrays.npz").write_bytes(b"")
    assert refusal(folder) == "damaged bundle: arrays.npz does not match its checksum"


def test_a_copied_predictor_has_the_classifiers_that_were_not_yet_unpacked():
    assert pickle.loads(pickle.dumps(Predictor())).predict(OTTER) == Predictor().predict(OTTER)
