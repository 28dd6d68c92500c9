"""Nothing waits in silence, and the advice at a dead end leads out of it."""

import getpass
import os
import re
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import pytest
from support import (
    BRIEF,
    OFFLINE,
    cli,
    command,
    finished,
    plan,
    python_kernel,
    result,
    saxpy,
    start,
    stored_sweep,
    tracked,
    wait_for,
)

from pipeline.errors import UsageError
from pipeline.sweep.card_lock import CardLock


def off_the_main_thread(function, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


@pytest.mark.parametrize(
    "caller", [lambda function, words: function(words), off_the_main_thread], ids=["main", "other"]
)
@pytest.mark.parametrize(
    ("key", "source"),
    [
        ("derive", "def rule():\n  while True:\n    try:\n      sum(range(99))\n    except Exception:\n      pass"),
        ("choose", "import time\ndef rule():\n  time.sleep(3600)"),
        ("defaults", "import threading\ndef rule():\n  threading.Event().wait()"),
        ("derive", "while True:\n  pass\ndef rule():\n  return {}"),
    ],
    ids=["loop", "sleep", "wait", "import"],
)
def test_a_rule_that_never_returns_ends_with_a_message(key, source, caller, monkeypatch):
    with monkeypatch.context() as limits:
        for name in ("RULE_S", "RULE_IMPORT_S"):
            limits.setattr(f"pipeline.planning.planner.{name}", 0.2)
        Path("rule.py").write_text(source)
        with pytest.raises(UsageError, match=r"rule\.py: .* 0\.2 s, the limit"):
            caller(plan, saxpy(**{key: "rule.py:rule"}))
    assert signal.getitimer(signal.ITIMER_REAL) == (0, 0)
    Path("helper.py").write_text("BLOCK = 64")
    Path("rule.py").write_text("def rule():\n  import helper\n  return {'block': helper.BLOCK}")
    assert caller(plan, saxpy(derive="rule.py:rule"))[0].plan.params["block"] == 64 and "helper" not in sys.modules


def test_a_sweep_says_who_has_the_card(monkeypatch):
    notes = []
    monkeypatch.setattr("pipeline.sweep.card_lock.NOTICEABLE_S", 0)
    monkeypatch.setattr("pipeline.cli.sweep.say", lambda text, *_: notes.append(text))
    with ThreadPoolExecutor(1) as pool, CardLock(None, None).turn():
        sweep = pool.submit(command, f"{python_kernel('pass')} {OFFLINE}")
        wait_for(lambda: "Waiting" in str(notes))
        assert not finished()
    assert sweep.result()[0] == 0
    (note,) = (text for text in notes if "Waiting" in text)
    assert f"process {os.getpid()} " in note and getpass.getuser() in note


@pytest.mark.nvcc
def test_ctrl_c_waits_for_no_thread():
    Path("rule.py").write_text(
        "import pathlib, threading, time\n"
        "def rule():\n"
        "  threading.Thread(target=time.sleep, args=[600]).start()\n"
        "  pathlib.Path('began').touch()\n"
        "  time.sleep(600)"
    )
    sweep = start(f"check {saxpy(derive='rule.py:rule')}")
    try:
        wait_for(Path("began").exists)
        sweep.send_signal(signal.SIGINT)
        assert "Traceback" not in sweep.communicate(timeout=15)[0] and sweep.returncode == 130
    finally:
        sweep.kill()


def test_the_advice_for_a_home_that_cannot_be_written_works(monkeypatch):
    Path("home").write_text("a file, which even root cannot make a folder in")
    monkeypatch.setenv("HOME", str(Path("home").absolute()))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    words = f"{saxpy()} device=cpu size=8 {OFFLINE}"
    status, printed = command(words)
    assert status == 2 and "export XDG_CACHE_HOME=$PWD/.cache" in printed
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path(".cache").absolute()))
    assert command(words)[0] == 0


def test_the_working_folder_may_have_both_quotes_in_its_name(monkeypatch):
    Path('it\'s "a" $name').mkdir()
    monkeypatch.chdir('it\'s "a" $name')
    status, printed = command(f"{saxpy()} device=cpu size=8 {BRIEF}")
    assert status == 0 and "not up to date" not in printed and len(tracked()[2]) == 1


def test_a_command_that_only_reads_loads_nothing_that_runs_trials():
    stored_sweep("outputs/monday", [result("a", 1)])
    imports = cli("compare latest latest", PYTHONPROFILEIMPORTTIME="1").stderr
    assert "pipeline.tracking.lookup" in imports
    assert not re.findall(r"\| +(hydra|mlflow|pandas|pipeline\.planning|pipeline\.sweep\.run)\n", imports)


def test_an_interrupted_sweep_of_many_trials_leaves_its_report_for_later(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("pipeline.sweep.run._MOST_REPORTED_IN_A_HURRY", 0)
    monkeypatch.setattr("pipeline.cli.terminal.progress", lambda *_: nullcontext(interrupt))
    with pytest.raises(KeyboardInterrupt):
        command(f"{python_kernel('pass')} {OFFLINE}")
    assert Path("sweep/results.csv").exists() and not Path("sweep/report.html").exists()
    assert command("report sweep")[0] == 0 and Path("sweep/report.html").exists()
