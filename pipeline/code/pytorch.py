"""PyTorch's C++ headers, which the kernels of an extension include. They count by PyTorch's version."""

import re
import sysconfig
from functools import lru_cache
from importlib.machinery import PathFinder
from pathlib import Path

from pipeline.code.snapshot import Snapshot

_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*[<"](?:torch|ATen|c10)/', re.MULTILINE)


@lru_cache(64)
def includes_pytorch(files: Snapshot) -> bool:
    return any(map(_INCLUDE.search, files.present.values()))


def pytorch_folders(files: Snapshot) -> tuple[str, ...]:
    """Where these files find the headers of the installed PyTorch, which is not imported. Empty if they need none."""
    if not (includes_pytorch(files) and (found := PathFinder.find_spec("torch")) and found.origin):
        return ()
    include = Path(found.origin).with_name("include")
    return str(include), str(include / "torch/csrc/api/include"), sysconfig.get_path("include")
