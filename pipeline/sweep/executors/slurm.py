"""A Slurm array of shards, which write their results into the sweep's folder on a shared disk."""

import pickle
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

import psutil
import submitit
from submitit.core.utils import FailedJobError

from pipeline.code.sources import Function
from pipeline.data.chunks import pieces
from pipeline.errors import UsageError
from pipeline.results.folder import SweepFolder
from pipeline.results.record import Result
from pipeline.sweep.environment import Environment
from pipeline.sweep.executors.pool import Note, Pool
from pipeline.sweep.gpu_runner import GpuRunner
from pipeline.sweep.jobs import Job
from pipeline.system.cache import digest_of
from pipeline.system.storage import replacing

_QUIET_S = 10
_OWN_OPTIONS = {"job_name", "array", "output", "error"}


def sbatch_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """In submitit's spelling. It would write a second line for any other, and sbatch takes the last."""
    options = {name.lstrip("-").replace("-", "_"): value for name, value in given.items()}
    for name in sorted(_OWN_OPTIONS & options.keys()):
        raise UsageError(f"executor.sbatch.{name} cannot be set, since the sweep finds its jobs by it. Leave it out.")
    return {name: value for name, value in options.items() if value is not False and value is not None}


def _probe(kind: str) -> Environment | UsageError:
    """Plans depend on the card, which a login node does not have."""
    with closing(GpuRunner(kind)) as runner:
        try:
            return runner.open()
        except UsageError as error:
            return error


@dataclass
class _Shard(submitit.helpers.Checkpointable):
    """When it is pre-empted or out of time, submitit queues it again, and it runs what is still missing."""

    environment: Environment
    folder: SweepFolder
    jobs: Sequence[Job]

    def __call__(self) -> list[str]:
        with closing(
            Pool([GpuRunner("cuda" if self.environment.target.is_gpu else "cpu")], self.folder, True, print)
        ) as pool:
            found = pool.open()
            if found.toolchain != self.environment.toolchain:
                return [
                    f"a shard landed on {found}, not on one like {self.environment}. Set executor.sbatch.constraint."
                ]
            pool.submit([job for job in self.jobs if not self.folder.result(job.name)])
            for result in pool.results():
                print(f"{result.label}: {result.status}")
            return [f"{found.host}: {trouble}" for trouble in pool.troubles]


class SlurmArray:
    def __init__(
        self,
        kind: str,
        folder: SweepFolder,
        note: Note,
        cluster: str,
        shards: int,
        timeout_min: int,
        cpus: int,
        sbatch: dict[str, Any],
    ) -> None:
        self._kind, self._folder, self._shards = kind, SweepFolder(folder.path.resolve()), shards
        self._logs = self._folder.path / ".slurm"
        self._name, self._is_local = f"pipeline-{digest_of(str(self._logs))}", cluster == "local"
        self._pending: dict[str, Job] = {}
        self._submitted: list[submitit.Job[Any]] = []
        self._has_claim, self._note = False, note
        self.troubles: list[str] = []
        if "%" in str(self._logs):
            raise UsageError(f"Slurm reads the % in {folder.path} as a pattern. Choose another `out`.")
        if "\n" in str(self._logs):
            raise UsageError(f"the line break in {str(self._folder.path)!r} would end an option. Choose another `out`.")
        try:
            self._executor = submitit.AutoExecutor(self._logs, cluster, slurm_max_num_timeout=20)
        except RuntimeError:
            raise UsageError("Slurm's commands were not found. Run this on the cluster's login node.") from None
        sbatch = sbatch_options(sbatch)
        # A job in a hidden partition, or on another cluster, would otherwise seem to have ended.
        self._where = [f"--clusters={sbatch['clusters']}"] if "clusters" in sbatch else []
        wants_gpu = kind != "cpu" and not {"gres", "gpus", "gpus_per_task", "gpus_per_socket"} & sbatch.keys()
        self._executor.update_parameters(name=self._name, timeout_min=timeout_min, cpus_per_task=cpus)
        self._executor.update_parameters(
            slurm_additional_parameters=sbatch, **({"gpus_per_node": 1} if wants_gpu else {})
        )

    def _live(self) -> list[str]:
        """The ids of this folder's jobs, whichever command submitted them."""
        if self._is_local:
            command = ["submitit.local._local", str(self._logs)]
            return [
                str(found.pid)
                for found in psutil.process_iter(["cmdline"])
                if (found.info["cmdline"] or [])[-2:] == command
            ]
        for pause in (1, 10, 60, 240, 0):  # a controller may be restarting
            command = ["squeue", "--all", *self._where, "-h", "-n", self._name, "-o", "%F"]
            queue = subprocess.run(command, capture_output=True, text=True)
            if not queue.returncode:
                return sorted(set(filter(str.isdigit, queue.stdout.splitlines())))  # clusters bring headings
            time.sleep(pause)
        raise OSError(f"squeue does not answer: {queue.stderr.strip()}")

    def _watch(self) -> Iterator[None]:
        """Yields every so often while jobs are live, and once after."""
        started, has_told = time.monotonic(), False
        while ids := self._live():
            if not has_told and time.monotonic() - started > _QUIET_S:
                self._note(f"Waiting for Slurm. `squeue -j {','.join(ids)}` says whether the jobs run, or why not yet.")
                has_told = True
            yield
            time.sleep(min(30, 0.5 + (time.monotonic() - started) / 30))
        yield

    def _answer(self, job: submitit.Job[Any]) -> Any:
        """For a job that has ended. submitit would wait for ever for one that Slurm has no account of."""
        for _ in range(20):  # a shared disk may lag
            if job.paths.result_pickle.exists():
                with suppress(RuntimeError):
                    return job.result()
                break
            time.sleep(0.5)
        last_words = (job.stderr() or "").strip().splitlines()[-1:]
        raise UsageError(
            ": ".join([f"the Slurm job {job.job_id} failed or was cancelled", *last_words]) + f". See {self._logs}."
        )

    def _submit(self, calls: Sequence[Any], *arguments: Any) -> None:
        try:
            with self._executor.batch():
                self._submitted = [self._executor.submit(call, *arguments) for call in calls]
        except FailedJobError as error:
            self._submitted = []
            raise UsageError(
                f"sbatch refused the job: {' '.join(str(error).split())}. Check executor.sbatch."
            ) from None

    def open(self) -> Environment:
        record = self._logs / "environment.pickle"
        if not (record.exists() and self._live()):
            self._submit([_probe], self._kind)
            for _ in self._watch():
                pass
            found = self._answer(self._submitted.pop())
            if isinstance(found, UsageError):
                raise found
            with replacing(record) as path:
                path.write_bytes(pickle.dumps(found))
        self._environment: Environment = pickle.loads(record.read_bytes())
        return self._environment

    def submit(self, jobs: Sequence[Job]) -> None:
        for function in (code for job in jobs for code in job.trial.code() if isinstance(code, Function)):
            if function.pickled is not None:  # a Slurm job is a pickle in the sweep's folder
                raise UsageError(
                    f"executor=slurm would have to store the callable {function.symbol}. Put it in a file."
                )
        self._pending |= {job.name: job for job in jobs}
        self._has_claim = True

    def withdraw(self) -> None:
        self._pending.clear()

    def _collect(self) -> Iterator[Result]:
        for _ in self._watch():
            for result in filter(None, map(self._folder.result, list(self._pending))):
                del self._pending[result.trial]
                yield result

    def results(self) -> Iterator[Result]:
        if self._live():  # the command that submitted them was killed
            yield from self._collect()
        jobs = list(self._pending.values())
        if not jobs:
            return
        for job in jobs:
            self._folder.supersede(job.name)
        shares = pieces(len(jobs), -(-len(jobs) // self._shards))
        self._submit([_Shard(self._environment, self._folder, jobs[share]) for share in shares])
        yield from self._collect()
        while self._pending and self._submitted:
            try:
                self.troubles += self._answer(self._submitted.pop())
            except UsageError as error:
                self.troubles.append(str(error))

    def close(self) -> None:
        """A command that was refused the folder must not cancel the jobs of the one that has it."""
        ids = self._live() if self._has_claim else [job.job_id for job in self._submitted]
        self._has_claim, self._submitted = False, []
        if ids:
            command = ["kill", "-INT"] if self._is_local else ["scancel", *self._where]
            subprocess.run([*command, *ids], capture_output=True)
