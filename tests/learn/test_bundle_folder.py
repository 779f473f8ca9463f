import os
import subprocess
import sys
from pathlib import Path

import pytest

from modelid import ModelIdError
from modelid.learn import bundle_folder
from modelid.learn.bundle_folder import check_destination, save_bundle
from tests.learn.examples import contents

OLD = {"manifest.json": b"old", "arrays.npz": b"old", "captures.jsonl.xz": b"old"}
NEW = {"manifest.json": b"new", "arrays.npz": b"new"}
USERS = {"README.md": b"ours", str(Path("notes/a.txt")): b"ours"}


@pytest.fixture(params=["in one step", "by two renames"])
def folder(request, tmp_path, monkeypatch):
    """An old bundle, with the user's files in its folder."""
    if request.param == "by two renames":
        monkeypatch.setattr(bundle_folder, "_exchange", lambda first, second: False)
    (tmp_path / "bundle/notes").mkdir(parents=True)
    for name, content in (OLD | USERS).items():
        (tmp_path / "bundle" / name).write_bytes(content)
    return tmp_path / "bundle"


def test_a_bundle_is_replaced_and_other_files_stay(folder):
    check_destination(folder)
    save_bundle(folder, NEW)
    assert contents(folder) == NEW | USERS
    assert list(folder.parent.iterdir()) == [folder]


@pytest.mark.parametrize(
    ("failure", "raised"), [(KeyboardInterrupt, KeyboardInterrupt), (OSError(28, "No space"), ModelIdError)]
)
def test_a_failed_write_leaves_the_old_bundle_whole(folder, monkeypatch, failure, raised):
    def fail(descriptor):
        raise failure

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(raised):
        save_bundle(folder, NEW)
    assert contents(folder) == OLD | USERS
    assert list(folder.parent.iterdir()) == [folder]


@pytest.mark.parametrize("folder", ["by two renames"], indirect=True)
def test_an_interruption_between_two_renames_is_undone(folder, monkeypatch):
    rename = Path.rename

    def interrupted(source, destination):
        if source.suffix == ".tmp":
            raise KeyboardInterrupt
        return rename(source, destination)

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        save_bundle(folder, NEW)
    assert contents(folder) == OLD | USERS


@pytest.mark.parametrize("folder", ["in one step"], indirect=True)
def test_a_process_that_dies_while_writing_leaves_the_old_bundle_whole(folder):
    script = (
        "import os, pathlib; from modelid.learn.bundle_folder import save_bundle;"
        f"os.fsync = lambda _: os._exit(9); save_bundle(pathlib.Path('bundle'), {NEW})"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 9
    assert contents(folder) == OLD | USERS


def test_a_link_keeps_pointing_at_the_bundle(folder):
    Path("current").symlink_to(folder)
    save_bundle(Path("current"), NEW)
    assert Path("current").is_symlink()
    assert contents(folder) == NEW | USERS


@pytest.mark.parametrize("name", ["new/deep/bundle", "empty"])
def test_a_new_or_empty_folder_is_taken(name):
    Path("empty").mkdir()
    check_destination(Path(name))
    save_bundle(Path(name), NEW)
    assert contents(Path(name)) == NEW


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("site", "not a bundle, so it is not replaced"),
        ("site/manifest.json", "a file, but a bundle is a folder"),
        ("site/manifest.json/bundle", "cannot write"),
    ],
)
def test_anything_else_is_refused(name, cause):
    Path("site").mkdir()
    Path("site/manifest.json").write_text("{}")
    with pytest.raises(ModelIdError, match=cause):
        check_destination(Path(name))


def test_the_current_folder_is_refused():
    with pytest.raises(ModelIdError, match="the current folder cannot be replaced"):
        check_destination(Path())
