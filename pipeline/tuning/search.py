"""Chooses which of a problem's configurations to try next."""

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)
_RANDOM_START = 16


class Search:
    """Optuna's TPE knows nothing of the constraints, so each of its proposals becomes the nearest untried candidate."""

    def __init__(self, candidates: Sequence[Mapping[str, Any]], seed: int) -> None:
        names = dict.fromkeys(name for candidate in candidates for name in candidate)
        self._space: dict[str, BaseDistribution] = {}
        columns = []
        for name in names:
            column: list[Any] = [candidate.get(name) for candidate in candidates]
            is_ordered = all(type(value) in (int, float) for value in column)
            values = sorted(set(column)) if is_ordered else sorted(set(column), key=str)
            if (count := len(values)) > 1:
                columns.append(list(map({value: rank for rank, value in enumerate(values)}.get, column)))
                self._space[name] = (
                    IntDistribution(0, count - 1) if is_ordered else CategoricalDistribution(range(count))
                )
        self._points = np.array(columns, int).reshape(len(columns), len(candidates)).T
        self._longest_step = [np.inf if isinstance(axis, IntDistribution) else 1 for axis in self._space.values()]
        self._rng = np.random.default_rng(seed)
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=0, multivariate=True)
        self._study = optuna.create_study(sampler=sampler)
        self._costs: dict[int, float] = {}
        self.untried = set(range(len(candidates)))

    def tell(self, index: int, time_ms: float | None) -> None:
        """None for a trial that gave no time."""
        self.untried.discard(index)
        self._costs[index] = cost = math.log(time_ms) if time_ms else 100
        params = dict(zip(self._space, self._points[index].tolist(), strict=True))
        self._study.add_trial(optuna.trial.create_trial(params=params, distributions=self._space, value=cost))

    def ask(self) -> int:
        choices = self._rng.permutation(sorted(self.untried))
        if len(self._costs) >= _RANDOM_START:
            steps = np.minimum(np.abs(self._points[choices] - self._aim()), self._longest_step)
            choices = choices[[steps.sum(axis=1).argmin()]]
        self.untried.remove(chosen := int(choices[0]))
        return chosen

    def _aim(self) -> Any:
        """Every other proposal is the best so far, which tries its neighbours."""
        if len(self.untried) % 2:
            return self._points[min(self._costs, key=self._costs.__getitem__)]
        trial = self._study.ask(self._space)
        self._study.tell(trial, state=optuna.trial.TrialState.FAIL)  # which the sampler ignores
        return [trial.params[name] for name in self._space]
