"""The named YAML files of conf/ and of `--config-dir`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pipeline.code.files import CONF, read_yaml
from pipeline.errors import UsageError, unknown
from pipeline.planning.definition import Definition, define


class Catalogue:
    def __init__(self, config_dir: Path | None = None) -> None:
        if config_dir and not config_dir.is_dir():
            raise UsageError(f"--config-dir {config_dir} is not a folder. Check the path.")
        self.folders = [CONF, config_dir.resolve()] if config_dir else [CONF]
        self._paths: dict[tuple[str, str], Path] = {}
        self._contents: dict[Path, dict[str, Any]] = {}
        self._definitions: dict[tuple[Path, str], Definition] = {}

    def names(self, group: str) -> list[str]:
        return sorted({path.stem for folder in self.folders for path in (folder / group).glob("*.yaml")})

    def find(self, group: str, name: object) -> Path:
        if (key := (group, str(name))) not in self._paths:
            self._paths[key] = self._search(*key)
        return self._paths[key]

    def _search(self, group: str, name: str) -> Path:
        if group == "kernel" and (name.endswith((".yaml", ".yml")) or "/" in name):
            return Path(name).expanduser().absolute()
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

    def define(self, path: Path, content: Mapping[str, Any]) -> Definition:
        if (key := (path, repr(content))) not in self._definitions:
            self._definitions[key] = define(
                path,
                content,
                lambda name: self.find("op", name),
                lambda name: self.kernel(path.parent / name if name.endswith((".yaml", ".yml")) else name),
            )
        return self._definitions[key]

    def kernel(self, name: object) -> Definition:
        path = self.find("kernel", name)
        return self.define(path, self.read(path))
