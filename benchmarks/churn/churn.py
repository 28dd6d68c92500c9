import numpy as np


def unchanged(x: np.ndarray) -> np.ndarray:
    return x
