"""Sweep folders that are damaged, or that someone else made."""

import json
import os
import shutil
from pathlib import Path

import pytest
from support import FORMAT_1, OFFLINE, command, result, stored_sweep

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


def stored_trial(number):
    """A copy of a trial that passed, in this format."""
    if number < 3:
        shutil.copytree(FORMAT_1.path.with_name(str(number)), "sweep")
    else:
        Path("a.csv").write_text("1,2\n3,4\n")
        assert command(f"size=2 inputs.a=a.csv device=cpu {OFFLINE}")[0] == 0
    return min(Path("sweep").glob("trials/*/samples.csv")).parent


@pytest.mark.parametrize("number", [1, 2, 3])
def test_replay_refuses_a_damaged_configuration(number):
    path = stored_trial(number) / "config.yaml"
    whole = path.read_text()
    for text in ("", "null", whole[: len(whole) // 2], whole[: whole.rindex("tile:")], whole[:-2]):
        path.write_text(text)
        code, printed = command(f"replay {path.parent}")
        assert code == 2 and "config.yaml is damaged" in printed


def test_replay_refuses_inputs_that_are_damaged_or_elsewhere():
    trial = stored_trial(3)
    Path("sweep/inputs").rename("elsewhere")
    Path("sweep/inputs").symlink_to("../elsewhere")
    assert "inputs is a symbolic link" in command(f"replay {trial}")[1]
    Path("sweep/inputs").unlink()
    next(Path("elsewhere").rename("sweep/inputs").glob("*.npy")).write_bytes(b"")
    assert ".npy is damaged" in command(f"replay {trial}")[1]


def test_a_kernels_name_leads_replay_nowhere():
    trial = stored_trial(1)
    edit(trial / "result.json", kernel="../" * 20 + str(Path("escaped").resolve()))
    assert command(f"replay {trial} out=again tracking.uri=none")[0] == 0
    assert sorted(path.name for path in Path().iterdir()) == ["again", "sweep"]
