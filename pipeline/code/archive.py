"""Code in zip files: a trial's `sources.zip`, and the large sets of headers that a sweep keeps once for all its trials.

Planning stores the files that the YAML names. After the trial, `store` adds what the compiler and Python found
beyond those, in `found.json`. A continued sweep checks that list against the disk.
"""

import io
import json
import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from pipeline.code.files import CONF, KERNELS
from pipeline.code.snapshot import Snapshot, content_digest
from pipeline.errors import UsageError
from pipeline.system.storage import replacing

_MOST_BYTES_IN_A_TRIAL = 6000
_MOST_UNPACKED_BYTES = 2**30
_BUILT_IN = {"kernels": KERNELS, "conf": CONF}


def stored_name(path: str | Path) -> str:
    """Built-in files are named apart from where they are installed, and others by their absolute paths."""
    for name, folder in _BUILT_IN.items():
        if f"{path}/".startswith(f"{folder}/"):
            return name + str(path).removeprefix(str(folder))
    return f"files{path}"


def original_path(name: str) -> str:
    top, _, rest = name.partition("/")
    if ".." in rest.split("/") or top not in (*_BUILT_IN, "files"):
        raise ValueError(f"it names the file {name!r}")
    return os.path.normpath(Path(_BUILT_IN.get(top, "/"), rest.lstrip("/")))


def members(snapshot: Snapshot) -> dict[str, bytes]:
    """Built-in Python that uses private modules is left out, because it must be of the release that runs it."""
    named = ((stored_name(path), content) for path, content in snapshot.present.items())
    return {
        name: content
        for name, content in named
        if not (name.startswith("kernels/") and re.search(rb"^from pipeline\.", content, re.MULTILINE))
    }


def zipped(files: Mapping[str, bytes], onto: bytes = b"") -> bytes:
    """The same files always give the same bytes."""
    buffer = io.BytesIO(onto)
    with zipfile.ZipFile(buffer, "a") as archive:
        for name in sorted(files.keys() - set(archive.namelist())):
            archive.writestr(zipfile.ZipInfo(name), files[name], zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


@lru_cache(64)
def _found_members(found: Snapshot) -> tuple[dict[str, bytes], bytes]:
    digests = {stored_name(path): digest for path, digest in found.digests.items()}
    listing = {"digests": digests, "search": list(map(stored_name, found.search))}
    files = members(found) | {"listing.json": json.dumps(listing).encode()}
    return files, zipped(files)


def store(planned: bytes, found: Snapshot | None, origins: Sequence[Path], trial: Path, inputs: Path) -> None:
    """Writes `sources.zip`. `found` is None where a compiler failed before it could say what it read."""
    record: dict[str, Any] = {"known": found is not None, "origins": list(map(stored_name, origins)) if found else []}
    files, bundle = _found_members(found) if found else ({}, b"")
    if found and len(bundle) > _MOST_BYTES_IN_A_TRIAL:
        files, record["bundle"] = {}, found.digest
        if not (inputs / f"{found.digest}.zip").exists():
            inputs.mkdir(exist_ok=True)
            with replacing(inputs / f"{found.digest}.zip") as path:
                path.write_bytes(bundle)
    with replacing(trial / "sources.zip") as path:
        path.write_bytes(zipped(files | {"found.json": json.dumps(record).encode()}, planned))


@contextmanager
def opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MOST_UNPACKED_BYTES:
                raise ValueError("it would unpack to over 1 GiB")
            yield archive
    except FileNotFoundError:
        raise UsageError(f"some of the trial's code should be in {path}. Copy the sweep's whole folder.") from None
    except (zipfile.BadZipFile, zlib.error, ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{path} is damaged: {error}. Use another copy of the trial, such as MLflow's.") from None


def _holder(trial: Path, inputs: Path) -> tuple[dict[str, Any], Path]:
    """The trial's `found.json`, and the archive that has those files."""
    with opened(trial / "sources.zip") as archive:
        record = json.loads(archive.read("found.json"))
        bundle = Path(record.get("bundle", "")).name
    return record, inputs / f"{bundle}.zip" if bundle else trial / "sources.zip"


def stored_files(trial: Path, inputs: Path) -> Snapshot:
    files: dict[str, bytes | None] = {}
    search: list[str] = []
    for path in dict.fromkeys((_holder(trial, inputs)[1], trial / "sources.zip")):
        with opened(path) as archive:
            for name in archive.namelist():
                if name.startswith(("files/", "kernels/")):
                    files[original_path(name)] = archive.read(name)
                elif name == "listing.json":
                    listing = json.loads(archive.read(name))
                    search += map(original_path, listing["search"])
                    files |= {original_path(name): None for name, digest in listing["digests"].items() if not digest}
    return Snapshot(files, tuple(search))


class Freshness:
    """Says whether the files that a stored trial found are still as they were. One serves one sweep."""

    def __init__(self, inputs: Path) -> None:
        self._inputs = inputs
        self._answers: dict[tuple[Path, Snapshot], bool] = {}

    def holds(self, trial: Path, origins: Sequence[Path], overlay: Snapshot) -> bool:
        try:
            record, holder = _holder(trial, self._inputs)
            if not record["origins"]:
                return bool(record["known"])
            if record["origins"] != list(map(stored_name, origins)):  # from another folder, other files would be found
                return False
            if (holder, overlay) not in self._answers:
                self._answers[holder, overlay] = self._unchanged(holder, overlay)
        except UsageError:
            return False
        return self._answers[holder, overlay]

    @staticmethod
    def _unchanged(holder: Path, overlay: Snapshot) -> bool:
        with opened(holder) as archive:
            for name, digest in json.loads(archive.read("listing.json"))["digests"].items():
                content = overlay.read(original_path(name))
                if digest != ("" if content is None else content_digest(content)):
                    return False
        return True
