"""A runner on each GPU of a Ray cluster. Nodes share no disk: jobs carry their sources, and inputs are sent once."""

import logging
import os
import re
import signal
import socket
import tempfile
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from pipeline.code.snapshot import write_files
from pipeline.errors import DeviceLost, UsageError
from pipeline.results.folder import SweepFolder
from pipeline.results.record import Result
from pipeline.schema.plan import StoredInput
from pipeline.sweep.environment import Environment
from pipeline.sweep.executors.pool import Pool
from pipeline.sweep.gpu_runner import GpuRunner
from pipeline.sweep.jobs import Job
from pipeline.system.storage import replacing

_GRANT_S = 120


class _Node(GpuRunner):
    """The actor."""

    def __init__(self, kind: str) -> None:
        super().__init__(kind)
        self._inputs = tempfile.TemporaryDirectory(prefix="pipeline-")

    def serve(self, job: Job, inputs: dict[str, bytes]) -> tuple[Result, dict[str, bytes]]:
        write_files(Path(self._inputs.name), inputs)
        with tempfile.TemporaryDirectory() as folder:
            result = self.run(job, Path(folder), Path(self._inputs.name))
            return result, {path.name: path.read_bytes() for path in Path(folder).iterdir()}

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
        self._site = self._actor.open.remote()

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
        return self._get(self._site, _GRANT_S)

    def prepare(self, job: Job) -> None:
        self._actor.prepare.remote(job)

    def run(self, job: Job, folder: Path, stored: Path) -> Result:
        plans = filter(None, (job.trial.plan, job.trial.baseline))
        sources = (source for plan in plans for source in plan.problem.sources.values())
        needed = {f"{source.digest}.npy" for source in sources if isinstance(source, StoredInput)} - self._sent
        self._sent |= needed
        result, files = self._get(
            self._actor.serve.remote(job, {name: (stored / name).read_bytes() for name in needed})
        )
        for name, content in files.items():
            with replacing(folder / name) as path:
                path.write_bytes(content)
        return result

    def close(self) -> None:
        ray.wait([self._actor.close.remote()], timeout=2)
        ray.kill(self._actor)


class RayPool(Pool):
    def __init__(self, address: str | None, kind: str, folder: SweepFolder) -> None:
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
        signal.signal(signal.SIGTERM, handler)  # Ray's own ends with another status
        nodes = [node for node in ray.nodes() if node["Alive"]]
        cards = [node for node in nodes for _ in range(int(node["Resources"].get("GPU", 0)))]
        super().__init__([_Remote(kind, node) for node in cards or nodes], folder, needs_all=False)

    def close(self) -> None:
        if ray.is_initialized():
            super().close()
            ray.shutdown()
