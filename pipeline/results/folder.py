"""A sweep's folder, which is the truth about it."""

import json
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from pipeline.errors import UsageError
from pipeline.results.record import FORMAT, Result, read_versioned
from pipeline.system.storage import write_text

OUTPUTS = Path("outputs")


@dataclass
class Manifest:
    """`sweep.json`."""

    id: str
    started: float
    experiment: str = ""
    command: str = ""
    trials: list[str] = field(default_factory=list)  # the current plan
    environment: dict[str, str] = field(default_factory=dict)
    kind: str = "sweep"  # or the command that made it
    troubles: list[str] = field(default_factory=list)  # why trials were not run


@dataclass(frozen=True)
class SweepFolder:
    path: Path
    trials: str = "trials"  # another name only for a trial that was copied out of its sweep

    @classmethod
    def named(cls, out: str | None) -> "SweepFolder":
        default = OUTPUTS / f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{secrets.token_hex(3)}"
        return cls(default if out is None else Path(out).expanduser())

    @property
    def inputs(self) -> Path:
        return self.path / "inputs"

    def trial(self, name: str) -> Path:
        return self.path / self.trials / name

    @contextmanager
    def claim(self) -> Iterator[Manifest]:
        """Creates the folder or continues it, and keeps other sweeps out meanwhile."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            is_sweep = (self.path / "sweep.json").exists()
            if not is_sweep and any(not entry.name.startswith(".") for entry in self.path.iterdir()):
                raise UsageError(f"out={self.path} holds other files, and no sweep. Choose a new or empty folder.")
            held = FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout:
            raise UsageError(
                f"another sweep is running in {self.path}. Wait for it, or choose another `out`."
            ) from None
        except OSError as error:
            raise UsageError(f"cannot write to {self.path}: {error.strerror}. Choose another `out`.") from None
        with held:
            for remains in (*self.path.glob(".partial-*"), *self.inputs.glob(".partial-*")):
                remains.unlink()
            yield self.manifest() if is_sweep else Manifest(secrets.token_hex(8), time.time())

    def manifest(self) -> Manifest:
        try:
            return Manifest(**read_versioned(self.path / "sweep.json"))
        except (OSError, ValueError, KeyError, TypeError):
            raise UsageError(f"{self.path} has no readable sweep.json. Give a sweep's folder.") from None

    def save(self, manifest: Manifest) -> None:
        write_text(self.path / "sweep.json", json.dumps({"format": FORMAT, **asdict(manifest)}, indent=2) + "\n")

    def result(self, name: str) -> Result | None:
        try:
            return Result.load(self.trial(name))
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None

    def load(self) -> "Sweep":
        manifest = self.manifest()
        return Sweep(self, manifest, [*filter(None, map(self.result, manifest.trials))])

    def supersede(self, name: str) -> None:
        if (self.trial(name) / "result.json").exists():
            self.trial(name).rename(self.trial(f"{name}.superseded-{time.time_ns()}"))

    def start_trial(self, name: str) -> Path:
        """An earlier result moves aside; the remains of an unfinished one go."""
        self.supersede(name)
        shutil.rmtree(folder := self.trial(name), ignore_errors=True)
        folder.mkdir(parents=True)
        return folder


@dataclass(frozen=True)
class Sweep:
    """What a folder holds, whether or not its sweep ended."""

    folder: SweepFolder
    manifest: Manifest
    results: list[Result]

    @property
    def not_run(self) -> list[str]:
        finished = {result.trial for result in self.results}
        return [name for name in self.manifest.trials if name not in finished]


def sweeps_in(folder: Path) -> Iterator[tuple[SweepFolder, Manifest]]:
    for path in folder.glob("*/sweep.json"):
        with suppress(UsageError):
            yield SweepFolder(path.parent), SweepFolder(path.parent).manifest()
