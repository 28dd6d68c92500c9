"""Finds and reads what a YAML refers to: other YAML, CUDA sources and Python functions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, cast

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pipeline.code.snapshot import Snapshot, with_neighbours
from pipeline.errors import UsageError
from pipeline.system.cache import digest_of

_PACKAGE = Path(__file__).resolve().parents[1]
_ROOT = _PACKAGE if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent  # a wheel holds both inside the package
CONF, KERNELS = _ROOT / "conf", _ROOT / "kernels"

_LOCAL_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*"([^"\n]+)".*$', re.MULTILINE)
_PRAGMA_ONCE = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+once\b", re.MULTILINE)


@dataclass(frozen=True)
class Function:
    """A Python function or class, known by the contents of its file and of the neighbours that it imports."""

    path: Path = field(compare=False)
    symbol: str
    digest: str
    snapshot: Snapshot = field(compare=False)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}. Check the path.") from None


def read_yaml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        content = OmegaConf.create(text)
    except (yaml.YAMLError, OmegaConfBaseException, AssertionError) as error:
        detail = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
        raise UsageError(f"{path} is not valid YAML: {detail}") from None
    if not isinstance(content, DictConfig):
        raise UsageError(f"{path} must hold `key: value` lines, not a list")
    return cast(dict[str, Any], OmegaConf.to_container(content))


def locate(reference: str, folders: Sequence[Path]) -> tuple[Path, str]:
    """Resolves `file:symbol` in the given folders, then under `kernels/`."""
    parts = re.fullmatch(r"(.+?):(\w+(?:::\w+)*)", reference)
    if not parts:
        raise UsageError(f"{reference!r} must be written FILE:SYMBOL, such as saxpy.cu:saxpy")
    for folder in (*folders, KERNELS):
        if (path := folder / Path(parts[1]).expanduser()).is_file():
            return path.resolve(), parts[2]
    raise UsageError(f"{parts[1]} is not in {' or '.join(map(str, (*folders, KERNELS)))}. Check its name.")


@cache
def find_function(reference: str, *folders: Path) -> Function:
    path, symbol = locate(reference, folders)
    text = read_text(path)
    if not re.search(rf"\b{symbol}\b", text):
        raise UsageError(f"{path} has no {symbol!r}. Check the function's name.")
    snapshot = with_neighbours(path)
    return Function(path, symbol, snapshot.digest if len(snapshot.files) > 1 else digest_of(text), snapshot)


@cache
def find_source(reference: str, *folders: Path) -> tuple[str, str]:
    """A CUDA file with its local headers written in, and the kernel's name."""
    path, symbol = locate(reference, folders)
    return _inline(path, path.name, ()), symbol


def _inline(path: Path, label: str, including: tuple[Path, ...]) -> str:
    """`#line` keeps the compiler's messages pointing at the user's own files."""

    def expand(include: re.Match[str]) -> str:
        for folder in (path.parent, KERNELS):
            if (header := (folder / include[1]).resolve()).is_file():
                body = "" if header in including else _inline(header, include[1], (*including, path))
                next_line = include.string.count("\n", 0, include.end()) + 2
                return f'{body}\n#line {next_line} "{label}"'
        return include[0]

    text, once = _PRAGMA_ONCE.subn("", read_text(path))
    body = _LOCAL_INCLUDE.sub(expand, text)
    if not text.startswith('#line 1 "'):  # a stored source has been through here already
        body = f'#line 1 "{label}"\n{body}'
    guard = f"INCLUDED_{digest_of(text)}"
    return f"#ifndef {guard}\n#define {guard}\n{body}\n#endif" if once else body
