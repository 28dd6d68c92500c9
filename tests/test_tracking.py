"""What a local store gets of a sweep, read back through MLflow's own client."""

import json
import os
import shlex
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from support import ENVIRONMENT, FORMAT_1, command, result, stored_sweep, tracked

from pipeline.results.folder import SweepFolder
from pipeline.tracking.client import ClientBackend
from pipeline.tracking.database import create, open_with_client
from pipeline.tracking.logger import SweepLogger
from pipeline.tracking.sqlite import SqliteBackend, open_database


def no_progress(size):
    pass


@pytest.fixture
def database():
    path = Path("outputs/mlflow.db").resolve()
    create(path)
    open_with_client(path, no_progress).experiment("kernels")
    return path


def send(folder, backend=None, experiment=None):
    """What `sync` does, without its helper process."""
    backend = backend or open_database(Path("outputs/mlflow.db").resolve(), True, no_progress)
    logger = SweepLogger(backend, SweepFolder(folder.path.resolve()), experiment)
    sent = logger.add(folder.manifest().trials)
    logger.finish()
    return sent


def sql(database, statement, *values):
    with closing(sqlite3.connect(database)) as connection, connection:
        return connection.execute(statement, values).fetchall()


def listed(parent):
    """The runs that the sweep's saved view lists, in its order, and the view."""
    client = tracked()[0]
    experiment = client.get_experiment(parent.info.experiment_id)
    view = json.loads(experiment.tags[f"mlflow.sharedViewState.{parent.info.run_id}"])
    return client.search_runs([experiment.experiment_id], view["searchFilter"], order_by=[view["orderByKey"]]), view


def names(runs):
    return [run.info.run_name for run in runs]


def h100_sweep():
    return SweepFolder(Path(shutil.copytree(FORMAT_1.path.with_name("2"), "h100")))


def follow(advice, start):
    """Runs the command that a message ends with."""
    return command(shlex.split(advice[advice.rindex(start) :].splitlines()[0]))


def test_rows_are_written_as_mlflows_client_writes_them(database):
    folder, other = h100_sweep(), Path("other/mlflow.db").resolve()
    create(other)
    assert isinstance(open_database(database, True, no_progress), SqliteBackend)
    send(folder)
    send(folder, open_with_client(other, no_progress))

    def contents(path):
        runs = sql(path, "select run_uuid, name from runs")
        rows = []
        for table in ("runs", "tags", "params", "metrics", "latest_metrics", "experiment_tags"):
            rows += [f"{table} {row}" for row in sql(path, f"select * from {table}")]
        rows += [str(file) for file in path.parent.glob("mlartifacts/**/*")]
        text = "\n".join(rows).replace(str(path.parent), "")
        for run_id, name in runs:
            text = text.replace(run_id, name)
        return sorted(text.splitlines())

    assert len(contents(database)) > 700 and contents(database) == contents(other)


def test_mlflows_client_takes_over_where_the_tables_are_unknown(database):
    sql(database, "alter table metrics add column unit text")
    assert isinstance(open_database(database, True, no_progress), ClientBackend)
    folder = stored_sweep("sweep", [result("a", 1)])
    assert (send(folder), send(folder), names(tracked()[2])) == (1, 0, ["a"])


def test_a_synced_sweep_has_its_own_duration_and_readable_sources(database):
    sweep = h100_sweep().load()
    send(sweep.folder)
    client, (parent,), children = tracked()
    seconds = max(each.finished for each in sweep.results) - sweep.manifest.started
    assert parent.info.end_time - parent.info.start_time == pytest.approx(seconds * 1e3, abs=2)
    run = next(run for run in children if run.data.tags["status"] == "ok")
    assert "__global__" in Path(client.download_artifacts(run.info.run_id, "source.cu.txt", ".")).read_text()


def test_the_list_has_one_sweeps_current_trials_with_the_doubted_and_failed_last(database):
    doubted = result("doubted", 0.1, flags=["above the limit: too fast"])
    folder = stored_sweep("it's", [result("wrong", 1, status="wrong"), doubted, result("b", 10), result("a", 2)])
    send(stored_sweep("other", [result("elsewhere", 1)], started=1))
    send(folder)
    parent, whole = tracked()[1][0], folder.manifest()
    assert names(listed(parent)[0]) == ["a", "b", "doubted", "wrong"]
    assert f"viewStateShareKey={parent.info.run_id})" in parent.data.tags["mlflow.note.content"]
    for trials, expected in ((whole.trials[:3], ["b", "doubted", "wrong"]), (whole.trials[2:], ["a", "b"])):
        folder.save(replace(whole, trials=trials))
        assert send(folder) == 0 and names(listed(parent)[0]) == expected
    assert sorted(names(run for run in tracked()[2] if "superseded" in run.data.tags)) == ["doubted", "wrong"]


def test_a_trial_that_is_run_again_keeps_its_earlier_verdict(database):
    for started, status in enumerate(("error", "wrong", "ok")):
        send(stored_sweep("sweep", [result("a", 1, status=status, started=float(started))]))
    found = {run.data.tags["status"]: "superseded" in run.data.tags for run in tracked()[2]}
    assert found == {"wrong": True, "ok": False} and len(listed(tracked()[1][0])[0]) == 1


def test_a_tuning_leads_with_its_final_and_each_ratio_says_what_it_is_against(database):
    found = [result("rough", 0.5, stage="screening"), result("loser", 0.9, ratio=1, stage="final", baseline="loser")]
    found += [result("winner", 1, ratio=1.012, stage="final", baseline="loser")]
    found += [result("checked", 1, ratio=0.916, stage="against the baseline", baseline="cublas_gemm")]
    send(stored_sweep("sweep", found))
    runs, view = listed(tracked()[1][0])
    assert names(runs) == ["checked", "winner", "loser", "rough"]
    assert view["selectedColumns"][1:3] == ["metrics.`vs cublas_gemm`", "metrics.`vs front runner`"]
    ratios = [{name: value for name, value in run.data.metrics.items() if name.startswith("vs")} for run in runs[:2]]
    assert ratios == [{"vs_baseline": 0.916, "vs cublas_gemm": 0.916}, {"vs_baseline": 1.012, "vs front runner": 1.012}]


def test_a_moved_project_keeps_its_files_and_gets_the_new_ones(database, monkeypatch):
    send(stored_sweep("first", [result("a", 1)], started=1))
    moved = Path('it\'s "50%20?"')
    moved.mkdir()
    Path("outputs").rename(moved / "outputs")
    shutil.rmtree("first")
    monkeypatch.chdir(moved)
    assert command("export latest")[0] == 0  # from the store's files
    send(stored_sweep("second", [result("b", 1)], experiment="other"))
    assert not database.parent.exists()
    root = Path("outputs/mlartifacts").resolve()
    locations = sql(
        "outputs/mlflow.db", "select artifact_uri from runs union select artifact_location from experiments"
    )
    assert len(locations) == 5 and all(uri.startswith(root.as_uri()) for (uri,) in locations)
    assert len(list(root.glob("*/artifacts/result.json"))) == 2


def test_sync_sends_nothing_from_outside_the_folder(database):
    Path("private").write_text("mine")
    folder = stored_sweep("sweep", [result("a", 1), result("b", 2)])
    folder.inputs.mkdir()
    for place in (folder.path, folder.inputs, folder.trial(folder.manifest().trials[0])):
        (place / "notes.txt").symlink_to(Path("private").resolve())
    code, text = command("sync sweep")
    assert code == 0 and text.count("notes.txt is a symbolic link") == 3 and "sent 1 of 1" in text, text
    assert list(Path("outputs").rglob("result.json")) and not list(Path("outputs").rglob("notes.txt"))


def test_a_store_leads_nowhere_outside_itself(database):
    private = Path("private").resolve()
    private.mkdir()
    (private / "sweep.json").write_text("mine")
    sql(database, "update experiments set artifact_location = ?", private.as_uri())
    send(stored_sweep("sweep", [result("a", 1)]))
    shutil.rmtree("sweep")
    sql(database, "update tags set value = ? where key = 'trial'", f"../../../../../../..{private}")
    sql(database, "update runs set name = ?, artifact_uri = ?", str(private), private.as_uri())
    assert command("report latest --format markdown")[0] == 0
    assert [path.read_text() for path in private.iterdir()] == ["mine"]
    shutil.rmtree("outputs/mlartifacts")
    code, text = command("report latest")
    assert code == 2 and "which is not the run's" in text


def test_the_advice_for_a_deleted_experiment_works(database):
    stored_sweep("outputs/my sweep", [result("a", 1)])
    client = tracked()[0]
    client.delete_experiment(client.get_experiment_by_name("kernels").experiment_id)
    code, text = command("sync")
    assert code == 1 and "'kernels' is deleted" in text
    assert "sent 1 of 1" in follow(text, "sync ")[1]
    assert send(SweepFolder(Path("outputs/my sweep"))) == 0  # it stays in the experiment that it was sent to


def test_the_advice_for_a_damaged_database_works(database):
    stored_sweep("outputs/sweep", [result("a", 1)])
    database.write_bytes(database.read_bytes()[:9000])
    code, text = command("sync")
    assert code == 1 and "the database is damaged" in text
    subprocess.run(text.split("`")[1], shell=True, check=True)
    assert "sent 1 of 1" in command("sync")[1]


def test_tracking_leaves_its_caller_as_it_was_and_never_imports_mlflow_there(database):
    stored_sweep("sweep", [result("a", 1)])
    script = """
import logging, os, pathlib, signal, sys
from contextlib import closing
from pipeline.results.folder import SweepFolder
from pipeline.tracking.background import BackgroundLogger
from pipeline.tracking.lookup import Lookup
from pipeline.tracking.store import Store

def state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    return dict(os.environ), os.getcwd(), handlers, logging.root.manager.disable, logging.root.handlers[:]

before, folder = state(), SweepFolder(pathlib.Path("sweep"))
for uri in ("none", None):
    with closing(BackgroundLogger(Store.at(uri))) as tracker:
        tracker.begin(folder)
        tracker.add(folder.manifest().trials[0])
        assert tracker.finish(in_a_hurry=False) == ""
assert Lookup(Store.at(None), print).sweep("latest").results
assert state() == before and "mlflow" not in sys.modules
"""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW_")}
    subprocess.run([sys.executable, "-c", script], env=environment | ENVIRONMENT, check=True)
    assert names(tracked()[2]) == ["a"]
