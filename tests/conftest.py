import itertools
import os
import shutil
import signal
import tempfile

import pytest
from hypothesis import settings
from support import Lab

from pipeline.devices.discovery import driver_is_installed, open_device

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")

# A shell's background job ignores SIGINT, and so would the processes that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not driver_is_installed():
        pytest.skip("needs an NVIDIA GPU")
    if item.get_closest_marker("nvcc") and not shutil.which("nvcc"):
        pytest.skip("needs nvcc")


@pytest.fixture(scope="session")
def make_lab(tmp_path_factory):
    devices, numbers = {}, itertools.count()

    def make(kind):
        if kind not in devices:
            devices[kind] = open_device(kind)
        return Lab(devices[kind], tmp_path_factory.mktemp(f"lab{next(numbers)}-"))

    return make


@pytest.fixture
def cpu(make_lab):
    return make_lab("cpu")


@pytest.fixture
def gpu(make_lab):
    return make_lab("cuda")


@pytest.fixture
def hopper(gpu):
    if gpu.device.target.capability != 90:
        pytest.skip("needs a Hopper GPU")
    return gpu


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def kind(request):
    return request.param


@pytest.fixture
def lab(make_lab, kind):
    """The same test on the CPU device and, where there is one, on the GPU."""
    return make_lab(kind)


@pytest.fixture(scope="session")
def browser():
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromedriver")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    for flag in [*flags.split(), "disable-sync", "window-size=1500,1000", *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    environment = os.environ | {"TMPDIR": "/tmp"}  # Chromium's socket needs a short path
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"), env=environment)) as driver:
        yield driver


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path_factory.mktemp("tmp")))  # or all tests would take turns on one CPU device
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
