"""Explains why a compiler, a driver and a card do not work together, so that no kernel gets the blame."""

import re

from pipeline.compilers import nvcc
from pipeline.compilers.build import build
from pipeline.compilers.compiler import Binary
from pipeline.devices import nvml
from pipeline.devices.device import helpers_unit
from pipeline.errors import CompileError, Skip, UsageError
from pipeline.schema.plan import Target

_FIRST_TOOLKIT = {100: "12.8", 103: "12.9", 110: "13.0", 120: "12.8", 121: "12.9"}
_OLDEST_OF_CUDA_13 = 75


def _mismatch(target: Target, cause: str, remedy: str) -> UsageError:
    compiler, card = f"nvcc {nvcc.version()} ({nvcc.find_nvcc()})", f"{target.name} (sm_{target.capability})"
    if not target.pci_bus_id:  # `check` plans for a card that is not here
        return UsageError(f"{compiler} cannot build for {card}: {cause}. {remedy}")
    driver = f"driver {nvml.driver_version() or 'of unknown version'}"
    return UsageError(f"{compiler}, {driver} and {card} do not work together: {cause}. {remedy}")


def built_helpers(target: Target) -> Binary:
    """The device's own kernels. They are known to be right, so a failure is the toolchain's."""
    try:
        return build(helpers_unit(target))
    except Skip:
        if target.capability < _OLDEST_OF_CUDA_13:
            toolkit = "a CUDA 12 toolkit"
        elif target.capability in _FIRST_TOOLKIT:
            toolkit = f"the CUDA toolkit {_FIRST_TOOLKIT[target.capability]} or later"
        else:
            toolkit = "a newer CUDA toolkit"
        remedy = f"Install {toolkit}, and put its bin folder first on PATH."
        raise _mismatch(target, "that nvcc does not know the architecture", remedy) from None
    except CompileError as log:
        if log.status == "error" and "preprocess host compiler" not in str(log):
            remedy = "Check that the disk has room and that g++ runs, and try again."
        elif re.search(r"unsupported (GNU|clang) version", str(log)):
            remedy = "Install an older g++, and name it: export NVCC_PREPEND_FLAGS='-ccbin g++-12'."
        else:
            remedy = "Install the whole CUDA toolkit and a g++ that it supports, and check any NVCC_ variables."
        raise _mismatch(target, f"a test kernel does not compile ({log.summary})", remedy) from None


def refused_by_driver(target: Target, cause: str, drivers_cuda: int) -> UsageError:
    """For code that was built and does not load or run. `drivers_cuda` is 12020 for a driver of CUDA 12.2."""
    supported = (drivers_cuda // 1000, drivers_cuda % 1000 // 10)
    remedy = "Check the card with nvidia-smi."
    if tuple(map(int, nvcc.version().split(".")[:2])) > supported:
        newest = ".".join(map(str, supported))
        remedy = f"The driver is for CUDA {newest}. Update it, or put a toolkit of {newest} or earlier first on PATH."
    return _mismatch(target, f"the driver does not run what was compiled ({cause})", remedy)
