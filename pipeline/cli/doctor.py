"""`doctor`: what this machine has, and the remedy for what it lacks."""

import os
from collections.abc import Callable
from contextlib import closing
from importlib.metadata import PackageNotFoundError, version

from pipeline.cli.terminal import say
from pipeline.compilers import emulation, nvcc, nvrtc
from pipeline.devices import nvml
from pipeline.devices.discovery import INSTALL_CUDA, driver_is_installed
from pipeline.errors import UsageError
from pipeline.sweep.supervisor import Supervisor
from pipeline.system.cache import writable_folder
from pipeline.tracking.database import is_empty
from pipeline.tracking.helper import ask, probe
from pipeline.tracking.store import Store


def _driver() -> str:
    if not driver_is_installed():
        raise UsageError("no NVIDIA driver. Install one to use a GPU; until then, kernels are emulated on the CPU.")
    return nvml.driver_version() or "installed"


def _gpu() -> str:
    with closing(Supervisor("auto")) as supervisor:
        target = supervisor.open()
        if not target.is_gpu:
            raise UsageError("none can be used without a driver. Install the driver first.")
    return f"{target.name}, sm_{target.capability}, {target.sms} SMs; a test kernel builds, loads and runs"


def _package(name: str) -> str:
    try:
        return version(name)
    except PackageNotFoundError:
        raise UsageError(f"not installed. On a machine with a GPU, run: {INSTALL_CUDA}") from None


def _cublas() -> str:
    _package("nvmath-python")
    if not driver_is_installed():
        raise UsageError("it cannot be loaded without a driver. Install the driver first.")
    try:
        from nvmath.bindings import cublasLt

        return f"cuBLASLt {cublasLt.get_version()}"
    except Exception:  # which one depends on nvmath's version
        raise UsageError("cublas_gemm is skipped without libcublasLt. It comes with the CUDA toolkit.") from None


def _tool(name: str, purpose: str) -> str:
    path = nvcc.find_tool(name)
    if not path:
        raise UsageError(f"{purpose} needs {name}. It comes with the CUDA toolkit; put it on PATH.")
    return path


def _nvml() -> str:
    if not nvml.driver_version():
        raise UsageError("libnvidia-ml does not answer, so traces stay empty. It comes with the NVIDIA driver.")
    return f"answers (nvidia-ml-py {_package('nvidia-ml-py')})"


def _tracking(store: Store) -> str:
    if store.is_off:
        return "none, by choice"
    if store.database and is_empty(store.database):
        if not os.access(next(folder for folder in store.database.parents if folder.exists()), os.W_OK):
            raise UsageError(f"{store} cannot be created. Work in a writable folder, or set tracking.uri.")
        return f"{store} (the first sweep creates it)"
    ask(store, probe)
    return str(store)


def doctor(store: Store) -> int:
    """Fails only if a sweep with the default device would."""
    on_gpu = driver_is_installed()
    checks: list[tuple[str, Callable[[], str], bool]] = [
        ("driver", _driver, False),
        ("GPU", _gpu, on_gpu),
        ("nvcc", lambda: f"{nvcc.version()} at {nvcc.find_nvcc()}", on_gpu),
        ("NVRTC", lambda: f"{nvrtc.installation().version} at {nvrtc.installation().library}", False),
        ("PyCUDA", lambda: _package("pycuda"), on_gpu),
        ("nvmath-python", lambda: _package("nvmath-python"), False),
        ("cuBLAS", _cublas, False),
        ("NVML", _nvml, False),
        ("ncu", lambda: _tool("ncu", "profile"), False),
        ("sanitizer", lambda: _tool("compute-sanitizer", "sanitize=true"), False),
        ("C++ compiler", emulation.compiler_version, not on_gpu),
        ("cache", lambda: str(writable_folder()), True),
        ("tracking store", lambda: _tracking(store), True),
    ]
    healthy = True
    for name, check, needed in checks:
        try:
            say(f"found    {name:<15} {check()}")
        except UsageError as remedy:
            say(f"missing  {name:<15} {remedy}", "red" if needed else "yellow")
            healthy &= not needed
    say(
        f"\nSweeps will run on the {'GPU' if on_gpu else 'CPU device'}." if healthy else "\nMend what is missing first."
    )
    return int(not healthy)
