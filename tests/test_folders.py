"""Sweep folders that are damaged, or that someone else made."""

import json
import os
from pathlib import Path

import pytest
from support import command, result, stored_sweep

from pipeline.errors import UsageError

DAMAGE = {"empty": "", "null": "null", "a list": "[]", "cut short": '{"format": 3, "id": "a', "deep": "[" * 5000}


@pytest.fixture
def folder():
    return stored_sweep("outputs/sweep", [result("a", 1), result("b", 2)])


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def kernels(folder):
    return [each.kernel for each in folder.load().results]


@pytest.mark.parametrize(
    "damage", [*DAMAGE.values(), {"trials": None}, {"started": 1e300}], ids=[*DAMAGE, "type", "time"]
)
def test_the_advice_for_a_damaged_manifest_works(folder, damage):
    path = folder.path / "sweep.json"
    edit(path, **damage) if isinstance(damage, dict) else path.write_text(damage)
    code, text = command("export outputs/sweep")
    assert code == 2 and f"{path} is damaged" in text and "Delete that file" in text
    path.unlink()
    assert command("export latest")[0] == 0 and kernels(folder) == ["a", "b"]
    with folder.claim() as manifest:
        assert manifest.id == folder.manifest().id


@pytest.mark.parametrize(
    "damage",
    [*DAMAGE.values(), {"metrics": None}, {"flags": [1]}],
    ids=[*DAMAGE, "null", "type"],
)
def test_a_damaged_trial_is_named_and_left_out(folder, damage):
    path = folder.trial(folder.manifest().trials[0]) / "result.json"
    edit(path, **damage) if isinstance(damage, dict) else path.write_text(damage)
    code, text = command("export outputs/sweep")
    assert code == 0 and f"{path} is damaged" in text and kernels(folder) == ["b"]
    assert command(f"report {path.parent}")[0] == 2


@pytest.mark.parametrize("name", ["../../other/trials/t", "/etc", "..", ""])
def test_a_manifest_cannot_name_a_trial_elsewhere(folder, name):
    edit(folder.path / "sweep.json", trials=[name])
    with pytest.raises(UsageError, match="is not in trials/"):
        folder.load()


def test_a_result_cannot_name_a_trial_elsewhere(folder):
    name = folder.manifest().trials[0]
    edit(folder.trial(name) / "result.json", trial="../../..")
    assert folder.result(name).trial == name


@pytest.mark.parametrize(
    "make", [lambda path: path.symlink_to(Path("private").resolve()), os.mkfifo], ids=["link", "pipe"]
)
def test_a_trial_with_a_link_or_a_pipe_is_left_out(folder, make):
    Path("private").write_text("mine")
    make(folder.trial(folder.manifest().trials[0]) / "compile.log")
    assert kernels(folder) == ["b"] and "compile.log is" in folder.load().damage[0]


@pytest.mark.parametrize("name", ["trials", "inputs", "sweep.json", ".lock"])
def test_a_sweep_is_not_continued_through_a_link(folder, name):
    link = folder.path / name
    if link.exists():
        link.rename("elsewhere")
    link.symlink_to(Path("elsewhere").resolve())
    with pytest.raises(UsageError, match="symbolic link"), folder.claim():
        pass


def test_nothing_is_written_through_a_link(folder):
    Path("private").mkdir()
    Path("private/notes").write_text("mine")
    folder.trial("linked").symlink_to(Path("private").resolve())
    for name in ("winners.h", f".partial-{os.getpid()}-winners.json"):
        (folder.path / name).symlink_to(Path("private/notes").resolve())
    assert command("export outputs/sweep")[0] == 0 and not folder.start_trial("linked").is_symlink()
    assert [path.read_text() for path in Path("private").iterdir()] == ["mine"]
