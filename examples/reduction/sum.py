def total(x):
    return x.sum()
