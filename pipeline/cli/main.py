"""Parses the command line, and turns every expected failure into a message and an exit code."""

import argparse
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import yaml

from pipeline.cli.catalogue import Catalogue
from pipeline.cli.composition import Request
from pipeline.cli.doctor import doctor
from pipeline.cli.overrides import parse_override
from pipeline.cli.sweep import run_sweep
from pipeline.cli.ui import serve_ui
from pipeline.review.store import Store
from pipeline.spec.errors import UsageError, unknown
from pipeline.spec.files import CONF

_EXAMPLES = """\
Compile, validate, time and track CUDA kernels.

  python -m pipeline kernel=tiled_gemm -m tile=16,32
  python -m pipeline -m 'kernel=glob(*_gemm)' dtype=bf16 size=4k baseline=cublas_gemm
  python -m pipeline experiment=wide_softmax
  python -m pipeline kernel=my/saxpy.yaml -m block=128,256
"""


class _Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str | None, epilog: str = "") -> None:
        prog = f"python -m pipeline {command}".strip()
        super().__init__(prog, None, description, epilog, formatter_class=argparse.RawDescriptionHelpFormatter)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def _sweep(words: Sequence[str]) -> int:
    built_in = Catalogue()
    sections = ["commands:\n" + "\n".join(f"  {name:<8} {command.__doc__}" for name, command in _COMMANDS.items())]
    sections += [f"{group}: {', '.join(built_in.names(group))}" for group in ("kernel", "experiment", "timing")]
    sections += ["keys, beside each kernel's parameters:\n" + (CONF / "config.yaml").read_text().partition("\n\n")[2]]
    parser = _Parser("", _EXAMPLES, "\n\n".join(sections))
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep over values separated by commas")
    parser.add_argument("-cd", "--config-dir", type=Path, help="a folder with your own kernel/, op/ or experiment/")
    parser.add_argument("-c", "--cfg", choices=["job"], help="show the first trial's configuration, and run nothing")
    parser.add_argument("--resolve", action="store_true", help=argparse.SUPPRESS)  # --cfg always resolves
    args = parser.parse_intermixed_args(words)
    request = Request(args.overrides, args.multirun, Catalogue(args.config_dir))
    if args.cfg:
        print(yaml.safe_dump(request.points()[0].config, sort_keys=False, allow_unicode=True), end="")
        return 0
    return run_sweep(request)


def _store_parser(command: str) -> _Parser:
    def store(word: str) -> Store:
        key, values = parse_override(word)
        if key != "tracking.uri" or not isinstance(values, list):
            raise unknown("key", key, ["tracking.uri"])
        return Store.at(values[0])

    parser = _Parser(command, _COMMANDS[command].__doc__)
    parser.add_argument("store", nargs="?", metavar="tracking.uri=URI", type=store, default="tracking.uri=null")
    return parser


def _doctor(words: Sequence[str]) -> int:
    """Say what this machine has, and how to get what it lacks."""
    return doctor(_store_parser("doctor").parse_args(words).store)


def _ui(words: Sequence[str]) -> int:
    """Start MLflow's UI on 127.0.0.1."""
    parser = _store_parser("ui")
    parser.add_argument("--port", type=int, default=5000)
    args = parser.parse_args(words)
    serve_ui(args.store, args.port)


_COMMANDS = {"doctor": _doctor, "ui": _ui}


def main(words: Sequence[str]) -> int:
    for interruption in (signal.SIGINT, signal.SIGTERM):
        signal.signal(interruption, lambda number, _: sys.exit(128 + number))
    try:
        if not words or words[0].startswith(("-", "~")) or "=" in words[0]:
            return _sweep(words)
        if words[0] not in _COMMANDS:
            raise UsageError(f"{unknown('command', words[0], _COMMANDS)}. A sweep is written like kernel=tiled_gemm.")
        return _COMMANDS[words[0]](words[1:])
    except UsageError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except OSError as error:
        print(f"error: {error}. Finished trials are kept; mend this, and continue with `out`.", file=sys.stderr)
        return 1
