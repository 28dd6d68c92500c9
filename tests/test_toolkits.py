"""The built-in kernels build cleanly with every supported toolkit. `make toolkits` installs the older ones."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import ENVIRONMENT, ROOT

from pipeline.compilers import nvcc, nvrtc

TOOLKITS = Path(os.environ.get("TOOLKITS") or ROOT / ".toolkits")
UP_TO_HOPPER = ["sm_75", "sm_80", "sm_86", "sm_89", "sm_90"]
ARCHITECTURES = {
    "12.1": UP_TO_HOPPER,
    "12.4": UP_TO_HOPPER,
    "12.8": [*UP_TO_HOPPER, "sm_100", "sm_120"],
    "13": [*UP_TO_HOPPER, "sm_100", "sm_103", "sm_110", "sm_120", "sm_121"],
}


def assert_builds(version, *arguments):
    path = os.environ["PATH"]
    if (TOOLKITS / version / "bin" / "nvcc").exists():
        path = f"{TOOLKITS / version / 'bin'}:{path}"
    elif not (nvcc.find_tool("nvcc") and nvcc.version().startswith(f"{version}.")):
        pytest.skip(f"needs nvcc {version}")
    command = [sys.executable, ROOT / "tests" / "built_ins.py", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | ENVIRONMENT | {"PATH": path})
    assert done.returncode == 0 and f"with the toolkit {version}." in done.stdout, done.stdout + done.stderr


def test_the_oldest_nvcc_builds_the_hopper_kernels():
    assert_builds("12.1", "nvcc", "sm_90", "wgmma_gemm", "limb_gemm", "tf32_wgmma_gemm", "cluster_softmax")


@pytest.mark.skipif(not nvrtc.is_available(), reason="needs NVRTC")
def test_nvrtc_builds_every_built_in():
    assert_builds(nvcc.version().rpartition(".")[0], "nvrtc", "sm_90")


@pytest.mark.slow
@pytest.mark.parametrize(("version", "arch"), [(name, arch) for name, known in ARCHITECTURES.items() for arch in known])
def test_every_nvcc_builds_every_built_in_for_every_card(version, arch):
    assert_builds(version, "nvcc", arch)


@pytest.mark.slow
@pytest.mark.parametrize("version", ["12.4", "12.8"])  # 12.1 lacks __dp4a, which modular_gemm needs
def test_an_older_nvrtc_builds_every_built_in(version):
    assert_builds(version, "nvrtc", "sm_90")
