"""`init`: write a starting YAML and reference for a function in a CUDA file."""

import os
import re
import shlex
from pathlib import Path

from pipeline.cli.terminal import say
from pipeline.code.files import read_text
from pipeline.code.sources import Sources
from pipeline.errors import UsageError, unknown
from pipeline.system.storage import write_text
from pipeline.system.text import decode
from pipeline.tools.signatures import Signature, signatures
from pipeline.tools.starter import Draft


def _candidates(source: Path) -> list[Signature]:
    """The kernels, and the host functions that take a pointer or a tensor."""
    text, files = read_text(source), Sources().cuda(f"{source.absolute()}:main").snapshot.present
    found = signatures(text, map(decode, files.values()))
    return [
        each for each in found if each.name != "main" and any(it.stars or "Tensor" in it.type for it in each.parameters)
    ]


def _chosen(source: Path, wanted: str) -> Signature:
    found = _candidates(source)
    if wanted and found:
        named = [each for each in found if f"::{each.name}".endswith(f"::{wanted}")]
        if not named:
            raise UsageError(f"{source}: {unknown('function', wanted, (each.name for each in found))}")
        return named[0]
    kernels = [each for each in found if each.is_kernel]
    if len(kernels or found) == 1:
        return (kernels or found)[0]
    if not found:
        raise UsageError(f"{source} defines no kernel or host function that takes a pointer. Name the file that does.")
    kinds = {"Kernels": kernels, "Host functions": [each for each in found if not each.is_kernel]}
    lists = [f"{kind}: {', '.join(dict.fromkeys(each.name for each in own))}." for kind, own in kinds.items() if own]
    raise UsageError(
        f"{source} has several functions. Name one, like {source}:{(kernels or found)[0].name}. {' '.join(lists)}"
    )


def init(target: str, out: Path | None) -> int:
    parts = re.fullmatch(r"(.+?):(\w+(?:::\w+)*)", target)
    source = Path(os.path.expanduser(parts[1] if parts else target))  # noqa: PTH111 (Path's raises for an unknown user)
    if source.suffix in (".py", ".yaml", ".yml"):
        raise UsageError(f"init reads CUDA C++, and {source} is not. For a Python kernel, see docs/python-kernels.md.")
    draft = Draft(_chosen(source, parts[2] if parts else ""))
    out = out or source.with_suffix(".yaml")
    if out.suffix not in (".yaml", ".yml"):
        raise UsageError(f"out={out} must be the YAML's path. Write it like out=my/{source.stem}.yaml.")
    reference = out.with_name(f"{out.stem}_reference.py")
    for path in filter(os.path.lexists, (out, reference)):
        raise UsageError(f"{path} exists, and is left as it is. Delete it, or choose another name with out=FILE.yaml.")
    out.parent.mkdir(parents=True, exist_ok=True)
    relative = os.path.relpath(source.parent.resolve() / source.name, out.parent.resolve())
    write_text(reference, draft.reference())
    write_text(out, draft.yaml(relative, reference.name))
    say(f"Wrote {out} and {reference} for {draft.signature.name}.")
    say("Correct the shapes at each TODO, write the reference, and then:")
    for command in ("check ", ""):
        say(f"  python -m pipeline {command}{shlex.quote(f'kernel={out}')}")
    return 0
