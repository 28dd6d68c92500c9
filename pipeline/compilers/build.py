"""Builds a translation unit, or finds it in the cache with every file that it read still as it was."""

import json
import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache, partial
from pathlib import Path

from pipeline.code.files import KERNELS, read_text
from pipeline.code.identity import fingerprint
from pipeline.code.pytorch import pytorch_folders
from pipeline.code.snapshot import Snapshot, merged
from pipeline.compilers import emulation, macros, nvcc, nvrtc
from pipeline.compilers.compiler import (
    DEPENDENCIES,
    LOG,
    SEARCH_VARIABLES,
    SOURCE,
    Binary,
    Compiler,
    SearchPath,
    environments_folders,
)
from pipeline.compilers.stub import refuse_kernel_as_launcher, with_advice, wrapped
from pipeline.errors import CompileError, Skip
from pipeline.schema.plan import TranslationUnit
from pipeline.system.cache import cached

COMPILERS: dict[str, Compiler] = {"nvcc": nvcc, "nvrtc": nvrtc, "host": emulation}
NVRTC_OR_NVCC = "nvrtc-or-nvcc"  # a unit's compiler: NVRTC where it is installed, and nvcc for what that refuses
_VARIABLES = (*SEARCH_VARIABLES, "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN")
_FOUND = "found.json"


def build(unit: TranslationUnit) -> Binary:
    if unit.compiler not in ("nvrtc", NVRTC_OR_NVCC):
        return _build(unit)
    if unit.is_launcher or (unit.compiler == NVRTC_OR_NVCC and not nvrtc.is_available()):
        return _build(replace(unit, compiler="nvcc"))
    try:
        return _build(replace(unit, compiler="nvrtc"))
    except CompileError as refusal:
        if refusal.status != "compile_error":
            raise
        cause = refusal.summary
    # Only nvcc can tell a mistake from what NVRTC lacks, and so a mistake also reads the same with both.
    binary = _build(replace(unit, compiler="nvcc"))
    if unit.compiler == "nvrtc":
        raise Skip(f"needs nvcc, so leave out compiler=nvrtc. NVRTC, which has no host headers, says: {cause}")
    return binary


def _build(unit: TranslationUnit) -> Binary:
    compiler = COMPILERS[unit.compiler]
    key = fingerprint(unit, compiler.version(), wrapped(unit, ""), [os.environ.get(name) for name in _VARIABLES])
    found = cache(partial(_found, unit))  # a library's thousand headers are looked at only once
    folder = cached(key, partial(_compile, unit, compiler), lambda entry: found(entry) is not None)
    return Binary(folder, found(folder) or Snapshot())


def _found(unit: TranslationUnit, entry: Path) -> Snapshot | None:
    """What the compiler read beyond the planned files. None if any of that has changed since."""
    digests, search = _parsed((entry / _FOUND).read_text())
    now = _snapshot(tuple(digests), unit.code.overlay.read_all(digests), search)
    return now if now.digests == digests else None


@lru_cache(16)
def _parsed(text: str) -> tuple[dict[str, str], tuple[str, ...]]:
    digests, search = json.loads(text)
    return digests, tuple(search)


@lru_cache(16)
def _snapshot(paths: tuple[str, ...], contents: tuple[bytes | None, ...], search: tuple[str, ...]) -> Snapshot:
    """Makes one snapshot for equal files, since thousands of units may read the same library."""
    return Snapshot(dict(zip(paths, contents, strict=True)), search)


def include_folders(unit: TranslationUnit) -> list[str]:
    return [os.path.normpath(unit.folder / os.path.expanduser(name)) for name in unit.include_dirs]  # noqa: PTH111


def _compile(unit: TranslationUnit, compiler: Compiler, folder: Path) -> None:
    started = time.time_ns()
    refuse_kernel_as_launcher(unit)
    try:
        _attempt(unit, compiler, folder, include_folders(unit))
    except CompileError as error:
        if not (unit.defines and unit.include_dirs):
            raise
        # A folder of -I may be the user's own, which needs the `defines`, or a library's, which they can break.
        try:
            _attempt(unit, compiler, folder, [])
        except CompileError:
            raise error from None
    if _changed_since(started, _parsed((folder / _FOUND).read_text())[0]):
        _compile(unit, compiler, folder)  # the binary may be of the text before the edit


def _changed_since(started: int, paths: Iterable[str]) -> bool:
    for path in paths:
        with suppress(OSError):
            if started <= os.stat(path).st_ctime_ns <= time.time_ns():  # noqa: PTH116
                return True
    return False


def _attempt(unit: TranslationUnit, compiler: Compiler, folder: Path, own_folders: list[str]) -> None:
    code = unit.code
    root = merged([code.files, macros.rewritten(unit, [*own_folders, str(KERNELS)])]).root()
    angled = [*include_folders(unit), *code.overlay.search, str(KERNELS)]
    links: dict[str, str] = {}

    def plain(name: str) -> str:
        """nvcc splits its options at commas and passes them through a shell, so an odd name is reached by a link."""
        if re.search(r"[^\w/.+-]", name, re.ASCII) and name not in links:
            links[name] = f"link{len(links)}"
            (folder / links[name]).unlink(missing_ok=True)
            (folder / links[name]).symlink_to(name)
        return links.get(name, name)

    search = SearchPath([], [plain(name) for name in angled])
    if root:  # what the mirror lacks is still on the disk
        quoted = dict.fromkeys(path.rpartition("/")[0] for path in code.snapshot.files)
        search = SearchPath([*map(plain, quoted)], [plain(place) for name in angled for place in (root + name, name)])
    installed = pytorch_folders(code.snapshot) if unit.arch != "cpu" else ()
    search = SearchPath(search.quoted, [*search.angled, *map(plain, installed)])
    place = plain(f"{root}{code.path.parent}")
    (folder / SOURCE).write_bytes(os.fsencode(wrapped(unit, f'#include "{place}/{code.path.name}"')))
    for name in (LOG, DEPENDENCIES):
        (folder / name).unlink(missing_ok=True)

    def readable(log: str) -> str:
        for prefix in filter(None, (f"{place}/", root, f"{code.path.parent}/", f"{KERNELS}/")):
            log = log.replace(prefix, "")
        return log

    def found() -> Snapshot:
        rule = os.fsdecode((folder / DEPENDENCIES).read_bytes())
        paths = _users_files(rule, tuple(links.items()), root, compiler.own_folders() + installed)
        paths = [path for path in paths if path not in code.snapshot.files]
        files = {path: content for path in paths if (content := code.overlay.read(path)) is not None}
        absent = (path for path in _shadows(files, [str(code.path.parent), *angled]) if code.files.read(path) is None)
        return Snapshot(files | dict.fromkeys(absent), tuple(environments_folders()) if files else ())

    try:
        compiler.compile_unit(unit, search, folder)
    except CompileError as log:
        read = found() if (folder / DEPENDENCIES).exists() else None
        raise CompileError(with_advice(unit, readable(str(log))), read) from None
    (folder / LOG).write_text(readable(read_text(folder / LOG)), encoding="utf-8")
    read = found()
    (folder / _FOUND).write_text(json.dumps([read.digests, read.search]))
    for name in (DEPENDENCIES, *links.values()):  # the seal would read them on every hit
        (folder / name).unlink()


@lru_cache(16)
def _users_files(rule: str, links: tuple[tuple[str, str], ...], root: str, compilers_own: tuple[str, ...]) -> list[str]:
    """The files in a rule for make, by their paths on the disk."""
    targets, prefixes = {link: name for name, link in links}, tuple(f"{folder}/" for folder in compilers_own)
    paths = []
    for word in re.findall(r"(?:\\.|\S)+", rule.replace("\\\n", " ").partition(": ")[2]):
        top, _, rest = re.sub(r"\\([ #])", r"\1", word).replace("$$", "$").removeprefix("./").partition("/")
        name = f"{targets.get(top, top)}/{rest}".removeprefix(root)
        path = os.path.normpath(name)
        if path.startswith("/") and not path.startswith(prefixes):  # the others are the compilation's own
            # After a symbolic link, `..` does not undo the name before it.
            paths.append(path if path == name or Path(path).exists() else os.path.realpath(name))
    return list(dict.fromkeys(paths))


def _shadows(paths: Iterable[str], folders: Sequence[str]) -> Iterator[str]:
    """The places where a new file would be found in place of one of these."""
    for path in paths:
        for position, folder in enumerate(folders):
            if path.startswith(f"{folder}/"):
                yield from (earlier + path.removeprefix(folder) for earlier in folders[:position])
