"""The named YAML files of conf/ and of `--config-dir`. One catalogue serves one sweep, and reads each file once."""

import os
import re
import shlex
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pipeline.code.files import CONF, read_text, read_yaml
from pipeline.code.sources import Reference, Sources
from pipeline.errors import UsageError, unknown
from pipeline.planning.definition import Definition, KernelYaml, define

_SOURCE = re.compile(r".+\.(cu|cuh|cpp|h|py)(:[\w:]+)?")


def is_path(name: str) -> bool:
    return name.endswith((".yaml", ".yml")) or "/" in name


def _yaml_beside(source: str) -> str:
    """`kernel=x.cu` stands for the x.yaml that `init` wrote for it."""
    file, _, symbol = re.sub(r":(?=[\w:]+$)", "\0", source, count=1).partition("\0")
    path = Path(os.path.expanduser(file))  # noqa: PTH111 (Path's raises for an unknown user)
    beside = path.with_suffix(".yaml")
    named = re.findall(rf"{re.escape(path.name)}:([\w:]+)", read_text(beside)) if beside.is_file() else []
    if any(not symbol or f"::{each}".endswith(f"::{symbol}") for each in named):
        return str(beside)
    if path.suffix == ".py":
        raise UsageError(
            f"a kernel is a YAML that says how to run {file}. Write one with a `call` step, and name that."
        )
    raise UsageError(
        f"a kernel is a YAML that says how to run {file}. Write one with: python -m pipeline init {shlex.quote(source)}"
    )


class Catalogue:
    def __init__(self, config_dir: Path | None = None) -> None:
        if config_dir and not config_dir.is_dir():
            raise UsageError(f"--config-dir {config_dir} is not a folder. Check the path.")
        self.folders = [CONF, config_dir.resolve()] if config_dir else [CONF]
        self._sources = Sources()
        self._paths: dict[tuple[str, str], Path] = {}
        self._contents: dict[Path, dict[str, Any]] = {}
        self._texts: dict[object, KernelYaml] = {}
        self._longer_names: dict[Path, str] = {}
        self._definitions: dict[KernelYaml, Definition] = {}

    def names(self, group: str) -> list[str]:
        return sorted({path.stem for folder in self.folders for path in (folder / group).glob("*.yaml")})

    def find(self, group: str, name: object) -> Path:
        key = (group, str(name))
        if key not in self._paths:
            self._paths[key] = self._search(*key)
        return self._paths[key]

    def _search(self, group: str, name: str) -> Path:
        if group == "kernel" and _SOURCE.fullmatch(name):
            name = _yaml_beside(name)
        if group in ("kernel", "experiment") and is_path(name):
            path = Path(os.path.expanduser(name)).absolute()  # noqa: PTH111 (Path's raises for an unknown user)
            return path.parent.resolve() / path.name if ".." in path.parts else path
        paths = dict.fromkeys(path for folder in self.folders if (path := folder / group / f"{name}.yaml").is_file())
        if not paths:
            raise unknown(group, name, self.names(group))
        first, *others = paths
        if others:
            raise UsageError(f"{others[0]} has the name of a built-in {group}. Rename it.")
        return first

    def read(self, path: Path) -> dict[str, Any]:
        if path not in self._contents:
            self._contents[path] = read_yaml(path)
        return self._contents[path]

    def text(self, kernel: object) -> KernelYaml:
        """The keys of a kernel that is given by name or by path."""
        if isinstance(kernel, KernelYaml):
            return kernel
        path = self.find("kernel", kernel)
        if path not in self._texts:
            self._texts[path] = KernelYaml(path, self.read(path))
        return self._texts[path]

    def changed(self, text: KernelYaml, content: dict[str, Any]) -> KernelYaml:
        """The kernel with other keys. Equal changes give the same object, so that it is defined once."""
        if content is text.content or content == text.content:
            return text
        return self._texts.setdefault((text, repr(content)), replace(text, content=content))

    def tell_apart(self, kernels: Iterable[object]) -> None:
        """Files of one name get as many of their folders into their names as it takes: `new/k` and `old/k`."""
        paths = {self.text(kernel).path for kernel in kernels}
        for path in paths:
            own, count = path.with_suffix("").parts, 1
            others = [other.with_suffix("").parts for other in paths if other != path]
            while count < len(own) and any(other[-count:] == own[-count:] for other in others):
                count += 1
            if own in others:  # k.yaml and k.yml
                self._longer_names[path] = path.name
            elif count > 1 and not path.is_relative_to(CONF):
                self._longer_names[path] = str(Path(*own[-count:]))

    def kernel(self, kernel: object) -> Definition:
        text = self.text(kernel)
        if text not in self._definitions:
            named = replace(text, name=text.name or self._longer_names.get(text.path, ""))
            sources = text.sources or self._sources
            self._definitions[text] = define(named, sources, partial(self.find, "op"), partial(self._chosen, text))
        return self._definitions[text]

    def _chosen(self, chooser: KernelYaml, name: str) -> Definition:
        return self.kernel(chooser.chosen.get(name) or (chooser.path.parent / name if is_path(name) else name))

    def pytorch_baseline(self, reference: Reference, kernel: Definition, folders: Iterable[Path]) -> Definition:
        """A function that asks for the kernel's inputs by name, and returns its outputs."""
        key = (reference, kernel)
        if key not in self._texts:
            function = kernel.sources.function(reference, *folders, kernel.path.parent)
            call = f"{function.path}:{function.symbol}" if function.pickled is None else reference
            step = {"call": call, "arrays": "torch", "returns": list(kernel.op.outputs)}
            content = {"op": kernel.op, "dtypes": kernel.kernel.dtypes, "steps": [step]}
            name = f"{function.symbol} (PyTorch)" if function.symbol == kernel.name else function.symbol
            self._texts[key] = KernelYaml(function.path.absolute(), content, name, kernel.op_path, kernel.sources)
        return self.kernel(self._texts[key])
