"""Chooses which of a problem's configurations to try next, by Bayesian optimisation."""

import os
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from pipeline.tuning.model import Model

_RANDOM_START = 6  # results that must be in before the model is asked
_SHARPNESS = 3.5  # a score is the share of the best speed to this power, so that the model attends to the fast end
_LEARN_EVERY = 4  # results
# These bound the work for each choice, however many candidates and results there are.
_MOST_MODELLED, _NEAREST, _AT_RANDOM, _SHORTLIST = 240, 1000, 1500, 150


def _thread_pools() -> Any:
    """Importing threadpoolctl switches off an OpenMP check through the environment, which is the caller's."""
    was_set = "KMP_DUPLICATE_LIB_OK" in os.environ
    from threadpoolctl import ThreadpoolController

    if not was_set:
        os.environ.pop("KMP_DUPLICATE_LIB_OK", None)
    return ThreadpoolController()


class Search:
    """Candidates are known by their index, in the order in which they were added. Several may be running at once."""

    def __init__(self, candidates: Sequence[Mapping[str, Any]], seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self._values: dict[str, dict[Hashable, int]] = {}
        self._rows = np.zeros((0, 0), int)
        self._is_free = np.zeros(0, bool)
        self._costs: dict[int, float | None] = {}
        self._running: list[int] = []
        self._shortlist, self._learnt_at = np.zeros(0, int), 0
        self._model, self._threads = Model({}), _thread_pools()
        self.add(candidates)

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def untried(self) -> int:
        """How many candidates have not been handed out."""
        return int(self._is_free.sum())

    def is_untried(self, index: int) -> bool:
        return bool(self._is_free[index])

    def add(self, candidates: Sequence[Mapping[str, Any]]) -> None:
        """A parameter that a candidate lacks, as another kernel's, counts as None."""
        for name in dict.fromkeys(name for candidate in candidates for name in candidate):
            self._values.setdefault(name, {None: 0} if len(self._rows) else {})
        columns = [
            [codes.setdefault(candidate.get(name), len(codes)) for candidate in candidates]
            for name, codes in self._values.items()
        ]
        added = np.array(columns, int).reshape(len(columns), len(candidates)).T
        widened = np.zeros((len(self._rows), len(columns)), int)
        widened[:, : self._rows.shape[1]] = self._rows
        self._rows = np.vstack([widened, added])
        self._is_free = np.append(self._is_free, np.ones(len(candidates), bool))
        self._model = Model({name: list(codes) for name, codes in self._values.items()}, self._model)
        self._shortlist = np.zeros(0, int)

    def take(self, index: int) -> None:
        """Marks a candidate as running."""
        if self._is_free[index]:
            self._is_free[index] = False
            self._running.append(index)

    def tell(self, index: int, cost: float | None) -> None:
        """Records a running candidate's time or energy, or None for a trial that gave none."""
        self._running.remove(index)
        self._costs[index] = cost

    def ask(self) -> int:
        """Hands out the most promising of the untried candidates, of which there must be one."""
        free = np.flatnonzero(self._is_free)
        if len(self._costs) < _RANDOM_START or not any(self._costs.values()) or len(free) == 1:
            chosen = int(self._rng.choice(free))
        else:
            # The compilers have the cores, and BLAS's threads would spend their time waiting for each other.
            with self._threads.limit(limits=1):
                chosen = self._most_promising(free)
        self.take(chosen)
        return chosen

    def _scores(self) -> tuple[np.ndarray, np.ndarray]:
        """The results to model, best first, with their standardised scores. A failure is as slow as can be."""
        indices = np.array(list(self._costs))
        speeds = np.array([1 / cost if cost else 0 for cost in self._costs.values()])
        order = np.argsort(-speeds, kind="stable")
        if len(order) > _MOST_MODELLED:
            best, rest = np.split(order, [_MOST_MODELLED // 2])
            order = np.append(best, rest[np.linspace(0, len(rest) - 1, _MOST_MODELLED // 2).astype(int)])
        scores = (speeds[order] / speeds.max()) ** _SHARPNESS
        return indices[order], (scores - scores.mean()) / (scores.std() + 1e-9)

    def _most_promising(self, free: np.ndarray) -> int:
        tried, scores = self._scores()
        rows, model = self._rows, self._model
        known = rows[[*tried, *self._running]]
        shortlist = self._shortlist[self._is_free[self._shortlist]]
        if not len(shortlist) or len(self._costs) >= self._learnt_at + _LEARN_EVERY:
            model.learn(rows[tried], scores)
            if len(free) > _NEAREST + _AT_RANDOM:
                distances = model.distances(rows[free], rows[tried[:5]]).min(axis=1)
                nearest = free[np.argpartition(distances, _NEAREST)[:_NEAREST]]
                free = np.union1d(nearest, self._rng.choice(free, _AT_RANDOM))
            free = self._rng.permutation(free)  # so that equal promise favours no end of the space
            self._shortlist = free[np.argsort(-model.promise(rows[free], known, scores))[:_SHORTLIST]]
            self._learnt_at = len(self._costs)
            return int(self._shortlist[0])
        return int(shortlist[model.promise(rows[shortlist], known, scores).argmax()])
