"""`compare --confirm`: rebuilds both sides of each suspect, and runs the new one with the old one as its baseline."""

from collections.abc import Sequence
from dataclasses import replace

from pipeline.cli.session import Options, Session
from pipeline.cli.sweep import plan
from pipeline.planning.catalogue import Catalogue
from pipeline.planning.composition import Request
from pipeline.planning.problems import Problems
from pipeline.planning.restore import restore
from pipeline.results.comparison import Change, confirmed
from pipeline.results.folder import Sweep
from pipeline.results.record import Result
from pipeline.sweep.jobs import as_jobs

_ONLY_TIMED = ("baseline=null", "figures=null", "energy=false", "warmup=null", "iterations=null")


def confirm(base: Sweep, new: Sweep, changes: Sequence[Change], threshold: float, keys: Sequence[str]) -> list[Change]:
    def request(sweep: Sweep, result: Result | None) -> Request:
        assert result
        return Request([*_ONLY_TIMED, *keys], False, Catalogue(), restore(sweep.folder.trial(result.trial)))

    revised = list(changes)
    if not (suspects := [index for index, change in enumerate(changes) if change.is_suspect]):
        return revised
    sides = [(request(base, changes[index].base), request(new, changes[index].new)) for index in suspects]
    with Session.open("confirm", Options.of(sides[0][1].points())) as session:
        duels, inputs = [], Problems(session.site.target.is_gpu, [])
        for pair in sides:
            ((before,), old), ((after,), own) = (plan(side, side.points(), session.site.target) for side in pair)
            duels.append(replace(after, baseline=before.plan, tools=(), stage="against the base"))
            inputs.stored |= old.stored | own.stored
        results = {result.trial: result for result in session.run(duels, inputs).results}
    for index, duel in zip(suspects, duels, strict=True):
        if result := results.get(as_jobs([duel], session.site)[0].name):
            revised[index] = confirmed(changes[index], result, len(suspects), threshold)
    return revised
