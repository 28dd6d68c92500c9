"""Times a kernel beside its baseline, and makes sure that the time is what a run on new values would take."""

import secrets
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.errors import Wrong
from pipeline.trial.harness import Harness

Inputs = Mapping[str, np.ndarray]
_GAIN = 1.05  # how much slower than the repeats a run on new values must be, to be looked into
_SLACK_MS = 0.001
_PAIRS, _EXCUSED_PAIRS = 10, 1
_REPEATS_MS, _MOST_REPEATS = 25, 32
_THREAD_S = 0.03
_WATCHES = 3


class Rounds:
    """In a round each harness runs once. They take turns to go first."""

    def __init__(self, harnesses: Sequence[Harness], cold: bool) -> None:
        self.harnesses, self.cold = harnesses, cold
        self._count = 0

    def time(self, rounds: int) -> np.ndarray:
        """Milliseconds, with a row for each round and a column for each harness."""
        indices, order = list(range(len(self.harnesses))), []
        for number in range(self._count, self._count + rounds):
            order += indices if number % 2 else indices[::-1]
        self._count += rounds
        chosen = [self.harnesses[index] for index in order]
        if all(harness.device is chosen[0].device for harness in chosen):
            times = chosen[0].device.time([harness.work for harness in chosen], self.cold)
        else:
            times = [harness.device.time([harness.work], self.cold)[0] for harness in chosen]
        return np.array([np.compress(np.equal(order, index), times) for index in indices]).T

    def time_own(self) -> float:
        """One run of the first harness alone."""
        own = self.harnesses[0]
        return own.device.time([own.work], self.cold)[0]


def watch_host_code(harness: Harness) -> None:
    """Runs it once more, to see where its work goes. Whatever goes on after it has returned would not be timed."""
    if harness.device.target.is_gpu:
        harness.device.watch(harness.work)
        return
    harness.poison()
    before = set(threading.enumerate())
    harness.run()
    started = set(threading.enumerate()) - before
    outputs = {name: harness.read(name) for name in harness.plan.problem.outputs}
    time.sleep(_THREAD_S)
    if started or not all(harness.holds(name, values) for name, values in outputs.items()):
        raise Wrong(
            "went on working after it had returned, which would not be timed. Join its threads before returning"
        )


def watch_again(harness: Harness) -> None:
    """Code that kept to its stream when it was first watched was timed between events, so it must still do so."""
    work = harness.work
    for _ in range(_WATCHES):  # a host that stalls once looks like code that waits
        if work.waits:
            return
        harness.device.watch(work)
        if not work.waits:
            return
        work.waits = False
    raise Wrong("left its stream or waited only after some runs, so its times cannot be trusted. Keep to one way")


def is_slower(new_ms: float, seen_ms: float, tick_ms: float) -> bool:
    return new_ms > _GAIN * seen_ms + _SLACK_MS + tick_ms


@dataclass
class NewValues:
    """Looks for a gain from repeated inputs, with values that no process has drawn before."""

    rounds: Rounds
    seen: Inputs
    draw: Callable[[int], Inputs]  # the inputs of a given number

    def _fresh(self) -> Inputs:
        return self.draw(2 + secrets.randbits(48))

    def time_once(self) -> float:
        self.rounds.harnesses[0].write(self._fresh(), keep=False)
        return self.rounds.time_own()

    def true_samples(self, repeated_ms: float) -> np.ndarray | None:
        """Samples on new values, if those are steadily slower than a repeat that was uploaded in just the same way."""
        own, samples, excused = self.rounds.harnesses[0], [], 0
        repeats = max(1, min(_MOST_REPEATS, int(_REPEATS_MS / repeated_ms)))
        for _ in range(_PAIRS):
            fresh = self._fresh()
            own.write(self.seen)
            own.run(repeats)
            own.write(self.seen, keep=False)
            seen_ms = self.rounds.time(1)[0, 0]
            own.write(fresh, keep=False)
            samples.append(self.rounds.time(1)[0])
            excused += not is_slower(samples[-1][0], max(seen_ms, repeated_ms), own.device.tick_ms)
            if excused > _EXCUSED_PAIRS:
                return None
        return np.array(samples)
