"""Chooses a device."""

import ctypes
import os
import shutil
from pathlib import Path

from pipeline.devices.cpu import CpuDevice
from pipeline.devices.device import Device
from pipeline.errors import UsageError

INSTALL_CUDA = "PATH=/usr/local/cuda/bin:$PATH pip install '.[cuda]'"  # PyCUDA's build looks for nvcc on PATH alone


def driver_is_installed() -> bool:
    """True for a broken driver too: a nightly run must fail, not quietly move to the CPU."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return Path("/proc/driver/nvidia").exists() or shutil.which("nvidia-smi") is not None
    return True


def card_variables(card: str | None) -> dict[str, str]:
    """The environment that shows a process this card alone. Cards are numbered as by nvidia-smi, not fastest first."""
    if card is None:
        return {}
    if os.environ.keys() & {"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"}:  # whoever set them has chosen an order
        return {"CUDA_VISIBLE_DEVICES": card}
    return {"CUDA_VISIBLE_DEVICES": card, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}


def open_device(kind: str) -> Device:
    if kind == "cpu" or (kind == "auto" and not driver_is_installed()):
        return CpuDevice()
    if not driver_is_installed():
        raise UsageError("device=cuda, but no NVIDIA driver is installed. Install one, or emulate with device=cpu.")
    try:
        from pipeline.devices.cuda import CudaDevice

        return CudaDevice()
    except ModuleNotFoundError as error:
        raise UsageError(
            f"an NVIDIA driver is installed, but the module {error.name} is not. "
            f"Install the `cuda` extra ({INSTALL_CUDA}), or emulate with device=cpu."
        ) from None
    except ImportError as error:
        raise UsageError(
            f"PyCUDA cannot be loaded: {error}. Put the toolkit's lib64 folder on LD_LIBRARY_PATH, or build it again "
            "with a toolkit that suits the driver (pip install --force-reinstall --no-cache-dir --no-deps pycuda)."
        ) from None
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(
            f"the GPU cannot be used: {error}. Check nvidia-smi and CUDA_VISIBLE_DEVICES, or emulate with device=cpu."
        ) from None
