import numpy as np


def same(x: np.ndarray) -> np.ndarray:
    return x
