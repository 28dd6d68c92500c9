"""What planning puts into a trial's `sources.zip`: its YAML and the code that it names, to plan it again from.

`index.json` holds the kernels' keys and where their files were. `restore.py` reads it.
"""

import json
from collections.abc import Sequence
from typing import Any

from pipeline.code.archive import members, stored_name, zipped
from pipeline.code.functions import imported_by
from pipeline.code.snapshot import merged
from pipeline.code.sources import Code, Function
from pipeline.planning.definition import Definition
from pipeline.planning.points import Point
from pipeline.schema.plan import Plan, StoredInput

ARCHIVE_FORMAT = 3


class Packer:
    """Trials that differ only in their parameters share an archive."""

    def __init__(self) -> None:
        self._archives: dict[tuple[object, ...], bytes] = {}

    def pack(
        self, point: Point, definition: Definition, plan: Plan, baseline: Plan | None, figures: Function | None
    ) -> bytes:
        roles = {"kernel": (definition, plan.choices)}
        if point.baseline and baseline:
            roles["baseline"] = (point.baseline, baseline.choices)
        chains = {role: _chain(*named) for role, named in roles.items()}
        definitions = [each for chain in chains.values() for each in chain]
        imported = imported_by(rule for each in definitions for rule in each.rules)
        inputs = [(plan.problem.inputs[name], source) for name, source in plan.problem.sources.items()]
        given = tuple(item for item in inputs if isinstance(item[1], Function | StoredInput))
        key = (tuple(roles.items()), figures, given, imported, point.problem.folders)
        if key not in self._archives:
            functions = {array.name: source for array, source in given if isinstance(source, Function)}
            index = {
                "format": ARCHIVE_FORMAT,
                **{role: _entry(chain, roles[role][1]) for role, chain in chains.items()},
                "folders": list(map(stored_name, point.problem.folders)),
                "figures": figures and _reference(figures),
                "generators": {name: _reference(function) for name, function in functions.items()},
                "files": {
                    array.name: [source.label, source.digest, array.dtype.name, array.shape]
                    for array, source in given
                    if isinstance(source, StoredInput)
                },
            }
            code: list[Code] = [*functions.values(), *filter(None, [figures])]
            for each in definitions:
                code += [*each.code, *each.generators(point.problem.folders)]
            index["callables"] = [
                each.symbol for each in code if isinstance(each, Function) and each.pickled is not None
            ]
            index["search"] = list(map(stored_name, imported.search))
            files = members(merged([imported, *(each.snapshot for each in code)]))
            self._archives[key] = zipped(files | {"index.json": json.dumps(index, indent=1).encode()})
        return self._archives[key]


def _chain(definition: Definition, choices: Sequence[str]) -> list[Definition]:
    """The kernel, and those that `choose` led to."""
    return [definition, *_chain(definition.find_kernel(choices[0]), choices[1:])] if choices else [definition]


def _entry(chain: Sequence[Definition], choices: Sequence[str]) -> dict[str, Any]:
    definition = chain[0]
    return {
        "name": definition.name,
        "path": stored_name(definition.path),
        "op_path": stored_name(definition.op_path),
        "content": definition.content,
        "chosen": {choices[0]: _entry(chain[1:], choices[1:])} if choices else {},
    }


def _reference(function: Function) -> list[str]:
    return [stored_name(function.path.absolute()), function.symbol]
