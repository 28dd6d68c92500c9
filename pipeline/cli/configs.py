"""Turns a command's `key=value` words into the configuration of its trials."""

import argparse
from collections.abc import Sequence

from pipeline.cli.parser import Parser
from pipeline.cli.terminal import warn
from pipeline.errors import UsageError
from pipeline.planning.catalogue import Catalogue
from pipeline.planning.composition import Axes, SweepConfig, parse_axes
from pipeline.planning.restore import restore
from pipeline.tracking.lookup import Lookup
from pipeline.tracking.store import Store


def sweep_config(args: argparse.Namespace, multirun: bool = False) -> SweepConfig:
    catalogue = Catalogue(args.config_dir)
    axes = parse_axes(args.overrides, catalogue)
    for key, values in axes.items():
        if len(values) > 1 and not (multirun or args.multirun) and key != "gpus":
            raise UsageError(f"{key} has {len(values)} values. Add -m to sweep over them, or give one.")
    return SweepConfig(axes, catalogue)


def stored_config(trial: str, overrides: Sequence[str]) -> SweepConfig:
    """The trial as it was stored, with these keys changed."""
    axes = parse_axes(overrides, Catalogue())
    (uri,) = axes.get("tracking.uri", [None])
    return SweepConfig(axes, stored=restore(Lookup(Store.at(uri), warn).trial(trial)))


def confirming_axes(parser: Parser, args: argparse.Namespace) -> Axes:
    """The keys for the trials of `compare --confirm`, which go to the store that the sweeps were looked for in."""
    axes = {"tracking.uri": [f"sqlite:///{args.uri}" if args.uri.database else args.uri.uri]}
    axes |= parse_axes(args.overrides, Catalogue())
    if swept := [key for key, values in axes.items() if len(values) > 1 and key != "gpus"]:
        parser.error(f"{swept[0]} cannot be swept here")
    return axes
