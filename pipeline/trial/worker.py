"""The process that owns the device. It is told what to run, and replaced if anything goes wrong."""

import ctypes
import gc
import os
import sys
from multiprocessing.connection import Connection
from pathlib import Path

from pipeline.data.cases import Cases
from pipeline.devices.discovery import open_device
from pipeline.errors import UsageError
from pipeline.results.record import Outcome
from pipeline.trial.procedure import run_trial


def serve(sweep: Connection) -> None:
    """Answers a device's kind with its target, then each trial with its phases and its outcome."""
    _keep_freed_memory()
    try:
        device = open_device(sweep.recv())
    except UsageError as error:
        sweep.send(error)
        return
    sweep.send(device.target)
    cases = Cases(device)
    while True:
        trial, folder, cases.stored = sweep.recv()
        try:
            _log_to(folder / "worker.log")
            outcome = run_trial(trial, folder, device, cases, sweep.send)
            sys.stdout.flush()
        except OSError as error:  # a full disk is no fault of the kernel
            outcome = Outcome("error", str(error))
        sweep.send(outcome)
        if outcome.status != "ok":
            gc.collect()  # a traceback's cycles would keep the trial's device memory


def _keep_freed_memory() -> None:
    """glibc would return each of NumPy's temporaries to the system, and fault its pages in again for the next."""
    trim_threshold, mmap_threshold = -1, -3
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(trim_threshold, 2**28)
        mallopt(mmap_threshold, 2**25)


def _log_to(path: Path) -> None:
    """At the level of file descriptors, which also catches a kernel's printf and the last words of a crash."""
    with path.open("wb") as log:
        for descriptor in (1, 2):
            os.dup2(log.fileno(), descriptor)
