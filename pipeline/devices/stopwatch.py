"""Device time. Runs are queued behind a held stream and timed between events, so that launching costs them nothing.

Host code may wait for the device, or use streams that the events do not see. Such work is timed by CUPTI, from the
start of its first kernel or copy to the end of its last.
"""

import statistics
import struct
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property, partial
from typing import Any

import numpy as np
from pycuda import driver

from pipeline.devices.bindings import as_graph
from pipeline.devices.cupti import Activity, Tracer
from pipeline.devices.device import Work
from pipeline.devices.ticks import COARSE_TICKS_MS, possible_ticks
from pipeline.errors import Wrong

_HOLD, _NOTHING = "pipeline_hold", "pipeline_nothing"
_HEAD_START_S = 0.002  # for work that ignores the held stream to show itself
_STRAGGLER_S = 0.03
_EMPTY_RUNS = 5
# An H100 reads the last ten launches of a queue 0.9 µs shorter than the others, so no timed run may be among them.
_TRAILING_LAUNCHES = 12
_LATE = "started work on the GPU after it had returned, which would not be timed. Join its threads before returning"
_ELSEWHERE = (
    "left work on another stream, which would not be timed. "
    "Use `stream`, or make that wait for the other stream before returning, or install CUPTI"
)


class Stopwatch:
    def __init__(self, module: Any, stream: Any, l2_bytes: int, sms: int) -> None:
        self._stream = stream
        self._events: list[tuple[Any, Any]] = []
        self._ticks = COARSE_TICKS_MS
        self._gate = driver.pagelocked_zeros(2, np.int32, mem_flags=driver.host_alloc_flags.DEVICEMAP)
        self._zeros = driver.mem_alloc(3 * l2_bytes)
        driver.memset_d8(self._zeros, 0, 3 * l2_bytes)

        def kernel(name: str, blocks: int, threads: int, *words: int) -> Any:
            function, arguments = module.get_function(name), struct.pack(f"{len(words)}Q", *words)
            return lambda on=stream: function._launch_kernel((blocks,), (threads,), arguments, 0, on)

        self._hold = kernel(_HOLD, 1, 1, int(self._gate.base.get_device_pointer()) % 2**64)
        self._evict = kernel("pipeline_evict", 4 * sms, 512, int(self._zeros), 3 * l2_bytes // 16)
        self._nothing = kernel(_NOTHING, 1, 32)
        self._evict()
        self._nothing()
        graphs = [Work(as_graph(stream.handle, self._nothing, count)) for count in (50, 150)]
        for graph in graphs:
            graph.run()
        readings = self._between_events(graphs * 5, cold=False)
        self._empty_kernel = max(1e-4, (statistics.median(readings[1::2]) - statistics.median(readings[::2])) / 100)

    @property
    def tick_ms(self) -> float:
        return max(self._ticks, default=0.0)

    @cached_property
    def _tracer(self) -> Tracer | None:
        try:
            return Tracer()
        except OSError:
            return None

    def _stream_of(self, work: Work) -> Any:
        return None if work.on_default_stream else self._stream

    @contextmanager
    def _held(self) -> Iterator[None]:
        """Nothing that is queued in the block starts before its end. The default stream waits for ours."""
        self._gate[:] = 0
        self._hold()
        try:
            yield
        finally:
            self._gate[0] = 1

    @property
    def _gave_up(self) -> bool:
        return bool(self._gate[1])

    def watch(self, work: Work) -> None:
        if not self._tracer:
            self._watch_without_tracer(work)
            return
        with self._tracer.tracing(), work.scope():
            work.prepare()
            self._finished(self._tracer)
            with self._held() if not work.waits else nullcontext():
                work.run()
                self._nothing(self._stream_of(work))
                time.sleep(_HEAD_START_S)
            seen = self._finished(self._tracer)
            self._refuse_stragglers(self._tracer)
        ours = {activity.name: activity for activity in seen if activity.name in (_HOLD, _NOTHING)}
        own = [activity for activity in seen if activity not in ours.values()]
        if _HOLD in ours:
            begins, ends = ours[_HOLD].end_ns, ours[_NOTHING].start_ns
            # A stream's next kernel may begin as the last block of the one before it retires.
            strays = any(each.start_ns < begins - 10_000 or each.end_ns > ends + 1000 for each in own)
            work.waits = self._gave_up or strays
        work.launched = [activity.name for activity in own]

    def _watch_without_tracer(self, work: Work) -> None:
        """Finds only work on other streams that is long beside the rest."""
        (seen,) = self._between_events([work], cold=False)
        work.waits = work.waits or self._gave_up
        excesses = []
        for _ in range(3):
            with work.scope():
                work.prepare()
                driver.Context.synchronize()
                work.run()
                returned = time.perf_counter()
                driver.Context.synchronize()
            excesses.append((time.perf_counter() - returned) * 1e3 - 1.5 * seen)
        if min(excesses) > 0.03:
            raise Wrong(_ELSEWHERE)

    def _finished(self, tracer: Tracer) -> list[Activity]:
        driver.Context.synchronize()
        return tracer.take()

    def _refuse_stragglers(self, tracer: Tracer) -> None:
        time.sleep(_STRAGGLER_S)
        if self._finished(tracer):
            raise Wrong(_LATE)

    def time(self, runs: Sequence[Work], cold: bool) -> list[float]:
        """Two events add some microseconds to whatever is between them, so each batch also times an empty kernel.

        A run's time is its excess over that, plus what an empty kernel costs inside a CUDA graph.
        """
        if any(work.waits for work in runs) and self._tracer:  # a baseline is timed by the same clock
            with self._tracer.tracing():
                return [self._span(self._tracer, work, cold) for work in runs]
        kinds = sorted({work.on_default_stream for work in runs})
        empty = [Work(partial(self._nothing, None if kind else self._stream), on_default_stream=kind) for kind in kinds]
        readings = self._between_events([*empty * _EMPTY_RUNS, *runs], cold)
        if self._gave_up and not any(work.waits for work in runs):
            if len(runs) > 1:  # the host was too slow for the batch, or the driver's queue too short
                return self.time(runs[: len(runs) // 2], cold) + self.time(runs[len(runs) // 2 :], cold)
            runs[0].waits = True
            return self.time(runs, cold)
        for work in runs:
            work.includes_host_cost |= work.waits
        first = len(kinds) * _EMPTY_RUNS
        costs = {kind: statistics.median(readings[index : first : len(kinds)]) for index, kind in enumerate(kinds)}
        excesses = (
            reading - costs[work.on_default_stream] for work, reading in zip(runs, readings[first:], strict=True)
        )
        return [max(excess, 0) + self._empty_kernel for excess in excesses]

    def _between_events(self, runs: Sequence[Work], cold: bool) -> list[float]:
        self._events += [(driver.Event(), driver.Event()) for _ in range(len(runs) - len(self._events))]
        with nullcontext() if any(work.waits for work in runs) else self._held():
            for work, (start, end) in zip(runs, self._events, strict=False):
                stream = self._stream_of(work)
                with work.scope():
                    work.prepare()
                    if cold:
                        self._evict(stream)
                    start.record(stream)
                    work.run()
                    end.record(stream)
            for _ in range(_TRAILING_LAUNCHES):
                self._nothing(stream)
        driver.Context.synchronize()
        readings = [end.time_since(start) for start, end in self._events[: len(runs)]]
        self._ticks = possible_ticks(readings, self._ticks)
        return readings

    def _span(self, tracer: Tracer, work: Work, cold: bool) -> float:
        with work.scope():
            work.prepare()
            if cold:
                self._evict()
            self._finished(tracer)
            with nullcontext() if work.waits else self._held():
                work.run()
            seen = self._finished(tracer)
        if not work.waits:
            seen.remove(next(activity for activity in seen if activity.name == _HOLD))
            work.waits = self._gave_up
        if len(seen) < len(work.launched):
            self._refuse_stragglers(tracer)
        work.includes_host_cost |= work.waits and len(seen) > 1
        span_ns = max(activity.end_ns for activity in seen) - seen[0].start_ns if seen else 0
        return max(span_ns / 1e6, self._empty_kernel)
