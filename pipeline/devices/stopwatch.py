"""Device time between events, with the cost of launching and of the events themselves taken out."""

import statistics
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from pycuda import driver

from pipeline.devices.bindings import as_graph
from pipeline.devices.device import Run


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
        graphs = [as_graph(stream.handle, self._nothing, count) for count in (50, 150)]
        for graph in graphs:
            graph()
        readings = self._read(graphs * 5, cold=False)
        self._empty_kernel = max(1e-4, (statistics.median(readings[1::2]) - statistics.median(readings[::2])) / 100)

    def time(self, runs: Sequence[Run], cold: bool) -> list[float]:
        """Two events add some microseconds to whatever is between them, so each batch also times an empty kernel.

        A run's time is its excess over that, plus what an empty kernel costs inside a CUDA graph.
        """
        readings = self._read([*[self._nothing] * 5, *runs], cold)
        empty = statistics.median(readings[:5])
        return [max(reading - empty, 0) + self._empty_kernel for reading in readings[5:]]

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
