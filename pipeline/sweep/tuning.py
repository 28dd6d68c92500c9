"""`tune`: screen a problem's configurations briefly, then time the leaders in full, side by side."""

import math
import random
import time
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace

from pipeline.data.chunks import CORES
from pipeline.results.record import Result
from pipeline.review.ranking import standing
from pipeline.spec.plan import Trial
from pipeline.spec.settings import Settings
from pipeline.sweep.environment import Site
from pipeline.sweep.expansion import Point
from pipeline.sweep.jobs import Job, as_jobs
from pipeline.sweep.runner import Runner
from pipeline.sweep.search import Search

MOST_PLANNED = 10_000
_SCREENING = {"warmup": 2, "iterations": 9, "energy": False, "save_outputs": False}
_IN_FLIGHT = min(CORES, 8) + 1  # to keep the compilers busy; each more is a choice made without the latest results
_FINALISTS, _CLEAR_LOSS = 6, 1.1


def configurations(point: Point) -> tuple[list[Point], int]:
    """The defaults and the `values` of each parameter left open, or a sample of them; and how many there are."""
    params = point.kernel.kernel.params
    axes = {name: param.values for name, param in params.items() if param.values and point.config.get(name) is None}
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
        points.append(replace(point, config=point.config | choice))
    return points, count


@dataclass
class Tuner:
    """For one problem. The trials' own settings are those of the final."""

    trials: Sequence[Trial]
    site: Site
    runner: Runner

    def run(self, seconds: float, most_trials: int | None) -> Iterator[Result]:
        timing = self.trials[0].settings.timing
        reserve = min(seconds / 3, _FINALISTS * 1.5 * (timing.min_warmup_s + timing.min_measure_s))
        screened: dict[int, Result] = {}
        for index, result, is_new in self._screen(
            time.monotonic() + seconds - reserve, most_trials or len(self.trials)
        ):
            screened[index] = result
            yield from [result] * is_new
        self.runner.abandon_unfinished()
        self.tried = len(screened)
        times = {index: result.metrics["time_ms"] for index, result in screened.items() if result.status == "ok"}
        ranked = sorted(times, key=times.__getitem__)
        # Leaders that fail the final's longer runs give their places to the next.
        while ranked:
            leaders = [index for index in ranked[:_FINALISTS] if times[index] <= _CLEAR_LOSS * times[ranked[0]]]
            if winner := (yield from self._final([self.trials[index] for index in leaders])):
                yield from self._against_baseline(winner)
                return
            ranked = ranked[len(leaders) :]

    def _screen(self, deadline: float, most: int) -> Iterator[tuple[int, Result, bool]]:
        brief = [
            replace(trial, settings=_briefly(trial.settings), baseline=None, tools=(), stage="screening")
            for trial in self.trials
        ]
        jobs = as_jobs(brief, self.site)
        indices = {job.name: index for index, job in enumerate(jobs)}
        search = Search(
            [{"": trial.plan.kernel, **trial.plan.params} for trial in self.trials], self.trials[0].settings.seed
        )
        earlier = self.runner.add([job for job in jobs if self.runner.finished(job)])
        for result in earlier:
            search.tell(indices[result.trial], result.metrics.get("time_ms"))
            yield indices[result.trial], result, False
        started, done = time.monotonic(), 0

        def submit(chosen: Sequence[int]) -> None:
            search.untried -= set(chosen)
            self.runner.add([jobs[index] for index in chosen])

        def room() -> int:
            return min(len(search.untried), most - (len(jobs) - len(search.untried)))

        submit([0] if 0 in search.untried and room() > 0 else [])  # the defaults
        submit([search.ask() for _ in range(min(_IN_FLIGHT - 1, room()))])
        for result in self.runner.run():
            search.tell(indices[result.trial], result.metrics.get("time_ms"))
            yield indices[result.trial], result, True
            done, now = done + 1, time.monotonic()
            if now > deadline:
                self.runner.executor.withdraw()
            elif (
                room() == len(search.untried) > 0
                and done >= _IN_FLIGHT
                and (now - started) / done * (room() + _IN_FLIGHT) * 1.5 < deadline - now
            ):
                submit(sorted(search.untried))  # they all fit
            elif room() > 0:
                submit([search.ask()])

    def _time(self, trials: Sequence[Trial]) -> Generator[Result, None, dict[Job, Result]]:
        jobs = as_jobs(trials, self.site)
        self.runner.add(jobs)
        yield from self.runner.run()
        results = {result.trial: result for result in self.runner.results}
        return {job: results[job.name] for job in jobs if job.name in results}

    def _final(self, leaders: Sequence[Trial]) -> Generator[Result, None, Trial | None]:
        """Each runs interleaved with the front runner, so that their ratios rank them whatever the clock does."""
        results = yield from self._time([replace(trial, baseline=leaders[0].plan, stage="final") for trial in leaders])
        best = standing([*results.values()]) if results else None
        return next(
            (trial for trial, result in zip(leaders, results.values(), strict=False) if best and result is best.winner),
            None,
        )

    def _against_baseline(self, winner: Trial) -> Iterator[Result]:
        if winner.baseline and winner.baseline != winner.plan:
            yield from self._time([replace(winner, stage="against the baseline")])


def _briefly(settings: Settings) -> Settings:
    return settings.model_copy(update=_SCREENING)
