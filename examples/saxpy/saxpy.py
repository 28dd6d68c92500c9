def saxpy(alpha, x, y):
    return alpha * x + y
