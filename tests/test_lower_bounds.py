"""The oldest versions that pyproject.toml allows do work."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from support import ROOT

TESTS = ["readers", "inputs", "parsers", "search", "tracking", "mlflow"]


def oldest(requirement):
    name, version = re.match(r"([\w-]+)>=([\d.]+)", requirement).groups()
    return f"{name}=={version}"


@pytest.mark.slow
@pytest.mark.skipif(sys.version_info >= (3, 12), reason="the oldest releases have wheels for the oldest Python")
def test_the_declared_lower_bounds_install_and_pass():
    pins = map(oldest, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    python = Path("venv/bin/python").absolute()
    subprocess.run([sys.executable, "-m", "venv", "venv"], check=True)
    # pip would spend many minutes on finding the other packages that go with these.
    subprocess.run([python, "-m", "pip", "install", "--quiet", "uv"], check=True)
    subprocess.run([python, "-m", "uv", "pip", "install", *pins, "pytest", "hypothesis", "selenium"], check=True)
    files = [f"tests/test_{name}.py" for name in TESTS]
    subprocess.run([python, "-m", "pytest", "-q", "-m", "not gpu", *files], cwd=ROOT, check=True)
