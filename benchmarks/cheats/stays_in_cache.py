import numpy as np


def row_sums(x: np.ndarray) -> np.ndarray:
    return x.sum(axis=1)
