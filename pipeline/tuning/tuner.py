"""`tune`: screen a problem's configurations briefly, then time the leaders in full, side by side."""

import math
import random
import time
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace

from pipeline.planning.points import Point
from pipeline.results.ranking import best_of
from pipeline.results.record import Result, config_label
from pipeline.schema.plan import Trial
from pipeline.sweep.environment import Environment
from pipeline.sweep.jobs import as_jobs
from pipeline.sweep.run import SweepRun
from pipeline.system.processes import CORES
from pipeline.tuning.search import Search

MOST_PLANNED = 10_000
_SCREENING = {"warmup": 2, "iterations": 9, "energy": False, "save_outputs": False}
_IN_FLIGHT = min(CORES, 8) + 1  # to keep the compilers busy; each more is a choice made without the latest results
_FINALISTS, _CLEAR_LOSS = 6, 1.1


def configurations(point: Point) -> tuple[list[Point], int]:
    """The defaults and the `values` of each parameter left open, or a sample of them; and how many there are."""
    params = point.kernel.kernel.params
    axes = {name: param.values for name, param in params.items() if param.values and name not in point.params}
    count = math.prod(map(len, axes.values()))
    numbers = (
        range(count) if count <= MOST_PLANNED else random.Random(0).choices(range(min(count, 2**62)), k=MOST_PLANNED)
    )
    points = [point]
    for number in numbers:
        choice = {}
        for name, values in reversed(axes.items()):
            number, position = divmod(number, len(values))
            choice[name] = values[position]
        points.append(point.with_params(choice))
    return points, count


class Tuner:
    """For one problem. The trials' own settings are those of the final."""

    def __init__(self, trials: Sequence[Trial], site: Environment, runner: SweepRun) -> None:
        self._site, self._runner = site, runner
        self._trials = {_config_label(trial): trial for trial in trials}
        settings = trials[0].settings.model_copy(update=_SCREENING)
        brief = [replace(trial, settings=settings, baseline=None, tools=(), stage="screening") for trial in trials]
        self._jobs = as_jobs(brief, site)
        self._indices = {job.name: index for index, job in enumerate(self._jobs)}
        self._search = Search(
            [{"": job.trial.plan.kernel, **job.trial.plan.params} for job in self._jobs], settings.seed
        )
        self.screened: dict[int, float | None] = {}

    def run(self, seconds: float, most_trials: int) -> Iterator[Result]:
        timing = self._jobs[0].trial.settings.timing
        reserve = min(seconds / 3, _FINALISTS * 1.5 * (timing.min_warmup_s + timing.min_measure_s))
        yield from self._screen(time.monotonic() + seconds - reserve, most_trials)
        self._runner.abandon_unfinished()
        ranked = sorted((time_ms, index) for index, time_ms in self.screened.items() if time_ms)
        while ranked:  # leaders that all fail the final's longer runs give their places to the next
            close = (index for time_ms, index in ranked[:_FINALISTS] if time_ms <= _CLEAR_LOSS * ranked[0][0])
            leaders = [self._trials[_config_label(self._jobs[index].trial)] for index in close]
            # Each is interleaved with the front runner, so that their ratios rank them whatever the clock does.
            finals = yield from self._time(
                [replace(trial, baseline=leaders[0].plan, stage="final") for trial in leaders]
            )
            if finals and (best := best_of(finals)):
                winner = self._trials[best.winner.config_label]
                if winner.baseline:
                    yield from self._time([replace(winner, stage="against the baseline")])
                return
            ranked = ranked[len(leaders) :]

    def _learn(self, result: Result) -> None:
        index = self._indices[result.trial]
        self.screened[index] = result.metrics.get("time_ms")
        self._search.tell(index, self.screened[index])

    def _submit(self, indices: Sequence[int]) -> None:
        self._search.untried -= set(indices)
        self._runner.add([self._jobs[index] for index in indices])

    def _screen(self, deadline: float, most: int) -> Iterator[Result]:
        search, left_out = self._search, max(0, len(self._jobs) - most)
        for earlier in self._runner.add([job for job in self._jobs if self._runner.finished(job)]):
            self._learn(earlier)
        if 0 in search.untried and len(search.untried) > left_out:
            self._submit([0])  # the defaults
        self._submit([search.ask() for _ in range(min(_IN_FLIGHT, len(search.untried) - left_out))])
        started = time.monotonic()
        for done, result in enumerate(self._runner.new_results(), 1):
            self._learn(result)
            yield result
            now = time.monotonic()
            all_fit = done > _IN_FLIGHT and 1.5 * (now - started) / done * len(search.untried) < deadline - now
            if now > deadline:
                self._runner.executor.withdraw()
            elif len(search.untried) > left_out:
                self._submit(sorted(search.untried) if all_fit and not left_out else [search.ask()])

    def _time(self, trials: Sequence[Trial]) -> Generator[Result, None, list[Result]]:
        results = self._runner.add(as_jobs(trials, self._site))
        for result in self._runner.new_results():
            results.append(result)
            yield result
        return results


def _config_label(trial: Trial) -> str:
    return config_label(trial.plan.kernel, trial.plan.params)
