"""A GPU's sensors. Any of them may be missing or may fail at any time, and none may take a trial with it."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import pynvml

Reader = Callable[[], float | str]
COLUMNS = (
    *("power_w", "power_average_w", "temperature_c", "gpu_utilisation_pct", "memory_utilisation_pct"),
    *("memory_used_mib", "sm_clock_mhz", "memory_clock_mhz", "throttle_reasons"),
)
# Idle and application clocks are left out: they do not slow a running kernel below what the user asked for.
_THROTTLES = {
    0x4: "power cap",
    0x8: "slowdown",
    0x10: "sync boost",
    0x20: "heat",
    0x40: "overheat",
    0x80: "power brake",
    0x200: "board limit",
    0x400: "reliability",
}


class Sensors:
    def __init__(self, readers: Mapping[str, Reader], failures: Mapping[str, str] | None = None) -> None:
        self._readers = readers
        self.failures = dict(failures or {})

    def __bool__(self) -> bool:
        return bool(self._readers)

    def read(self, name: str) -> Any:
        """None if the sensor is missing or has failed."""
        if name not in self._readers or name in self.failures:
            return None
        try:
            return self._readers[name]()
        except (pynvml.NVMLError, AttributeError) as error:  # the latter where the bindings have dropped a function
            self.failures[name] = str(error)
            return None


def open_sensors(pci_bus_id: str) -> Sensors:
    """By bus id, because NVML numbers cards differently from CUDA and ignores CUDA_VISIBLE_DEVICES."""
    if not pci_bus_id:
        return Sensors({})
    try:
        pynvml.nvmlInit()
        card = pynvml.nvmlDeviceGetHandleByPciBusId(pci_bus_id)
    except pynvml.NVMLError as error:
        return Sensors({}, {"nvml": str(error)})

    def instant_power() -> float:
        (field,) = pynvml.nvmlDeviceGetFieldValues(card, [pynvml.NVML_FI_DEV_POWER_INSTANT])
        if field.nvmlReturn != pynvml.NVML_SUCCESS:
            raise pynvml.NVMLError(field.nvmlReturn)
        return float(field.value.uiVal / 1e3)

    def throttle_reasons() -> str:
        active = pynvml.nvmlDeviceGetCurrentClocksThrottleReasons(card)
        return "|".join(reason for bit, reason in _THROTTLES.items() if active & bit)

    def processes() -> int:
        """NVML lists those that compute, those that draw and the clients of an MPS server apart."""
        computing, clients, drawing = pynvml.nvmlDeviceGetComputeRunningProcesses(card), [], []
        with suppress(pynvml.NVMLError):
            clients = pynvml.nvmlDeviceGetMPSComputeRunningProcesses(card)
        with suppress(pynvml.NVMLError):
            drawing = pynvml.nvmlDeviceGetGraphicsRunningProcesses(card)
        only_drawing = {each.pid for each in drawing} - {each.pid for each in computing}
        return max(len(computing), len(clients)) + len(only_drawing)

    return Sensors(
        {
            "power_w": instant_power,
            "power_average_w": lambda: pynvml.nvmlDeviceGetPowerUsage(card) / 1e3,
            "temperature_c": lambda: pynvml.nvmlDeviceGetTemperature(card, pynvml.NVML_TEMPERATURE_GPU),
            "gpu_utilisation_pct": lambda: pynvml.nvmlDeviceGetUtilizationRates(card).gpu,
            "memory_utilisation_pct": lambda: pynvml.nvmlDeviceGetUtilizationRates(card).memory,
            "memory_used_mib": lambda: pynvml.nvmlDeviceGetMemoryInfo(card).used // 2**20,
            "sm_clock_mhz": lambda: pynvml.nvmlDeviceGetClockInfo(card, pynvml.NVML_CLOCK_SM),
            "memory_clock_mhz": lambda: pynvml.nvmlDeviceGetClockInfo(card, pynvml.NVML_CLOCK_MEM),
            "throttle_reasons": throttle_reasons,
            "energy_j": lambda: pynvml.nvmlDeviceGetTotalEnergyConsumption(card) / 1e3,
            "processes": processes,
            "uuid": lambda: pynvml.nvmlDeviceGetUUID(card),
        }
    )


def card_count() -> int:
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        return int(pynvml.nvmlDeviceGetCount())
    return 0


def capabilities() -> set[int]:
    """Those of this machine's cards, such as 90, which NVML knows long before a CUDA context has started."""
    with suppress(pynvml.NVMLError):
        cards = map(pynvml.nvmlDeviceGetHandleByIndex, range(card_count()))
        return {10 * major + minor for major, minor in map(pynvml.nvmlDeviceGetCudaComputeCapability, cards)}
    return set()


def driver_version() -> str:
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        return str(pynvml.nvmlSystemGetDriverVersion())
    return ""
