"""Where the built-in files are, and how text and YAML are read."""

from pathlib import Path
from typing import Any, cast

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pipeline.errors import UsageError

PACKAGE = Path(__file__).resolve().parents[1]
_ROOT = PACKAGE if (PACKAGE / "conf").is_dir() else PACKAGE.parent  # a wheel holds both inside the package
CONF, KERNELS = _ROOT / "conf", _ROOT / "kernels"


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
