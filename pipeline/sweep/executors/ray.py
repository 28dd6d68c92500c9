"""A runner on each GPU of a Ray cluster. Nodes share no disk: jobs carry their sources, and inputs are sent once."""

import logging
import os
import re
import signal
import socket
import tempfile
import threading
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from pipeline.code.snapshot import Snapshot, merged, read_file, write_files
from pipeline.compilers.build import include_folders
from pipeline.compilers.compiler import Binary
from pipeline.errors import DeviceLost, UsageError
from pipeline.results.folder import SweepFolder
from pipeline.results.record import Result
from pipeline.schema.plan import StoredInput, TranslationUnit
from pipeline.sweep.environment import Environment
from pipeline.sweep.executors.pool import Note, Pool
from pipeline.sweep.gpu_runner import GpuRunner
from pipeline.sweep.jobs import Job
from pipeline.system.storage import replacing

_GRANT_S = 120
_LARGEST_HEADER, _LARGEST_FOLDER = 2**23, 2**28
Files = dict[str, bytes]


def _contents(paths: Iterable[Path]) -> Files:
    return {path.name: path.read_bytes() for path in paths}


def _headers_in(folder: str) -> Snapshot:
    """All its text files. Only a compilation shows which of them are read, and that happens on the node."""
    files, total = {}, 0
    for place, folders, names in os.walk(folder):
        folders[:] = [
            name for name in folders if not name.startswith(".") and not Path(place, name, "sweep.json").exists()
        ]
        for path in (Path(place, name) for name in names):
            content = read_file(str(path)) if path.is_file() and path.stat().st_size < _LARGEST_HEADER else None
            if content is not None and b"\0" not in content:
                files[str(path)], total = content, total + len(content)
        if total > _LARGEST_FOLDER:
            raise UsageError(f"-I{folder} holds over 256 MiB of text to send to each node. Name a smaller folder.")
    return Snapshot(files)


class _Node(GpuRunner):
    """The actor."""

    def __init__(self, kind: str) -> None:
        super().__init__(kind)
        self._inputs = tempfile.TemporaryDirectory(prefix="pipeline-")
        self._include_folders: dict[str, Snapshot] = {}
        self._returned: set[Path] = set()

    def receive(self, folder: str, files: Snapshot) -> None:
        self._include_folders[folder] = files

    def build(self, unit: TranslationUnit) -> Binary:
        sent = [self._include_folders[folder] for folder in include_folders(unit)]
        return super().build(replace(unit, code=replace(unit.code, overlay=merged([*sent, unit.code.overlay]))))

    def serve(self, job: Job, inputs: Files) -> tuple[Result, Files, Files]:
        """Returns the result, the trial's files, and the new sets of headers that the sweep keeps among its inputs."""
        stored = Path(self._inputs.name)
        write_files(stored, inputs)
        with tempfile.TemporaryDirectory() as folder:
            result = self.run(job, Path(folder), stored)
            bundles = set(stored.glob("*.zip")) - self._returned
            self._returned |= bundles
            return result, _contents(Path(folder).iterdir()), _contents(bundles)

    def close(self) -> None:
        super().close()
        self._inputs.cleanup()


class _Remote:
    def __init__(self, kind: str, node: dict[str, Any]) -> None:
        self._name, self._sent = f"Ray node {node['NodeManagerHostname']} ({node['NodeID'][:8]})", set[str]()
        place = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        needs: dict[str, Any] = {
            "num_cpus": 0,
            "num_gpus": int("GPU" in node["Resources"]),
            "scheduling_strategy": place,
        }
        actors: Any = ray.remote(_Node)
        self._actor = actors.options(**needs, max_concurrency=2).remote(kind)
        self._opening = self._actor.open.remote()

    def __str__(self) -> str:
        return self._name

    def _get(self, answer: Any, timeout: float | None = None) -> Any:
        try:
            return ray.get(answer, timeout=timeout)
        except TimeoutError:
            raise DeviceLost(f"Ray granted no GPU in {timeout} s. Free one, or try later.") from None
        except RayError as error:
            lines = str(error.cause if isinstance(error, RayTaskError) else error).strip().splitlines()
            raise DeviceLost(lines[-1][:300] if lines else type(error).__name__) from None

    def open(self) -> Environment:
        return self._get(self._opening, _GRANT_S)

    def prepare(self, job: Job) -> None:
        self._send_include_folders(job)
        self._actor.prepare.remote(job)

    def _send_include_folders(self, job: Job) -> None:
        folders = {folder for plan in job.trial.plans for unit in plan.units for folder in include_folders(unit)}
        for folder in folders - self._sent:
            ray.wait([self._actor.receive.remote(folder, _headers_in(folder))])
        self._sent |= folders

    def run(self, job: Job, folder: Path, stored: Path) -> Result:
        self._send_include_folders(job)
        sources = (source for plan in job.trial.plans for source in plan.problem.sources.values())
        needed = {f"{source.digest}.npy" for source in sources if isinstance(source, StoredInput)} - self._sent
        self._sent |= needed
        result, files, bundles = self._get(self._actor.serve.remote(job, _contents(stored / name for name in needed)))
        for place, contents in ((folder, files), (stored, bundles)):
            for name, content in contents.items():
                place.mkdir(exist_ok=True)
                with replacing(place / name) as path:
                    path.write_bytes(content)
        return result

    def waits_for(self) -> str:
        try:
            return self._get(self._actor.waits_for.remote(), 1)
        except DeviceLost:  # `run` finds out whether it is really lost
            return ""

    def close(self) -> None:
        ray.wait([self._actor.close.remote()], timeout=2)
        ray.kill(self._actor)


class RayPool(Pool):
    def __init__(self, address: str | None, kind: str, folder: SweepFolder, note: Note) -> None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        handler = signal.getsignal(signal.SIGTERM)
        try:
            if head := re.fullmatch(r"(?:ray://)?(.+):(\d+)", address or ""):  # Ray itself would retry for minutes
                socket.create_connection((head[1], int(head[2])), timeout=10).close()
            quiet: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.ERROR}
            ray.init(address or "local", include_dashboard=False, **quiet)
        except Exception as error:
            detail = str(error).strip().partition("\n")[0].rstrip(".")
            raise UsageError(f"Ray cannot be reached: {detail}. Check executor.address and `ray status`.") from None
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)  # Ray's own ends with another status
        nodes = [node for node in ray.nodes() if node["Alive"]]
        cards = [node for node in nodes for _ in range(int(node["Resources"].get("GPU", 0)))]
        super().__init__([_Remote(kind, node) for node in cards or nodes], folder, needs_all=False, note=note)

    def close(self) -> None:
        if ray.is_initialized():
            super().close()
            ray.shutdown()
