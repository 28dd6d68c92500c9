"""Plans a large sweep on all cores, with the same result as on one."""

import gc
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection

from pipeline.errors import UsageError
from pipeline.planning.expansion import PlannedSweep, SweepPlanner, joined
from pipeline.planning.points import Point
from pipeline.schema.plan import Target
from pipeline.system.processes import CORES, Child

BATCH = 50  # points
POINTS_FOR_A_HELPER = 600  # fewer are planned in the time that it takes to start
_MOST_HELPERS = 16  # more would only wait for this process to receive their trials


def plan_in_parallel(points: Sequence[Point], target: Target, typed_keys: Iterable[str] = ()) -> PlannedSweep:
    """The points go to other processes, so they must have been made from text, and hold no object of the caller's."""
    planner = SweepPlanner(target)
    first = planner.plan_all(points[:1])
    count = min(CORES, _MOST_HELPERS, len(points) // POINTS_FOR_A_HELPER)
    if count < 2 or first.input_arrays:  # each helper would read the input files again, and hold a copy
        planned = planner.plan_all(points)
    else:
        batches = [points[start : start + BATCH] for start in range(1, len(points), BATCH)]
        planned = joined([first, *_by_helpers(count, batches, planner)])
    planner.check_inputs_are_read(points, typed_keys)
    return planned


def _by_helpers(count: int, batches: Sequence[Sequence[Point]], planner: SweepPlanner) -> Iterator[PlannedSweep]:
    """The helpers take the batches in turn. Their answers are read in order, so the first mistake is the one named."""
    with ExitStack() as stack:
        helpers: list[Child] = []
        stack.callback(_dismiss, helpers)
        for _ in range(count):
            helpers.append(Child(__name__, OPENBLAS_NUM_THREADS="1"))  # or each would keep all cores busy as it starts
        for number, helper in enumerate(helpers):
            with suppress(ConnectionError):
                helper.pipe.send((planner.target, batches[number::count]))
        for number, batch in enumerate(batches):
            try:
                answer = helpers[number % count].pipe.recv()
            except (EOFError, OSError):  # the helper was killed, perhaps for want of memory
                answer = planner.plan_all(batch)
            if isinstance(answer, UsageError):
                raise answer
            yield answer


def _dismiss(helpers: Sequence[Child]) -> None:
    for helper in helpers:  # all at once, since each takes a while to free its memory
        helper.process.kill()
    for helper in helpers:
        helper.stop()
        helper.pipe.close()


def serve(pipe: Connection) -> None:
    gc.set_threshold(200_000)  # nearly all that it makes stays in use
    target, batches = pipe.recv()
    planner = SweepPlanner(target)
    try:
        for batch in batches:
            pipe.send(planner.plan_all(batch))
    except UsageError as mistake:
        pipe.send(mistake)
