def layer_norm(x, gain, bias, eps):
    rstd = (x.var(axis=1, keepdims=True) + eps) ** -0.5
    return {"y": (x - x.mean(axis=1, keepdims=True)) * rstd * gain + bias, "rstd": rstd}
