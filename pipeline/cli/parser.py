"""Command lines, in which an option may also be written as a key: `budget=60s` is `--budget 60s`."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from pipeline.errors import UsageError
from pipeline.system.text import plain_value
from pipeline.tracking.store import Store

A_SWEEP = "a folder, an MLflow run id, `previous` or `latest`"


def _store(text: str) -> Store:
    return Store.at(plain_value(text))


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str | None, epilog: str = "") -> None:
        prog = f"python -m pipeline {command}".strip()
        super().__init__(prog, None, description, epilog, formatter_class=argparse.RawDescriptionHelpFormatter)
        self._keys: set[str] = set()

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")

    def key(self, name: str, default: object, help: str, **options: Any) -> None:
        self._keys.add(name)
        self.add_argument(f"--{name}", dest=name.rpartition(".")[2], default=default, help=help, **options)

    def takes_store(self, with_experiment: bool = False) -> None:
        self.key("tracking.uri", "null", "by default MLFLOW_TRACKING_URI, else outputs/mlflow.db", type=_store)
        if with_experiment:
            self.key("experiment", None, "of `latest` and `previous`; by default that of the latest sweep")

    def takes_sweeps(self) -> None:
        self.add_argument("sweeps", nargs="*", metavar="SWEEP", help=f"{A_SWEEP} (the default)")
        self.takes_store(with_experiment=True)

    def takes_overrides(self) -> None:
        self.add_argument("overrides", nargs="*", metavar="key=value")
        self.add_argument("-m", "--multirun", action="store_true", help="sweep over values separated by commas")
        self.add_argument("-cd", "--config-dir", type=Path, help="a folder with your own kernel/, op/ or experiment/")

    def read(self, words: Sequence[str]) -> argparse.Namespace:
        is_key = [word.lstrip("+").partition("=")[0] in self._keys and "=" in word for word in words]
        return self.parse_intermixed_args(
            [f"--{word.lstrip('+')}" if key else word for word, key in zip(words, is_key, strict=True)]
        )
