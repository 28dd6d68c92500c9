"""Where trials run: what a result depends on, beside its plan."""

import platform
import socket
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version

from pipeline.compilers import emulation, nvcc, nvrtc
from pipeline.devices import nvml
from pipeline.schema.plan import Target


@dataclass(frozen=True)
class Environment:
    target: Target
    host: str
    toolchain: dict[str, str]  # the part of the environment that belongs to a trial's identity
    versions: dict[str, str]  # the toolchain, and all else that is recorded with a result
    tools: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.host} ({', '.join(self.toolchain.values())})"


def git_commit() -> dict[str, str]:
    with suppress(OSError, subprocess.SubprocessError):
        command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        described = subprocess.run(command, capture_output=True, text=True, timeout=10, check=True)
        return {"git_commit": described.stdout.strip()}
    return {}


def detect(target: Target) -> Environment:
    if target.is_gpu:
        toolchain = {"gpu": target.name, "driver": nvml.driver_version(), "nvcc": nvcc.version()}
    else:
        toolchain = {"cpu": target.name, "compiler": emulation.compiler_version()}
    found = toolchain | {"python": platform.python_version()}
    if target.is_gpu:  # so that a stored trial can be planned again with no GPU
        found |= {"gpu_arch": f"sm_{target.capability}", "gpu_sms": str(target.sms)}
    if target.is_gpu and nvrtc.is_available():
        found["nvrtc"] = nvrtc.installation().version
    found["gpu_uuid"] = nvml.open_sensors(target.pci_bus_id).read("uuid") or target.pci_bus_id
    for package in ("cuda-kernel-pipeline", "numpy", "pycuda"):
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    tools = tuple(filter(nvcc.find_tool, ("ncu", "compute-sanitizer")))
    return Environment(
        target, socket.gethostname(), toolchain, {name: value for name, value in found.items() if value}, tools
    )
