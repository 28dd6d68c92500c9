"""A Gaussian process that predicts a configuration's speed from those of the configurations tried so far."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

_NOISE = 0.04  # as a share of the variance of the scores
_RAMPS, _MOST_ONE_HOT = 8, 64
# How strongly each kind of likeness is expected to matter, before any trial says otherwise.
_PRIORS = {"order": 1.0, "same": 0.15, "choice": 0.7, "power of two": 0.3}
_REACH = 3.6  # the sum of the `order` weights: configurations that differ in everything are then nearly unrelated
_STEPS, _STEP_SIZE = 6, 0.25

Aspect = tuple[str, str]  # a parameter, and a kind of likeness


def _aspects(values: Sequence[Any]) -> dict[str, np.ndarray]:
    """For each way in which a parameter's values can be alike, a row of features for each value.

    Numbers are alike when they are close, when they are equal, and when both are powers of two, which GPUs favour.
    """
    if len(values) == 2 or not all(type(value) in (int, float) for value in values):
        return {"choice": np.eye(len(values)) / math.sqrt(2)}
    numbers = np.array(values, float)
    position = numbers.argsort().argsort() / (len(values) - 1)
    if numbers.min() > 0:
        position = (position + np.log(numbers / numbers.min()) / np.log(numbers.max() / numbers.min())) / 2
    # Under ramps, the squared distance grows with the gap and not with its square, which suits jagged curves.
    ramps = min(len(values) - 1, _RAMPS)
    found = {"order": np.clip(position[:, None] * ramps - np.arange(ramps), 0, 1) / math.sqrt(ramps)}
    if len(values) <= _MOST_ONE_HOT:
        found["same"] = np.eye(len(values)) / math.sqrt(2)
    is_power = np.frexp(numbers)[0] == 0.5
    if len(values) > 4 and 0 < is_power.sum() < len(values):
        found["power of two"] = is_power[:, None].astype(float)
    return found


def _squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.maximum((a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * a @ b.T, 0)


class Model:
    """Configurations are rows of indices into each parameter's values. How much each parameter matters is learnt."""

    def __init__(self, values: Mapping[str, Sequence[Hashable]], earlier: "Model | None" = None) -> None:
        self._tables: list[tuple[int, np.ndarray]] = []
        aspects: list[Aspect] = []
        varied = [(column, name) for column, name in enumerate(values) if len(values[name]) > 1]
        for column, name in varied:
            for kind, table in _aspects(values[name]).items():
                self._tables.append((column, table.astype(np.float32)))
                aspects.append((name, kind))
        self._aspects = aspects
        self._aspect_of = np.repeat(np.arange(len(aspects)), [table.shape[1] for _, table in self._tables])
        self._prior = np.log([_PRIORS[kind] * _REACH / len(varied) for _, kind in aspects])
        learnt = dict(zip(earlier._aspects, earlier._log_weights, strict=True)) if earlier else {}
        self._log_weights: np.ndarray = np.array([learnt.get(*pair) for pair in zip(aspects, self._prior, strict=True)])

    def _features(self, rows: np.ndarray) -> np.ndarray:
        """Scaled by the weights, so that plain distance tells how unlike two configurations are."""
        features = np.hstack([table[rows[:, column]] for column, table in self._tables])
        return features * np.exp(self._log_weights / 2, dtype=np.float32)[self._aspect_of]

    def distances(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        return _squared_distances(self._features(rows), self._features(others))

    def learn(self, rows: np.ndarray, scores: np.ndarray) -> None:
        """Moves the weights a few steps up the posterior, from where the last call left them."""
        for _ in range(_STEPS):
            features = self._features(rows).astype(float)
            likeness = np.exp(-_squared_distances(features, features))
            inverse = np.linalg.inv(likeness + _NOISE * np.eye(len(rows)))
            solved = inverse @ scores
            variance = max(scores @ solved / len(rows), 1e-9)
            pull = (inverse - np.outer(solved, solved) / variance) * likeness
            by_feature = (features * features).T @ pull.sum(axis=1) - (features * (pull @ features)).sum(axis=0)
            slope = np.bincount(self._aspect_of, by_feature) - (self._log_weights - self._prior)
            self._log_weights += _STEP_SIZE * slope / (1 + abs(slope))

    def promise(self, rows: np.ndarray, known: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Each row's expected improvement on the best score.

        `known` has the rows that `scores` belong to, and then those still running. The latter leave the predicted
        means alone but make them surer nearby, which spreads out the trials that are in flight together.
        """
        from scipy.special import ndtr  # slow to import, and a small space never gets here

        count, features = len(scores), self._features(known)
        covariance = np.exp(-_squared_distances(features, features).astype(float)) + _NOISE * np.eye(len(known))
        whitening = np.linalg.inv(np.linalg.cholesky(covariance)).astype(np.float32)
        white_scores = whitening[:count, :count] @ scores
        white = np.exp(-_squared_distances(self._features(rows), features)) @ whitening.T
        variance = max(white_scores @ white_scores / count, 1e-9)
        deviation = np.sqrt(variance * np.maximum(1 - (white * white).sum(axis=1), 1e-6))
        lead = (white[:, :count] @ white_scores - scores.max()) / deviation
        return deviation * (lead * ndtr(lead) + np.exp(-lead * lead / 2) / math.sqrt(2 * math.pi))
