"""The process that owns the device. It is told what to run, and replaced if anything goes wrong.

It answers a device's kind with its target. It answers a trial with the name of each phase as that begins, with the
users' modules whenever it has imported more, and last with the outcome. None sends it to rest until the next sweep.
"""

import ctypes
import gc
import os
import sys
from multiprocessing.connection import Connection
from pathlib import Path

from pipeline.code.functions import forget_modules, imported_by
from pipeline.code.namespace import import_listeners
from pipeline.code.sources import Function
from pipeline.data.cases import Cases
from pipeline.devices.device import Device
from pipeline.devices.discovery import open_device
from pipeline.errors import UsageError
from pipeline.results.record import Outcome
from pipeline.schema.plan import Trial
from pipeline.trial.procedure import run_trial
from pipeline.trial.program import Binaries

REST_S = 60  # how long it waits for another sweep from the same Python, before it frees the card


def serve(sweep: Connection) -> None:
    _keep_freed_memory()
    try:
        device = open_device(sweep.recv())
    except UsageError as error:
        sweep.send(error)
        return
    while True:
        sweep.send(device.target)
        _serve_sweep(sweep, device)
        can_reload = forget_modules()
        gc.collect()
        if not (can_reload and sweep.poll(REST_S)):
            return
        sweep.recv()


def _serve_sweep(sweep: Connection, device: Device) -> None:
    cases = Cases(device)
    while order := sweep.recv():
        trial, binaries, folder, cases.stored = order
        outcome = _run(sweep, trial, binaries, folder, device, cases)
        sweep.send(outcome)
        if outcome.status != "ok" or trial.plan.runs_host_code:
            gc.collect()  # the cycles of a traceback, or of users' objects, would keep the trial's device memory


def _run(sweep: Connection, trial: Trial, binaries: Binaries, folder: Path, device: Device, cases: Cases) -> Outcome:
    functions = [code for code in trial.code() if isinstance(code, Function)]

    def report_imports() -> None:
        sweep.send(imported_by(functions))

    import_listeners[:] = [report_imports]  # at once, since the module may be what crashes
    try:
        report_imports()
        os.dup2(1, 2)  # the supervisor keeps it all in worker.log, with a kernel's printf and a crash's last words
        outcome = run_trial(trial, binaries, folder, device, cases, sweep.send)
        sys.stdout.flush()
        ctypes.CDLL(None).fflush(None)
    except OSError as error:  # a full disk is no fault of the kernel
        outcome = Outcome("error", str(error))
    return outcome


def _keep_freed_memory() -> None:
    """glibc would return each of NumPy's temporaries to the system, and fault its pages in again for the next."""
    trim_threshold, mmap_threshold = -1, -3
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(trim_threshold, 2**28)
        mallopt(mmap_threshold, 2**25)
