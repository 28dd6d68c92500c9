"""A sweep's folder, which is the truth about it.

A folder may be someone else's, so its records are checked as they are read, and no link inside it is followed.
"""

import hashlib
import json
import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from pipeline.errors import UsageError
from pipeline.results.record import FORMAT, Result, read_versioned
from pipeline.system.credentials import command_without_passwords
from pipeline.system.storage import write_text

OUTPUTS = Path("outputs")
_LAST_TIME = 1e11  # seconds since 1970; any later cannot be shown as a date
_SUPERSEDED = ".superseded-"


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


class Damaged(UsageError):
    """A record cannot be trusted. The message says which, and why."""


Record = TypeVar("Record", Manifest, Result)
_CHECKERS: dict[type, TypeAdapter[Any]] = {Manifest: TypeAdapter(Manifest), Result: TypeAdapter(Result)}


def _read(kind: type[Record], path: Path) -> Record:
    """Reads a record, and checks the type of each field."""
    try:
        content = read_versioned(path)
        # A file's name that is not UTF-8 leaves half a surrogate pair in the text, which pydantic would refuse.
        _CHECKERS[kind].validate_json(json.dumps(content, ensure_ascii=False).encode(errors="replace"), strict=True)
        record = kind(**content)
    except ValidationError as error:
        first = error.errors()[0]
        raise Damaged(f"{path} is damaged ({'.'.join(map(str, first['loc']))}: {first['msg'].lower()})") from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        state = "cut short, or no record of a sweep" if path.stat().st_size else "empty"
        raise Damaged(f"{path} is damaged (it is {state})") from None
    if not 0 <= record.started < _LAST_TIME:
        raise Damaged(f"{path} is damaged (started: {record.started} is no time)")
    return record


def _is_name(text: str) -> bool:
    return text not in ("", ".", "..") and "/" not in text and "\0" not in text and len(text) < 256


def _refuse_link(path: Path) -> None:
    if path.is_symlink():
        raise Damaged(f"{path} is a symbolic link, and those are not followed")


def files_in(folder: Path) -> dict[str, Path]:
    """The files at any depth, by their relative names. Raises `Damaged` for a link, a pipe or a device."""
    _refuse_link(folder)
    files: dict[str, Path] = {}
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        for entry in entries:
            path = folder / entry.name
            if entry.is_file(follow_symlinks=False):
                files[entry.name] = path
            elif entry.is_dir():
                files |= {f"{entry.name}/{name}": inner for name, inner in files_in(path).items()}
            else:
                _refuse_link(path)
                raise Damaged(f"{path} is no ordinary file")
    return files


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

    @property
    def is_sweep(self) -> bool:
        return os.path.lexists(self.path / "sweep.json") or any(self.path.glob(f"{self.trials}/*/result.json"))

    def trial(self, name: str) -> Path:
        return self.path / self.trials / name

    @contextmanager
    def claim(self) -> Iterator[Manifest]:
        """Creates the folder or continues it, and keeps other sweeps out meanwhile."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._refuse_links(self.trials, "inputs", ".lock")
            is_sweep = self.is_sweep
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

    def _refuse_links(self, *names: str) -> None:
        try:
            for name in names:
                _refuse_link(self.path / name)
        except Damaged as error:
            raise UsageError(f"{error}. If you trust it, put a copy of its target in its place.") from None

    def manifest(self) -> Manifest:
        """Reads `sweep.json`. Where that has been deleted, the finished trials stand in for it."""
        path = self.path / "sweep.json"
        try:
            self._refuse_links("sweep.json", self.trials)
            if not path.is_file():
                return self._rebuilt_manifest()
            manifest = _read(Manifest, path)
            if strays := [name for name in manifest.trials if not _is_name(name)]:
                raise Damaged(f"{path} is damaged (the trial {strays[0]!r} is not in {self.trials}/)")
        except Damaged as error:
            if any(self.path.glob(f"{self.trials}/*/result.json")):
                raise UsageError(f"{error}. Delete that file, and the finished trials will stand in for it.") from None
            raise UsageError(f"{error}, and no trial finished. Delete the folder, and run the sweep again.") from None
        except OSError as error:
            raise UsageError(
                f"cannot read {path}: {error.strerror}. Give a sweep's folder that you may read."
            ) from None
        # Earlier releases let some credentials through.
        return replace(manifest, command=command_without_passwords(manifest.command))

    def _rebuilt_manifest(self) -> Manifest:
        names = (path.parent.name for path in self.path.glob(f"{self.trials}/*/result.json"))
        results = [result for name in names if _SUPERSEDED not in name and (result := self.result(name))]
        if not results:
            raise UsageError(f"{self.path} has no readable sweep.json. Give a sweep's folder.")
        results.sort(key=lambda result: (result.started, result.trial))
        first = results[0]
        # The id is the same at each reading, so that MLflow gets one copy.
        sweep_id = hashlib.sha256(f"{first.trial!a} {first.started}".encode()).hexdigest()[:16]
        kind = "tune" if any(result.stage == "screening" for result in results) else "sweep"
        trials = [result.trial for result in results]
        return Manifest(sweep_id, first.started, "kernels", trials=trials, environment=first.environment, kind=kind)

    def save(self, manifest: Manifest) -> None:
        write_text(self.path / "sweep.json", json.dumps({"format": FORMAT, **asdict(manifest)}, indent=2) + "\n")

    def checked_result(self, name: str) -> Result | None:
        """The trial's result, if it finished. Raises `Damaged` if anything in its folder cannot be trusted."""
        path = files_in(self.trial(name)).get("result.json")
        if not path:
            return None
        result = _read(Result, path)
        if not 0 <= result.finished < _LAST_TIME:
            raise Damaged(f"{path} is damaged (finished: {result.finished} is no time)")
        result.trial = name  # readers find the trial's other files by it
        return result

    def result(self, name: str) -> Result | None:
        """The trial's result, if it finished and can be trusted."""
        with suppress(Damaged, FileNotFoundError):
            return self.checked_result(name)
        return None

    def load(self) -> "Sweep":
        sweep = Sweep(self, self.manifest(), [])
        for name in sweep.manifest.trials:
            try:
                if result := self.checked_result(name):
                    sweep.results.append(result)
            except Damaged as error:
                sweep.damage.append(f"{error}. The trial is left out; continuing the sweep with `out` runs it again.")
        return sweep

    def supersede(self, name: str) -> None:
        folder = self.trial(name)
        if folder.is_symlink() or folder.is_file() or (folder / "result.json").exists():
            folder.rename(self.trial(f"{name}{_SUPERSEDED}{time.time_ns()}"))

    def start_trial(self, name: str) -> Path:
        """An earlier result moves aside; the remains of an unfinished one go."""
        self.supersede(name)
        folder = self.trial(name)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        return folder


@dataclass(frozen=True)
class Sweep:
    """What a folder holds, whether or not its sweep ended."""

    folder: SweepFolder
    manifest: Manifest
    results: list[Result]
    damage: list[str] = field(default_factory=list)  # a message for each trial that could not be read

    @property
    def not_run(self) -> list[str]:
        finished = {result.trial for result in self.results}
        return [name for name in self.manifest.trials if name not in finished]


def sweeps_in(folder: Path, warn: Callable[[str], None] | None = None) -> Iterator[tuple[SweepFolder, Manifest]]:
    """The sweeps directly under a folder. `warn` hears of each that cannot be read."""
    for path in sorted(folder.glob("*/")):
        try:
            sweep = SweepFolder(path)
            if sweep.is_sweep:
                yield sweep, sweep.manifest()
        except (UsageError, OSError) as error:
            if warn:
                warn(f"{path} is passed over: {error}")
