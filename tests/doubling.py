"""Writes small kernels for y = 2 x, so that a test shows only what is particular to it."""

from pathlib import Path
from textwrap import dedent

import yaml

OP = {"name": "double", "sizes": {"n": 1024}, "inputs": {"x": "T[n]"}, "outputs": {"y": "T[n]"}}
KERNEL = """\
__global__ void twice(int n, const float* x, float* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = 2 * x[i];
}
"""
LAUNCH = {"launch": "k.cu:twice", "grid": "cdiv(n, 256)", "block": 256, "args": "int32(n), x, y"}


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(dedent(text))


def doubling(*steps, cuda=None, python=None, folder=".", op=(), **keys):
    """Writes k.yaml, with k.cu or k.py, and returns the YAML's path."""
    write(f"{folder}/r.py", "def twice(x):\n    return 2 * x\n")
    write(f"{folder}/k.cu", cuda or KERNEL)
    if python:
        write(f"{folder}/k.py", python)
    content = {"op": OP | {"reference": "r.py:twice"} | dict(op), "dtypes": ["fp32"], "steps": list(steps or [LAUNCH])}
    write(f"{folder}/k.yaml", yaml.safe_dump(content | keys, sort_keys=False))
    return f"{folder}/k.yaml".removeprefix("./")


def flag_names(outcome):
    return {flag.partition(":")[0] for flag in outcome.flags}
