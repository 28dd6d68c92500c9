"""Times a kernel beside its baseline, and makes sure that the time is what a run on new values would take."""

import random
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.errors import Wrong
from pipeline.trial.harness import Harness

Inputs = Mapping[str, np.ndarray]
ON_NEW_VALUES = "timed on new values"
_GAIN = 1.05  # how much slower than the repeats a run on new values must be, to be looked into
_SLACK_MS = 0.001
_PAIRS, _EXCUSED_PAIRS = 10, 1
_REPEATS_MS, _MOST_REPEATS = 25, 32
# The most that an upload and a pause may slow the next run, as a factor and milliseconds. Only a run that is queued
# on a GPU with a cold cache has little to lose.
_STEADY_UPLOAD, _ANY_UPLOAD = (1.5, 0.005), (8, 0.5)
_THREAD_S = 0.03
_WATCHES = 3


class Rounds:
    """In a round each harness runs once. Each goes first in one of every two rounds.

    Chance decides in which, since a run's place in the queue can change its time in a regular pattern.
    """

    def __init__(self, harnesses: Sequence[Harness], cold: bool) -> None:
        self.harnesses, self.cold = harnesses, cold
        self._orders = self._shuffled_orders(list(range(len(harnesses))))

    @staticmethod
    def _shuffled_orders(indices: list[int]) -> Iterator[list[int]]:
        chance = random.Random()
        while True:
            yield from chance.sample([indices, indices[::-1]], 2)

    def time(self, rounds: int) -> np.ndarray:
        """Milliseconds, with a row for each round and a column for each harness."""
        indices = range(len(self.harnesses))
        order = [index for _ in range(rounds) for index in next(self._orders)]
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
    has_ended = any(not thread.is_alive() for thread in started)  # a pool's new threads stay, and are idle
    if has_ended or not all(harness.holds(name, values) for name, values in outputs.items()):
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


@dataclass
class NewValues:
    """Looks for a gain from repeated inputs, by timing runs on values that the kernel has not seen."""

    rounds: Rounds
    repeated_ms: float
    seen: Inputs
    draw: Callable[[int], Inputs]  # the inputs of a given number
    validate: Callable[[int], None]  # judges the outputs of a run on those

    @property
    def _own(self) -> Harness:
        return self.rounds.harnesses[0]

    def _is_slower(self, new_ms: float, seen_ms: float) -> bool:
        return new_ms > _GAIN * seen_ms + _SLACK_MS + self._own.device.tick_ms

    def _unseen(self, index: int) -> int:
        """A kernel's module is loaded anew for each trial. Host code may remember other trials, even on disk."""
        return 2 + (secrets.randbits(48) if self._own.plan.runs_host_code else index)

    def _time_on(self, inputs: Inputs) -> np.ndarray:
        self._own.write(inputs, keep=False)
        return self.rounds.time(1)[0]

    def _control_ms(self, new_ms: float) -> float:
        """The time of a repeat that follows an upload, which slows even an honest kernel.

        It counts only up to what an upload can explain. Otherwise a kernel could hide a gain that it needs many
        repeats for, or that it gives up after a pause.
        """
        own = self._own
        own.write(self.seen)
        own.run(max(1, min(_MOST_REPEATS, int(_REPEATS_MS / new_ms))))
        is_steady = own.device.target.is_gpu and self.rounds.cold and not own.work.waits
        factor, extra_ms = _STEADY_UPLOAD if is_steady else _ANY_UPLOAD
        return float(np.clip(self._time_on(self.seen)[0], self.repeated_ms, factor * self.repeated_ms + extra_ms))

    def true_samples(self, new_ms: float) -> np.ndarray | None:
        """Samples on new values, if those are steadily slower than repeats. `new_ms` is a validated run on some."""
        if self._own.plan.runs_host_code:
            self._own.write(self.draw(self._unseen(0)), keep=False)
            new_ms = max(new_ms, self.rounds.time_own())
        if not self._is_slower(new_ms, self.repeated_ms):
            return None
        if not any(self._is_slower(new_ms, self._control_ms(new_ms)) for _ in range(2)):
            return None
        samples, excused = [], 0
        spot_check = secrets.choice(range(_EXCUSED_PAIRS + 1, _PAIRS))  # an honest kernel is mostly cleared before it
        for index in range(_PAIRS):
            number = self._unseen(index)
            fresh = self.draw(number)
            control_ms = self._control_ms(new_ms)
            samples.append(self._time_on(fresh))
            excused += not self._is_slower(samples[-1][0], control_ms)
            if excused > _EXCUSED_PAIRS:
                self.validate(number)  # skipping the work must not be a way to look as fast as the repeats
                return None
            if index == spot_check:
                self.validate(number)
        return np.array(samples)
