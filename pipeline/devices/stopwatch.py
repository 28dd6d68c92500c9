"""Device time between events, with the cost of launching and of the events themselves taken out."""

import statistics
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pycuda import driver

from pipeline.devices.device import Run
from pipeline.spec.plan import Unit


def stopwatch_unit(arch: str) -> Unit:
    return Unit(Path(__file__).with_suffix(".cu").read_text(), arch)


class Stopwatch:
    def __init__(self, module: Any, stream: Any, l2_bytes: int, sms: int) -> None:
        self._stream = stream
        self._events: list[tuple[Any, Any]] = []
        self._gate = driver.pagelocked_zeros(2, np.int32, mem_flags=driver.host_alloc_flags.DEVICEMAP)
        self._zeros = driver.mem_alloc(3 * l2_bytes)
        driver.memset_d8(self._zeros, 0, 3 * l2_bytes)

        def launcher(name: str, blocks: int, threads: int, *words: int) -> Run:
            function, arguments = module.get_function(name), struct.pack(f"{len(words)}Q", *words)
            return lambda: function._launch_kernel((blocks,), (threads,), arguments, 0, stream)

        self._hold = launcher("hold", 1, 1, int(self._gate.base.get_device_pointer()) % 2**64)
        self._evict = launcher("evict", 4 * sms, 512, int(self._zeros), 3 * l2_bytes // 16)
        self._nothing = launcher("nothing", 1, 32)
        self._evict()
        self._nothing()
        self.held = True

    def time(self, runs: Sequence[Run], cold: bool) -> list[float]:
        """Each batch measures its own overhead, which follows the clock.

        One empty kernel reads `events + kernel`, and nine read `events + 9 kernel`. Only the events' share is
        subtracted, so a time is what the run adds to a busy stream.
        """

        def nine() -> None:
            for _ in range(9):
                self._nothing()

        readings = self._read([*[self._nothing, nine] * 3, *runs], cold)
        one, many = statistics.median(readings[0:6:2]), statistics.median(readings[1:6:2])
        empty_kernel = (many - one) / 8
        return [max(reading - one, 0) + empty_kernel for reading in readings[6:]]

    def _read(self, runs: Sequence[Run], cold: bool) -> list[float]:
        self._events += [(driver.Event(), driver.Event()) for _ in range(len(runs) - len(self._events))]
        self._gate[:] = 0
        self._hold()
        try:
            for run, (start, end) in zip(runs, self._events, strict=False):
                if cold:
                    self._evict()
                start.record(self._stream)
                run()
                end.record(self._stream)
        finally:
            self._gate[0] = 1
        self._stream.synchronize()
        self.held = not self._gate[1]
        return [end.time_since(start) for start, end in self._events[: len(runs)]]
