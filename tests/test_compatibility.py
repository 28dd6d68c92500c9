"""A compiler, a driver and a card that do not work together are named, and no kernel is blamed."""

from dataclasses import replace

import pytest
from support import H100, OFFLINE, cli, command

from pipeline.compilers import nvcc
from pipeline.devices.compatibility import built_helpers, refused_by_driver
from pipeline.errors import UsageError

pytestmark = pytest.mark.nvcc
CARD = replace(H100, name="Some GPU", pci_bus_id="0000:01:00.0")


@pytest.mark.parametrize(("capability", "remedy"), [(20, "a CUDA 12 toolkit"), (990, "a newer CUDA toolkit")])
def test_a_card_that_the_compiler_does_not_know(capability, remedy):
    with pytest.raises(UsageError) as error:
        built_helpers(replace(CARD, capability=capability))
    for part in (f"nvcc {nvcc.version()}", ", driver ", f"Some GPU (sm_{capability})", f"Install {remedy}"):
        assert part in str(error.value)


def test_a_driver_is_told_to_update_only_if_it_is_older_than_the_toolkit():
    assert "The driver is for CUDA 11.8. Update it" in str(refused_by_driver(CARD, "invalid image", 11080))
    assert "Update" not in str(refused_by_driver(CARD, "invalid image", 99000))


def test_check_blames_a_host_compiler_that_is_too_new(monkeypatch):
    monkeypatch.setenv("NVCC_PREPEND_FLAGS", "-U__GNUC__ -D__GNUC__=99")
    code, text = command("check arch=sm_90")
    assert code == 2 and "Install an older g++" in text and "compile_error" not in text


@pytest.mark.gpu
@pytest.mark.parametrize("words", ["doctor", OFFLINE])
def test_doctor_and_a_sweep_prove_the_toolchain(words):
    done = cli(words, NVCC_PREPEND_FLAGS="-U__GNUC__ -D__GNUC__=99")
    text = " ".join((done.stdout + done.stderr).split())
    assert done.returncode and "do not work together" in text and "Install an older g++" in text
