"""Cards, clusters and containers that differ from the one at hand, from constructed facts."""

from dataclasses import replace
from pathlib import Path

import pytest
from support import H100, plan, saxpy

from pipeline.devices.architectures import nominal_target
from pipeline.devices.discovery import card_variables
from pipeline.devices.roofline import peak_tflops
from pipeline.errors import UsageError
from pipeline.system.memory import cgroup_limits


@pytest.mark.parametrize(("dtype", "kernel", "tflops"), [("bf16", "mma_gemm", 165.2), ("fp32", "tiled_gemm", 82.6)])
def test_a_geforce_has_its_white_papers_peak(dtype, kernel, tflops):
    card = replace(H100, name="NVIDIA GeForce RTX 4090", capability=89, sms=128, clock_mhz=2520, max_shared=101376)
    (trial,) = plan(f"kernel={kernel} dtype={dtype}", card)
    assert peak_tflops(card, trial.plan) == pytest.approx(tflops, abs=0.1)


@pytest.mark.parametrize(("card", "runs"), [("sm_90", False), ("sm_100", True), ("sm_103", True), ("sm_121", False)])
def test_a_kernel_for_a_family_runs_on_that_family_alone(card, runs):
    (trial,) = plan(saxpy(arch="sm_100f"), nominal_target(card))
    assert [unit.arch for unit in trial.plan.units] == (["sm_100f"] if runs else [])
    assert runs or "of the family sm_100f" in trial.plan.skip


def test_cards_are_numbered_as_by_nvidia_smi_unless_an_order_was_chosen(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.delenv("CUDA_DEVICE_ORDER", raising=False)
    assert card_variables("1") == {"CUDA_VISIBLE_DEVICES": "1", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,1")
    assert card_variables("1") == {"CUDA_VISIBLE_DEVICES": "1"}


def test_the_memory_limits_of_a_job_and_its_parents_are_found():
    limits = {"job/memory.max": 4096, "job/step/memory.max": "max", "memory/old/memory.limit_in_bytes": 512}
    for name, limit in limits.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"{limit}\n")
    assert cgroup_limits("0::/job/step\n", Path()) == [4096]
    assert cgroup_limits("5:cpu,cpuacct:/job\n4:memory:/old\n", Path()) == [512]


def test_sbatchs_own_spellings_replace_the_defaults():
    pytest.importorskip("submitit")
    from pipeline.sweep.executors.slurm import sbatch_options

    given = {"gpus-per-node": "a100:1", "--cpus-per-task": 2, "exclusive": False, "nice": 0}
    assert sbatch_options(given) == {"gpus_per_node": "a100:1", "cpus_per_task": 2, "nice": 0}
    with pytest.raises(UsageError, match="job_name cannot be set"):
        sbatch_options({"job-name": "mine"})
