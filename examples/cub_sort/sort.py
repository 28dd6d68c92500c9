import numpy as np


def sort(keys):
    return np.sort(keys)
