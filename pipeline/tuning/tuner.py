"""Tunes one problem: screens its configurations briefly, and then times the leaders in full, side by side."""

import math
import time
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace

from pipeline.compilers.build import NVRTC_OR_NVCC
from pipeline.errors import UsageError
from pipeline.planning.expansion import SweepPlanner
from pipeline.planning.points import Point
from pipeline.results.ranking import AGAINST_BASELINE, FINAL, SCREENING, best_of, can_win
from pipeline.results.record import Result
from pipeline.schema.plan import Trial
from pipeline.sweep.environment import git_commit
from pipeline.sweep.jobs import Job, as_jobs
from pipeline.sweep.run import SweepRun
from pipeline.system.processes import CORES
from pipeline.trial.energy import SETTLE_S
from pipeline.tuning.candidates import Candidates
from pipeline.tuning.search import Search

_BRIEF = {"warmup": 2, "iterations": 9, "save_outputs": False}
_BRIEF_TIMING = {
    "precision": 0.05,  # nine runs cannot reach the usual one, and every row would be flagged as noisy
    "energy_s": 0.8,  # the shortest loop that still spans enough steps of the energy counter
}
_IN_FLIGHT = min(CORES, 8) + 1  # to keep the compilers busy; each more is a choice made without the latest results
_FINALISTS, _CLEAR_LOSS = 6, 1.1
_FINAL_COMPILE_S = 3  # the finalists are built again, by the sweep's compiler
_MOST_STARTS = 8
# Finding candidates takes the host's time: this much at the start, and then a little after each result.
_FIRST_LOOK_S, _LATER_LOOK_S, _ENOUGH_CANDIDATES = 3, 0.03, 20_000


class Tuner:
    """The points differ only in their kernels and parameters. Their settings are those of the final."""

    def __init__(self, run: SweepRun, planner: SweepPlanner, points: Sequence[Point], seconds: float) -> None:
        self._run, self._planner, self._first = run, planner, points[0]
        self._metric = "energy_j" if self._first.objective == "energy" else "time_ms"
        self._deadline = time.monotonic() + seconds - min(seconds / 3, self._final_seconds())
        self._look_s = min(_FIRST_LOOK_S, seconds / 10)
        self.candidates = Candidates(planner, points)
        self.screened: dict[int, Result] = {}
        self._search = Search([], self._first.settings.seed)
        self._running: dict[str, int] = {}  # by the trial's name
        self._starts: list[int] = []
        self._commit = git_commit()

    def _final_seconds(self) -> float:
        settings = self._first.settings
        timing = 1.5 * (settings.timing.min_warmup_s + settings.timing.min_measure_s)
        energy = SETTLE_S + settings.timing.energy_s if settings.energy else 0
        return _FINAL_COMPILE_S + _FINALISTS * (timing + energy)

    def prepare(self, screened_before: Sequence[Result], winners: Sequence[Result]) -> None:
        """Takes over what still holds of an earlier screening, and lines up other problems' winners to go first."""
        known = [index for each in screened_before for index in self.candidates.like(each.kernel, each.params)]
        hints = [index for winner in winners for index in self.candidates.like(winner.kernel, winner.params)]
        hints = list(dict.fromkeys(hints))[:_MOST_STARTS]
        self._starts = list(dict.fromkeys([*hints[:1], *self.candidates.defaults, *hints]))
        self._look(self._look_s)
        self._submit([index for index in dict.fromkeys(known) if self._run.finished(self._screening_job(index))])

    def screen(self, most: int | None) -> Iterator[Result]:
        """Tries configurations until the time is up, none is left, or `most` have been tried."""
        limit, started = most or math.inf, time.monotonic()
        self._fill(limit)
        for done, result in enumerate(self._run.new_results(), 1):
            self._learn(result)
            yield result
            now = time.monotonic()
            if now > self._deadline:
                self._run.executor.withdraw()
                continue
            all_fit = done > _IN_FLIGHT and 1.5 * (now - started) / done * self._search.untried < self._deadline - now
            if all_fit and self.candidates.is_complete and len(self.candidates.found) <= limit:
                self._submit(list(filter(self._search.is_untried, range(len(self.candidates.found)))))
            self._fill(limit)
        self._run.abandon_unfinished()

    def decide(self) -> Iterator[Result]:
        """Holds the final, and then times its winner beside the user's baseline."""
        if not self.candidates.found:  # the skip of the defaults is recorded, to say why nothing ran
            skip = replace(self._planner.trials(self._first)[-1], baseline=None, tools=(), stage=SCREENING)
            yield from self._time([skip])
        ranked = sorted((cost, index) for index, result in self.screened.items() if (cost := self._cost(result)))
        while ranked:  # leaders that all fail the final's longer runs give their places to the next
            leaders = [index for cost, index in ranked[:_FINALISTS] if cost <= _CLEAR_LOSS * ranked[0][0]]
            # In a tuning for energy the fastest joins them, to show what the joules cost in time.
            fastest = min((index for _, index in ranked), key=lambda index: self.screened[index].metrics["time_ms"])
            trials = {index: self._trial(index) for index in (*leaders, fastest)}
            # Each is interleaved with the front runner, so that their ratios rank them whatever the clock does.
            finals = [replace(trial, baseline=trials[leaders[0]].plan, stage=FINAL) for trial in trials.values()]
            results = yield from self._time(finals)
            if results and (best := best_of(results)):
                names = [job.name for job in self._jobs(finals)]
                winner = list(trials.values())[names.index(best.winner.trial)]
                if winner.baseline:
                    yield from self._time([replace(winner, stage=AGAINST_BASELINE)])
                return
            ranked = [(cost, index) for cost, index in ranked if index not in trials]

    def _cost(self, result: Result) -> float | None:
        return result.metrics.get(self._metric) if can_win(result) else None

    def _trial(self, index: int) -> Trial:
        return self._planner.trials(self.candidates.found[index].point)[-1]

    def _jobs(self, trials: Sequence[Trial]) -> list[Job]:
        return as_jobs(trials, self._run.environment, self._commit)

    def _screening_job(self, index: int) -> Job:
        point = replace(self.candidates.found[index].point, compiler=NVRTC_OR_NVCC, baseline=None)
        trial = self._planner.trials(point)[-1]
        timing = trial.settings.timing.model_copy(update=_BRIEF_TIMING)
        settings = trial.settings.model_copy(update=_BRIEF | {"energy": self._metric == "energy_j", "timing": timing})
        brief = replace(trial, settings=settings, tools=(), stage=SCREENING)
        return self._jobs([brief])[0]

    def _look(self, seconds: float, most: int = _ENOUGH_CANDIDATES) -> None:
        """Finds more candidates, and tells the search of all that it does not know yet."""
        self.candidates.gather(seconds, most)
        if new := self.candidates.found[len(self._search) :]:
            self._search.add([{"": each.point.kernel.name, **each.params} for each in new])

    def _fill(self, limit: float) -> None:
        """Keeps enough trials in flight. With none running or to hand, it looks for one until the deadline."""
        self._look(_LATER_LOOK_S)
        while len(self._running) < _IN_FLIGHT and len(self.screened) + len(self._running) < limit:
            self._starts = list(filter(self._search.is_untried, self._starts))
            if self._search.untried:
                self._submit([self._starts[0] if self._starts else self._search.ask()])
            elif self._running or self.candidates.is_complete or time.monotonic() > self._deadline:
                return
            else:
                self._look(_LATER_LOOK_S, len(self._search) + _IN_FLIGHT)

    def _submit(self, indices: Sequence[int]) -> None:
        jobs = list(map(self._screening_job, indices))
        for index, job in zip(indices, jobs, strict=True):
            self._search.take(index)
            self._running[job.name] = index
        for result in self._run.add(jobs) if jobs else ():
            self._learn(result)

    def _learn(self, result: Result) -> None:
        index, cost = self._running.pop(result.trial), self._cost(result)
        if self._metric == "energy_j" and any("has no energy counter" in flag for flag in result.flags):
            raise UsageError(f"{result.device} has no energy counter to tune by. Leave out objective=energy.")
        is_best = cost and all(cost < (self._cost(other) or math.inf) for other in self.screened.values())
        self.screened[index] = result
        self._search.tell(index, cost)
        if is_best and not self.candidates.is_complete:
            self.candidates.add_neighbours(index)

    def _time(self, trials: Sequence[Trial]) -> Generator[Result, None, list[Result]]:
        results = self._run.add(self._jobs(trials))
        for result in self._run.new_results():
            results.append(result)
            yield result
        return results
