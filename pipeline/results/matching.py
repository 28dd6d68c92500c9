"""Pairs each trial of a sweep with the one in an earlier sweep that it continues."""

import json
import zipfile
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from pipeline.results.record import Result, pairs

Key = Callable[[Result], Hashable]


def trial_key(result: Result) -> tuple[str, ...]:
    """The problem and the parameters, which outlast a change to the source."""
    choices = (pairs(dict(sorted(values.items()))) for values in (result.options, result.params))
    return result.kernel, result.op, result.dtype, result.size, *choices, result.inputs, result.stage


@dataclass(eq=False)
class Side:
    """A result, with the folder that says more about it. That is read only where the result alone does not decide."""

    result: Result
    folder: Path | None = None

    @cached_property
    def _config(self) -> dict[str, Any] | None:
        try:
            text = (self.folder / "config.yaml").read_text(encoding="utf-8") if self.folder else ""
            config = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        except (OSError, ValueError, yaml.YAMLError):
            return None
        return config if isinstance(config, dict) and isinstance(config.get("kernel"), dict) else None

    @cached_property
    def digests(self) -> dict[str, str]:
        """The digest of each input that came from a file. Format 1 did not record them."""
        if self.folder is None or not any(self.folder.parents[1].glob("inputs/*.npy")):
            return {}
        try:
            with zipfile.ZipFile(self.folder / "sources.zip") as archive:
                return {name: entry[1] for name, entry in json.loads(archive.read("index.json"))["files"].items()}
        except (OSError, ValueError, KeyError, zipfile.BadZipFile):
            return {}

    @cached_property
    def inputs(self) -> dict[str, str]:
        """Each input's generator or path. A path may hold spaces."""
        found: dict[str, str] = {}
        name = ""
        for word in self.result.inputs.split(" ") if self.result.inputs else ():
            if "=" in word and word.partition("=")[0].isidentifier():
                name, _, text = word.partition("=")
                found[name] = text
            else:
                found[name] = f"{found.get(name, '')} {word}"
        return found

    @cached_property
    def choices(self) -> dict[str, object]:
        """Its options, parameters and inputs, by their keys on the command line. A file counts by its values."""
        inputs = {f"inputs.{name}": self.digests.get(name, text) for name, text in self.inputs.items()}
        return self.result.options | self.result.params | inputs

    def shown(self, key: str) -> str:
        value = self.inputs[key.removeprefix("inputs.")] if key.startswith("inputs.") else self.choices[key]
        return pairs({key: value})

    def is_default(self, key: str) -> bool:
        """Whether the key has its YAML's default."""
        if self._config is None:
            return False
        if key.startswith("inputs."):
            return self._config.get("inputs", {}).get(key.removeprefix("inputs.")) is None
        kernel, value = self._config["kernel"], self.choices[key]
        if key in self.result.options:
            op = kernel["op"]
            return value == op.get("scalars", {}).get(key, op.get("options", {}).get(key, [None])[0])
        param = kernel.get("params", {}).get(key)
        default, values = (param.get("default"), param.get("values", [])) if isinstance(param, dict) else (param, [])
        is_worked_out = default is None or (isinstance(default, str) and default not in values)
        # Where a result does not say which parameters were set, one whose default is worked out is taken to have it.
        return key not in (self.result.given or ()) if is_worked_out else value == default


def _differing(base: Side, new: Side) -> Iterator[str]:
    for key in base.choices | new.choices:
        name = key.removeprefix("inputs.")
        is_one_path = key != name and name in base.inputs and base.inputs[name] == new.inputs.get(name)
        if not is_one_path and base.choices.get(key, ...) != new.choices.get(key, ...):
            yield key


def what_changed(base: Side, new: Side) -> list[str]:
    """The differences between two trials that were paired, apart from their code."""
    notes = []
    for key in _differing(base, new) if trial_key(base.result) != trial_key(new.result) else ():
        if key in base.choices and key in new.choices:
            notes.append(f"default {base.shown(key)} is now {new.shown(key).partition('=')[2]}")
        else:
            notes.append(f"new {new.shown(key)}" if key in new.choices else f"no more {base.shown(key)}")
    if base.result.problem != new.result.problem:
        changed = [name for name, digest in base.digests.items() if new.digests.get(name, digest) != digest]
        notes += [f"other values in {new.inputs[name]}" for name in changed if base.inputs[name] == new.inputs[name]]
    if base.result.ran and new.result.ran and base.result.ran != new.result.ran:
        notes.append(f"{new.result.ran} ran in place of {base.result.ran}")
    return notes


def _distance(base: Side, new: Side) -> tuple[int, int] | None:
    """How far apart two trials are, or None if the sweeps asked for different ones.

    They may differ in defaults. A parameter that only one of them has leaves the problem the same at any value.
    """
    keys, chosen = list(_differing(base, new)), 0
    for key in keys:
        holders = [side for side in (base, new) if key in side.choices]
        if not all(side.is_default(key) for side in holders):
            if len(holders) == 2 or key not in holders[0].result.params:
                return None
            chosen += 1
    return chosen, len(keys)


def _condition_levels(base: Sequence[Side], new: Sequence[Side]) -> list[Key]:
    """Where a sweep has a trial under several conditions, those with the most in common pair first."""
    levels: list[Key] = [
        lambda result: (result.cache, result.timing, result.protocol, result.baseline, result.seed),
        lambda result: (result.cache, result.timing, counts(result), result.baseline, result.seed),
        lambda result: (result.cache, result.timing, counts(result)),
        lambda result: (result.cache, result.timing),
    ]
    if not {levels[-1](side.result) for side in base} & {levels[-1](side.result) for side in new}:
        levels.append(lambda result: None)
    return levels


def counts(result: Result) -> tuple[str, ...]:
    """The fixed numbers of runs in a result's protocol."""
    return tuple(word for word in result.protocol.split() if word.partition("=")[0] in ("warmup", "iterations"))


def match(base: Sequence[Side], new: Sequence[Side]) -> list[tuple[Side | None, Side | None]]:
    """Each new trial with its base, and then the base's trials that are left."""
    partners: dict[Side, Side] = {}
    left = dict.fromkeys(base)

    def groups(key: Key, level: Key) -> Iterator[tuple[list[Side], list[Side]]]:
        found: dict[Hashable, tuple[list[Side], list[Side]]] = defaultdict(lambda: ([], []))
        for index, sides in enumerate((left, [side for side in new if side not in partners])):
            for side in sides:
                found[key(side.result), level(side.result)][index].append(side)
        return (group for group in found.values() if all(group))

    def pair(before: Side, after: Side) -> None:
        if before in left and after not in partners:
            partners[after] = before
            del left[before]

    levels = _condition_levels(base, new)
    for level in levels:
        for befores, afters in groups(trial_key, level):
            for before, after in zip(befores, afters, strict=False):
                pair(before, after)
    for level in levels:
        for befores, afters in groups(_family, level):
            for before, after in _nearest_first(befores, afters):
                pair(before, after)
    return [*((partners.get(side), side) for side in new), *((side, None) for side in left)]


def _family(result: Result) -> tuple[str, ...]:
    return result.kernel, result.op, result.dtype, result.size, result.stage


def _nearest_first(befores: Sequence[Side], afters: Sequence[Side]) -> list[tuple[Side, Side]]:
    """The pairs that may match. Those that agree in all shared parameters are found without trying every pair."""
    shared = sorted(befores[0].result.params.keys() & afters[0].result.params.keys())
    alike: dict[Hashable, list[Side]] = defaultdict(list)
    for before in befores:
        alike[tuple(map(before.result.params.get, shared))].append(before)
    found = [
        (distance, before, after)
        for after in afters
        for before in alike.get(tuple(map(after.result.params.get, shared)), befores)
        if (distance := _distance(before, after)) is not None
    ]
    return [(before, after) for _, before, after in sorted(found, key=lambda entry: entry[0])]
