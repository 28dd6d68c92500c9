"""Chooses which of a problem's configurations to try next."""

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import optuna

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)
_RANDOM_START = 16


class Search:
    """Optuna's TPE knows nothing of the constraints, so each of its proposals becomes the nearest untried candidate."""

    def __init__(self, candidates: Sequence[Mapping[str, Any]], seed: int) -> None:
        names = dict.fromkeys(name for candidate in candidates for name in candidate)
        values: dict[str, set[Any]] = {name: {candidate.get(name) for candidate in candidates} for name in names}
        self._space: dict[str, optuna.distributions.BaseDistribution] = {}
        columns, ordered = [], []
        for name, found in values.items():
            if len(found) > 1:
                ordered.append(all(type(value) in (int, float) for value in found))
                ranks = {
                    value: rank for rank, value in enumerate(sorted(found) if ordered[-1] else sorted(found, key=str))
                }
                columns.append([ranks[candidate.get(name)] for candidate in candidates])
                kinds = optuna.distributions
                self._space[name] = (
                    kinds.IntDistribution(0, len(ranks) - 1)
                    if ordered[-1]
                    else kinds.CategoricalDistribution([*ranks.values()])
                )
        self._points = np.array(columns, int).reshape(len(columns), len(candidates)).T
        self._longest_step = np.where(ordered, np.inf, 1)
        self._rng = np.random.default_rng(seed)
        self._sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=0, multivariate=True)
        self._study = optuna.create_study(sampler=self._sampler)
        self._times: dict[int, float] = {}
        self.untried = set(range(len(candidates)))

    def tell(self, index: int, time_ms: float | None) -> None:
        """None for a trial that gave no time."""
        self.untried.discard(index)
        self._times[index] = cost = math.log(time_ms) if time_ms else 100
        params = dict(zip(self._space, self._points[index].tolist(), strict=True))
        self._study.add_trial(optuna.trial.create_trial(params=params, distributions=self._space, value=cost))

    def ask(self) -> int:
        choices = self._rng.permutation(sorted(self.untried))
        if len(self._times) >= _RANDOM_START:
            steps = np.minimum(np.abs(self._points[choices] - self._aim()), self._longest_step)
            choices = choices[[steps.sum(axis=1).argmin()]]
        self.untried.remove(chosen := int(choices[0]))
        return chosen

    def _aim(self) -> Any:
        """Every other proposal is the best so far, which tries its neighbours."""
        if len(self.untried) % 2:
            return self._points[min(self._times, key=self._times.__getitem__)]
        trial = self._study.ask(self._space)
        self._study.tell(trial, state=optuna.trial.TrialState.FAIL)  # which the sampler ignores
        return [trial.params[name] for name in self._space]
