"""Files as they were when a sweep was planned, so that they can be stored, or used on another machine."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from pipeline.system.cache import cached, digest_of

_IMPORT = re.compile(rb"^[ \t]*(?:from[ \t]+(\w+)|import[ \t]+([\w., \t]+))", re.MULTILINE)


@dataclass(frozen=True)
class Snapshot:
    folder: Path
    files: Mapping[str, bytes] = field(repr=False)

    @property
    def digest(self) -> str:
        return digest_of("".join(map(digest_of, self.files.values())))

    def locate(self) -> Path:
        """The folder itself while it holds these files, so that messages name the user's own; otherwise a copy."""
        paths = {self.folder / name: content for name, content in self.files.items()}
        if all(path.is_file() and path.read_bytes() == content for path, content in paths.items()):
            return self.folder
        return cached(digest_of(repr((self.digest, *self.files))), lambda folder: write_files(folder, self.files))


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


@cache
def headers_in(folder: Path) -> Snapshot:
    """What `-I` brings in, which may be too much to write into the source."""
    paths = sorted(path for path in folder.rglob("*") if path.suffix in (".h", ".hpp", ".cuh", ".inl"))
    return Snapshot(folder, {str(path.relative_to(folder)): path.read_bytes() for path in paths})


def with_neighbours(script: Path) -> Snapshot:
    """A Python file, and the modules and packages beside it that it imports."""
    folder, paths = script.parent, [script]
    for path in paths:  # grows as it goes
        for name in re.findall(r"\w+", b" ".join(map(b"".join, _IMPORT.findall(path.read_bytes()))).decode()):
            package = sorted((folder / name).rglob("*.py")) if (folder / name / "__init__.py").exists() else []
            paths += [found for found in (folder / f"{name}.py", *package) if found.is_file() and found not in paths]
    return Snapshot(folder, {str(path.relative_to(folder)): path.read_bytes() for path in paths})
