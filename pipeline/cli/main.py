"""The commands and their arguments. Every expected failure becomes a message and an exit code.

A command that runs trials imports what it needs itself, for that would double the start of those that only read.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import yaml

from pipeline.cli import review
from pipeline.cli.compare import parse_threshold, run_compare
from pipeline.cli.parser import A_SWEEP, Parser
from pipeline.cli.sweep import Printer, exit_code
from pipeline.cli.terminal import warn
from pipeline.cli.ui import serve_ui
from pipeline.errors import UsageError, unknown
from pipeline.results.folder import Sweep
from pipeline.system.credentials import scrubbed
from pipeline.system.text import plain_value
from pipeline.tracking.lookup import Lookup

_EXAMPLES = """\
Compile, validate, time and track CUDA kernels.

  python -m pipeline kernel=tiled_gemm -m tile=16,32
  python -m pipeline -m 'kernel=glob(*_gemm)' dtype=bf16 size=4k baseline=cublas_gemm
  python -m pipeline experiment=wide_softmax
  python -m pipeline tune kernel=my/saxpy.yaml size=1m budget=60s
"""
Words = Sequence[str]


def _sweep(words: Words) -> int:
    from pipeline.cli.configs import sweep_config
    from pipeline.code.files import CONF
    from pipeline.planning.catalogue import Catalogue
    from pipeline.planning.composition import GROUPS
    from pipeline.sweep.run import run_sweep

    built_in = Catalogue()
    sections = ["commands:\n" + "\n".join(f"  {name:<8} {command.__doc__}" for name, command in _COMMANDS.items())]
    sections += [f"{group}: {', '.join(built_in.names(group))}" for group in GROUPS]
    sections += ["keys, beside each kernel's parameters:\n" + (CONF / "config.yaml").read_text().partition("\n\n")[2]]
    parser = Parser("", _EXAMPLES, "\n\n".join(sections))
    parser.takes_overrides()
    parser.add_argument("-c", "--cfg", choices=["job"], help="show the first trial's configuration, and run nothing")
    parser.add_argument("--resolve", action="store_true", help=argparse.SUPPRESS)  # --cfg always resolves
    args = parser.read(words)
    if args.cfg:
        print(yaml.safe_dump(sweep_config(args).points()[0].as_config(), sort_keys=False, allow_unicode=True), end="")
        return 0
    return exit_code(run_sweep(sweep_config(args), Printer()))


def _init(parser: Parser, words: Words) -> int:
    """Write a starting YAML and reference from the signature of a kernel or a host function."""
    from pipeline.cli.init import init

    parser.add_argument("source", metavar="FILE.cu[:FUNCTION]", help="by default the file's only kernel")
    parser.key("out", None, "the YAML; by default FILE.yaml", type=Path)
    args = parser.read(words)
    return init(args.source, args.out)


def _check(parser: Parser, words: Words) -> int:
    """List a sweep's trials and compile them, with no GPU."""
    from pipeline.cli.check import check
    from pipeline.cli.configs import sweep_config

    parser.takes_overrides()
    parser.key("arch", "sm_90", "the architecture (sm_90)")
    args = parser.read(words)
    return check(sweep_config(args, multirun=True), args.arch)


def _verify(parser: Parser, words: Words) -> int:
    """Validate a sweep's trials, with no timing and no MLflow."""
    from pipeline.cli.configs import sweep_config
    from pipeline.cli.verify import verify

    parser.takes_overrides()
    return verify(sweep_config(parser.read(words), multirun=True))


def _tune(parser: Parser, words: Words) -> int:
    """Search the parameters' values for the fastest, for each problem."""
    from pipeline.cli.configs import sweep_config
    from pipeline.cli.tune import tune
    from pipeline.tuning.budget import parse_budget

    parser.takes_overrides()
    parser.key("budget", "60s", "the time for all problems together (60s)", type=parse_budget)
    parser.key("trials", None, "the most configurations to try for each problem", type=int)
    args = parser.read(words)
    return tune(sweep_config(args, multirun=True), args.budget, args.trials)


def _profile(parser: Parser, words: Words) -> int:
    """Run one trial under Nsight Compute, and say what limits it. Takes keys, or a stored trial as `replay` does."""
    from pipeline.cli.configs import stored_config, sweep_config
    from pipeline.cli.profile import profile

    parser.takes_overrides()
    args = parser.read(words)
    is_stored = args.overrides and ("=" not in args.overrides[0] or Path(args.overrides[0]).is_dir())
    return profile(
        stored_config(args.overrides[0], args.overrides[1:]) if is_stored else sweep_config(args, multirun=True)
    )


def _sass(parser: Parser, words: Words) -> int:
    """Show a trial's machine code, or the difference between two. Takes stored trials, or keys as `check` does."""
    from pipeline.cli.configs import stored_config, sweep_config
    from pipeline.cli.sass import plans_of, sass, stored_target
    from pipeline.devices.architectures import nominal_target

    parser.takes_overrides()
    parser.takes_store()
    parser.key("arch", None, "by default that of a stored trial's GPU, else sm_90")
    parser.add_argument("--registers", action="store_true", help="show differences in the numbers of registers too")
    args = parser.read(words)
    if not args.overrides:
        parser.error("name a trial by its folder or run id, or by keys such as kernel=tiled_gemm")
    stored = [word for word in args.overrides if "=" not in word or Path(word).is_dir()]
    keys = [word for word in args.overrides if word not in stored]
    plans = [] if stored else plans_of(sweep_config(args, multirun=True), nominal_target(args.arch or "sm_90"))
    for trial in map(Lookup(args.uri, warn).trial, stored):
        plans += plans_of(stored_config(str(trial), keys), stored_target(trial, args.arch))
    return sass(plans, args.registers)


def _replay(parser: Parser, words: Words) -> int:
    """Run a trial again, from the sources stored with it."""
    from pipeline.cli.configs import stored_config
    from pipeline.sweep.run import run_sweep

    parser.add_argument("trial", help="its folder or its MLflow run id")
    parser.add_argument("overrides", nargs="*", default=[], metavar="key=value")
    args = parser.read(words)
    return exit_code(run_sweep(stored_config(args.trial, args.overrides), Printer(), "replay"))


def _sweeps(args: argparse.Namespace) -> list[Sweep]:
    return list(map(Lookup(args.uri, warn, args.experiment).sweep, args.sweeps or ["latest"]))


def _export(parser: Parser, words: Words) -> int:
    """Write the winners as JSON and as a C++ header."""
    parser.takes_sweeps()
    parser.key("out", None, "writes OUT.json and OUT.h; by default `winners` in the sweep's folder", type=Path)
    args = parser.read(words)
    return review.write_winners(_sweeps(args), args.out)


def _report(parser: Parser, words: Words) -> int:
    """Build the report of one sweep or several."""
    parser.takes_sweeps()
    parser.key("format", "html", "Markdown goes to standard output", choices=["html", "markdown"])
    parser.key("out", None, "by default report.html in the sweep's folder; for several, in this one", type=Path)
    args = parser.read(words)
    return review.write_report(_sweeps(args), args.format, args.out)


def _compare(parser: Parser, words: Words) -> int:
    """Say what got faster or slower between two sweeps, and exit 3 on a regression."""
    for side in ("base", "new"):
        parser.add_argument(side, help=A_SWEEP)
    parser.add_argument("overrides", nargs="*", default=[], metavar="key=value", help="for the trials of --confirm")
    parser.takes_store(with_experiment=True)
    parser.key("threshold", "2.5%", "the smallest change that counts (2.5%%)", type=parse_threshold)
    parser.add_argument("--confirm", action="store_true", help="time both sides of each suspect again, interleaved")
    parser.add_argument("--force", action="store_true", help="compare different GPU models or timing protocols")
    args = parser.read(words)
    if args.overrides and not args.confirm:
        parser.error(f"{args.overrides[0]} is of use only with --confirm")
    base, new = map(Lookup(args.uri, warn, args.experiment, only_sweeps=True).sweep, (args.base, args.new))
    if not args.confirm:
        return run_compare(base, new, args.threshold, args.force, None)
    from pipeline.cli.configs import confirming_axes

    return run_compare(base, new, args.threshold, args.force, confirming_axes(parser, args))


def _ui(parser: Parser, words: Words) -> int:
    """Start MLflow's UI on 127.0.0.1, and link to a sweep's trials."""
    parser.add_argument("sweep", nargs="?", metavar="SWEEP", help=f"{A_SWEEP}; by default the store's latest")
    parser.takes_store(with_experiment=True)
    parser.key("port", 5000, "(5000)", type=int)
    args = parser.read(words)
    return serve_ui(args.uri, args.port, args.sweep, args.experiment)


def _sync(parser: Parser, words: Words) -> int:
    """Send MLflow what it lacks of sweeps' folders."""
    parser.add_argument("folders", nargs="*", type=Path, metavar="FOLDER", help="by default all under outputs/")
    parser.takes_store()
    parser.key("tracking.experiment", None, "the MLflow experiment; by default each sweep's own", type=plain_value)
    args = parser.read(words)
    return review.sync(args.folders, args.uri, args.experiment)


def _doctor(parser: Parser, words: Words) -> int:
    """Say what this machine has, and how to get what it lacks."""
    from pipeline.cli.doctor import doctor

    parser.takes_store()
    return doctor(parser.read(words).uri)


_OF_KERNELS = (_init, _check, _verify, _tune, _profile, _sass)
_COMMANDS = {
    command.__name__[1:]: command
    for command in (*_OF_KERNELS, _replay, _export, _report, _compare, _ui, _sync, _doctor)
}


def main(words: Words) -> int:
    try:
        if not words or words[0].startswith(("-", "~")) or "=" in words[0]:
            return _sweep(words)
        command = _COMMANDS.get(words[0])
        if not command:
            raise UsageError(f"{unknown('command', words[0], _COMMANDS)}. A sweep is written like kernel=tiled_gemm.")
        return command(Parser(words[0], command.__doc__), words[1:])
    except UsageError as error:
        print(scrubbed(f"error: {error}", words), file=sys.stderr)  # it may quote a word that was mistyped
        return 2
    except OSError as error:
        print(f"error: {error}. Finished trials are kept; mend this, and continue with `out`.", file=sys.stderr)
        return 1
