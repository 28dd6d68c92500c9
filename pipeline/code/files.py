"""Where the built-in files are, and how text and YAML are read."""

import re
from pathlib import Path
from typing import Any, cast

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pipeline.errors import UsageError
from pipeline.system.text import decode, require_file

PACKAGE = Path(__file__).resolve().parents[1]
_ROOT = PACKAGE if (PACKAGE / "conf").is_dir() else PACKAGE.parent  # a wheel holds both inside the package
CONF, KERNELS = _ROOT / "conf", _ROOT / "kernels"
MAX_YAML_BYTES, MAX_DEPTH, MAX_ALIASED = 2**22, 32, 50_000


def read_text(path: Path) -> str:
    try:
        require_file(path)
        return decode(path.read_bytes())
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}. Check the path.") from None


def read_yaml(path: Path) -> dict[str, Any]:
    if path.is_file() and path.stat().st_size > MAX_YAML_BYTES:
        raise UsageError(f"{path} is over {MAX_YAML_BYTES // 2**20} MiB, the limit for YAML. Check the path.")
    text = read_text(path)
    try:
        _check_extent(text)
        content = OmegaConf.create(text)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    except (yaml.YAMLError, OmegaConfBaseException, AssertionError, ValueError, RecursionError) as error:
        # The parser quotes the line at fault, which may hold a password. Its number is enough.
        detail = re.sub(r'in "<unicode string>", (.*\d)(:\n.*\n *\^)?', r"at \1", str(error))
        detail = " ".join(detail.split())
        raise UsageError(f"{path} is not valid YAML: {detail[:400]}") from None
    if not isinstance(content, DictConfig):
        raise UsageError(f"{path} must hold `key: value` lines, not a list")
    return cast(dict[str, Any], OmegaConf.to_container(content))


def _check_extent(text: str) -> None:
    """Measures what the YAML would expand to, from the parser's events. Loading it recurses, and copies each alias."""
    anchors: dict[str | None, tuple[int, int]] = {}  # how many values each stands for, and how deep they nest
    unfinished: list[tuple[str | None, int, int]] = [(None, 0, 0)]  # likewise so far, for each open list or mapping
    aliased = 0
    for event in yaml.parse(text, yaml.SafeLoader):
        line = event.start_mark.line + 1 if event.start_mark else 0
        anchor, count, depth = None, 0, 0
        if isinstance(event, yaml.CollectionStartEvent):
            unfinished.append((event.anchor, 1, 0))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, count, depth = unfinished.pop()
            depth += 1
        elif isinstance(event, yaml.ScalarEvent):
            anchor, count = event.anchor, 1
        elif isinstance(event, yaml.AliasEvent):
            if any(name == event.anchor for name, _, _ in unfinished):
                raise UsageError(f"line {line}: *{event.anchor} is inside its own anchor. Write the value out.")
            count, depth = anchors.get(event.anchor, (1, 0))
            aliased += count
        anchors[anchor] = count, depth
        name, total, deepest = unfinished[-1]
        unfinished[-1] = name, total + count, max(deepest, depth)
        if len(unfinished) - 1 + depth > MAX_DEPTH:
            raise UsageError(f"line {line}: lists and mappings nest over {MAX_DEPTH} deep, the limit. Flatten them.")
        if aliased > MAX_ALIASED:
            raise UsageError(f"line {line}: aliases stand for over {MAX_ALIASED:,} values, the limit. Use fewer.")
