"""Files as they were at one moment, so that they can be compared, stored, or used on another machine."""

import os
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from pathlib import Path
from stat import S_ISREG

from pipeline.system.cache import cache_root, cached, digest_of
from pipeline.system.text import decode

# A file that is younger than this could change again with no change to its time stamp.
_SETTLED_NS = 2 * 10**9
_SOURCES = (".cu", ".cuh", ".h", ".hpp", ".py")
_contents: dict[str, tuple[tuple[int, ...], bytes]] = {}
_mirrors: dict[tuple[Path, str], Path] = {}
content_digest = lru_cache(2**14)(digest_of)


def read_file(path: str) -> bytes | None:
    """What the file holds now, or None if there is none. A library's thousand headers are read only once."""
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path for each header would cost more than the call)
        signature = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        known_signature, known = _contents.get(path, ((), None))
        if known_signature == signature:
            return known
        if not S_ISREG(status.st_mode):
            return None
        content = Path(path).read_bytes()
    except OSError:
        return None
    if time.time_ns() - status.st_ctime_ns > _SETTLED_NS:
        _contents[path] = signature, content
    return content


@dataclass(frozen=True, eq=False)
class Snapshot:
    """Contents by absolute path. None stands for a file that was absent, and would have been used otherwise.

    `search` lists folders that the environment had put on the compiler's or Python's path.
    """

    files: Mapping[str, bytes | None] = field(default_factory=dict, repr=False)
    search: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.files)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Snapshot) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    @cached_property
    def digests(self) -> dict[str, str]:
        return {path: "" if content is None else content_digest(content) for path, content in self.files.items()}

    @cached_property
    def digest(self) -> str:
        return digest_of(repr((sorted(self.digests.items()), self.search)))

    @cached_property
    def present(self) -> dict[str, bytes]:
        return {path: content for path, content in self.files.items() if content is not None}

    def read(self, path: str) -> bytes | None:
        """The file as it is here, or else as it is on disk."""
        if path in self.files:
            return self.files[path]
        content = read_file(path)
        # Neither the compilers nor Python take UTF-16, so they get a copy in UTF-8 from the mirror.
        return decode(content).encode() if content and path.endswith(_SOURCES) and b"\0" in content else content

    def read_all(self, paths: Iterable[str]) -> tuple[bytes | None, ...]:
        """As `read`, but it looks for a missing folder only once, since a thousand absent headers may name it."""
        exists = cache(os.path.isdir)
        return tuple(
            self.read(path) if path in self.files or exists(path[: path.rfind("/") + 1]) else None for path in paths
        )

    def root(self) -> str:
        """What to put before a path to find these contents there.

        That is nothing while the disk still holds them, so that messages name the user's own files. Otherwise it is
        a mirror in the cache, in which relative includes and imports work as they did.
        """
        if all(read_file(path) == content for path, content in self.files.items()):
            return ""
        key = (cache_root(), self.digest)
        if key not in _mirrors or not _mirrors[key].exists():
            _mirrors[key] = cached(self.digest, self._write_mirror)
        return str(_mirrors[key] / "files")

    def _write_mirror(self, entry: Path) -> None:
        root = entry / "files"
        for path, content in self.present.items():
            if not path.endswith(".py") and b'"/' in content:  # an #include by absolute path must stay in the mirror
                for other in self.present:
                    content = content.replace(os.fsencode(f'"{other}"'), os.fsencode(f'"{root}{other}"'))
            write_files(root, {path.lstrip("/"): content})


def merged(snapshots: Iterable[Snapshot]) -> Snapshot:
    """All their files. Where two have the same one, the later wins."""
    distinct = tuple(dict.fromkeys(filter(None, snapshots)))
    return distinct[0] if len(distinct) == 1 else _merged(distinct)


@lru_cache(64)
def _merged(snapshots: tuple[Snapshot, ...]) -> Snapshot:
    files = {path: content for snapshot in snapshots for path, content in snapshot.files.items()}
    return Snapshot(files, tuple(dict.fromkeys(folder for snapshot in snapshots for folder in snapshot.search)))


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        if ".." in Path(name).parts or Path(name).is_absolute():
            raise OSError(f"the name {name!r} leads out of {folder}")
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
