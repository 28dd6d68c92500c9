"""Traces, flags and energy, from constructed readings and from a real card."""

import itertools
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pynvml
import pytest
from support import cli, plan

from pipeline.devices.nvml import COLUMNS, Sensors, open_sensors
from pipeline.results.folder import SweepFolder
from pipeline.results.record import Outcome
from pipeline.sweep.trace import Trace
from pipeline.trial.energy import Reading, account


def traced(**readers):
    steady = {name: lambda: 1980 for name in COLUMNS} | {"throttle_reasons": lambda: "", "processes": lambda: 1}
    trace, outcome = Trace(Path("nvml.csv"), Sensors(steady | readers), period_ms=1), Outcome()
    trace.enter("kernel")
    while not Path("nvml.csv").exists() or Path("nvml.csv").read_text().count("kernel") < 10:
        time.sleep(0.005)  # the rows are on disk before the trace ends
    trace.enter("done")
    trace.close()
    trace.annotate(outcome, max_clock_mhz=1980, on_gpu=True)
    return pd.read_csv("nvml.csv"), outcome


def failing_after(count):
    calls = itertools.count()

    def read():
        if next(calls) >= count:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        return 50

    return read


def test_a_healthy_card_raises_no_flag():
    rows, outcome = traced()
    assert list(rows.phase.unique()) == ["set-up", "kernel", "done"] and rows.time_s.is_monotonic_increasing
    assert not outcome.flags and not outcome.notes


@pytest.mark.parametrize("good_reads", [0, 4])
def test_a_failed_sensor_empties_only_its_own_column(good_reads):
    rows, outcome = traced(temperature_c=failing_after(good_reads))
    assert rows.temperature_c.count() == good_reads and rows.power_w.count() == len(rows)
    assert outcome.notes == {"sensor temperature_c": "Not Supported"} and outcome.status == "ok"


@pytest.mark.parametrize(
    ("readers", "flag"),
    [
        ({"sm_clock_mhz": lambda: 0.55 * 1980}, "throttled: clock at 55%"),
        ({"throttle_reasons": lambda: "power cap|heat"}, "throttled: heat, power cap"),
        ({"processes": lambda: 2}, "shared GPU: 2 processes were on it"),
    ],
)
def test_a_disturbed_card_is_flagged(readers, flag):
    assert traced(**readers)[1].flags == [flag]


def energy(seconds, counter_w=400, power_w=400, run_s=1e-3):
    """The counter steps every 100 ms, as a real one does."""
    readings = [Reading(t, 9e6 + counter_w * (t // 0.1) * 0.1, power_w) for t in np.arange(0.033, seconds, 0.001)]
    outcome = Outcome(metrics={"time_ms": 1})
    account(outcome, readings, run_s, plan("size=1000")[0].plan.problem)
    return outcome


def test_energy_is_taken_between_steps_of_the_counter():
    outcome = energy(0.99)
    expected = {"energy_j": 0.4, "energy_integrated_j": 0.4, "power_w": 400, "gflop_per_j": 5}
    assert {name: outcome.metrics[name] for name in expected} == pytest.approx(expected, rel=0.003)
    assert not outcome.flags


def test_a_window_too_short_for_the_sensor_gives_no_value():
    outcome = energy(0.036)
    assert "energy_j" not in outcome.metrics and outcome.flags[0].startswith("no energy")


def test_figures_that_disagree_are_both_kept_and_flagged():
    outcome = energy(2, power_w=300)
    assert (outcome.metrics["energy_j"], outcome.metrics["energy_integrated_j"]) == pytest.approx((0.4, 0.3), rel=0.01)
    assert outcome.flags[0].startswith("energy disagrees")


def test_other_doubts_about_energy_are_flagged(cpu):
    assert energy(2, power_w=None).flags[0].startswith("energy unconfirmed")
    assert energy(2, run_s=3e-3).flags[0].startswith("energy includes idle time")
    assert "no energy: this device has no energy counter" in cpu.one("size=8 energy=true").flags


@pytest.mark.gpu
def test_the_trace_follows_a_card_chosen_by_uuid(gpu):
    uuid = open_sensors(gpu.device.target.pci_bus_id).read("uuid")
    assert cli("timing=quick energy=true out=sweep", CUDA_VISIBLE_DEVICES=uuid).returncode == 0
    folder = SweepFolder(Path("sweep"))
    result = folder.result(folder.manifest().trials[0])
    assert result.environment["gpu_uuid"] == uuid and result.metrics["energy_j"] > 0
    assert {"registers", "spill_bytes", "shared_bytes", "occupancy"} <= result.metrics.keys()
    rows = pd.read_csv(folder.trial(result.trial) / "nvml.csv")
    assert {"set-up", "copy in", "kernel", "copy out", "energy", "done"} <= set(rows.phase)
    assert rows.drop(columns="throttle_reasons").notna().all().all()
