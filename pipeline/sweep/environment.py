"""What a result depends on, beside its plan."""

import platform
import subprocess
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version

from pipeline.devices import emulation, nvcc, nvml
from pipeline.spec.plan import Target


def _git_commit() -> str:
    with suppress(OSError, subprocess.SubprocessError):
        command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        return subprocess.run(command, capture_output=True, text=True, timeout=10, check=True).stdout.strip()
    return ""


def toolchain(target: Target) -> dict[str, str]:
    """The part of the environment that belongs to a trial's identity."""
    if not target.is_gpu:
        return {"cpu": target.name, "compiler": emulation.compiler_version()}
    return {"gpu": target.name, "driver": nvml.driver_version(), "nvcc": nvcc.nvcc_version()}


def describe_environment(target: Target) -> dict[str, str]:
    found = toolchain(target) | {"git_commit": _git_commit(), "python": platform.python_version()}
    found["gpu_uuid"] = nvml.open_sensors(target.pci_bus_id).read("uuid")
    for package in ("cuda-kernel-pipeline", "numpy", "pycuda"):
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    return {name: value for name, value in found.items() if value}
