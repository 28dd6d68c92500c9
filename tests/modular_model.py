"""modular_gemm's scales, guard and residues in NumPy, and a reference that is wider than fp64."""

import math

import numpy as np

MODULI = (256, 255, 253, 251, 247, 241, 239, 233, 229, 227, 223, 217, 211, 199)
PRODUCT = math.prod(MODULI)
LARGEST_NORM = 2.69e16
UNIT = 2.0**-53


class Lines:
    """The rows of a matrix as integers, as survey.cuh and convert.cu make them."""

    def __init__(self, rows):
        k = rows.shape[1]
        exponent = np.frexp(abs(rows).max(axis=1, keepdims=True))[1]
        relative = np.ldexp(rows, -exponent)
        norm = np.maximum(np.linalg.norm(relative, axis=1, keepdims=True), 0.5) * (1 + 2.0**-20)
        shift = np.frexp(LARGEST_NORM / norm)[1] - 1
        whole = np.ldexp(relative, shift)
        self.exact = ((whole == np.rint(whole)) & ((whole == 0) == (rows == 0))).all(axis=1, keepdims=True)
        self.factor = np.where(self.exact, 1, np.floor(np.ldexp(LARGEST_NORM / norm, 7 - shift)))
        shift = np.where(self.exact, shift, shift - 7)
        self.integers = np.rint(np.ldexp(relative, shift) * self.factor).astype(np.int64)
        self.shift = shift - exponent

        self.angle = np.where(rows.any(axis=1), np.arccos(abs(relative).sum(axis=1) / (norm[:, 0] * math.sqrt(k))), 0)
        self.levels = np.where(rows == 0, 0, np.floor(255 * abs(relative)) + 1)
        self.level = 1 / (255 * norm)
        self.excess = 255 * abs(relative).sum(axis=1, keepdims=True) + k / 2


def trusted(a, b):
    """The elements of C that the guard leaves to the integers."""
    rows, cols = Lines(a), Lines(b.T)
    least = max(0.7 / math.sqrt(a.shape[1]), 1 / 24)
    if rows.angle.max() + cols.angle.max() <= math.acos(least):
        return np.ones((len(a), b.shape[1]), bool)
    sums = rows.levels @ cols.levels.T
    cosine = (sums - rows.excess - cols.excess.T) * rows.level * cols.level.T
    return (rows.exact & cols.exact.T) | (sums == 0) | (cosine >= least)


def product(a, b):
    rows, cols = Lines(a), Lines(b.T)
    total = 0
    for modulus in MODULI:
        residues = (rows.integers % modulus) @ (cols.integers % modulus).T % modulus
        others = PRODUCT // modulus
        total = total + residues.astype(object) * (others * pow(others, -1, modulus))
    integers = (total + PRODUCT // 2) % PRODUCT - PRODUCT // 2
    return np.ldexp(integers.astype(float) / (rows.factor * cols.factor.T), -rows.shift - cols.shift.T)


def _slices(rows):
    """Three slices of 18 bits and the rest, relative to each row's peak. Products of the first three sum exactly."""
    exponent = np.frexp(abs(rows).max(axis=1, keepdims=True))[1]
    rest, slices = np.ldexp(rows, -exponent), []
    for bits in (18, 36, 54):
        slices.append(np.ldexp(np.rint(np.ldexp(rest, bits)), -bits))
        rest = rest - slices[-1]
    return [*slices, rest], exponent


def largest_error(a, b, c):
    """In units of 2^-53 of each element of |A||B|, against a product of about 100 bits. For k up to 2^16."""
    (rows, row_exponent), (cols, col_exponent) = _slices(a), _slices(b.T)
    error = np.ldexp(c, -row_exponent - col_exponent.T)
    for i, j in sorted(np.ndindex(4, 4), key=sum):
        error = error - rows[i] @ cols[j].T
    return (abs(error) / (abs(sum(rows)) @ abs(sum(cols)).T)).max() / UNIT
