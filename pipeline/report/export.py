"""The winners as JSON, and as a C++ header in which a program looks them up."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from pipeline.results.ranking import best_of, deciding_groups
from pipeline.results.record import Result, pairs

_KEYWORDS = (
    "alignas alignof and asm auto bool break case catch char class compl concept const constexpr continue decltype "
    "default delete do double else enum explicit export extern false float for friend goto if inline int long mutable "
    "namespace new noexcept not nullptr operator or private protected public register requires return short signed "
    "sizeof static struct switch template this throw true try typedef typename union unsigned using virtual void "
    "volatile while xor"
)


def winners(results: Sequence[Result]) -> list[dict[str, Any]]:
    """One for each GPU, operation, dtype, shape and options: a final's if there is one, and otherwise the latest."""
    chosen = {}
    groups = [group for group in deciding_groups(results) if group[0].stage in ("", "screening", "final")]
    for group in sorted(groups, key=lambda found: (found[0].stage == "final", max(r.finished for r in found))):
        # A program cannot launch the library that its kernel was compared with, unless that was a candidate itself.
        own = [result for result in group if result.kernel != result.baseline or result.stage == "final"]
        if best := best_of(own or group):
            winner = best.winner
            gpu = winner.environment.get("gpu", winner.device)
            chosen[winner.op, gpu, winner.dtype, winner.size, pairs(winner.options)] = {
                "gpu": gpu,
                **{name: getattr(winner, name) for name in ("op", "dtype", "sizes", "options", "kernel", "params")},
                "time_ms": winner.metrics["time_ms"],
                "flags": winner.flags,
                "trial": winner.trial,
                "ties": [{"kernel": result.kernel, "params": result.params} for result in best.ties],
            }
    return sorted(chosen.values(), key=lambda entry: entry["op"])


def as_json(entries: Sequence[dict[str, Any]]) -> str:
    return json.dumps({"format": 1, "winners": entries}, indent=2) + "\n"


def _identifier(name: str) -> str:
    plain = re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII)
    return f"{plain}_" if plain in _KEYWORDS.split() else plain


def _string(text: object) -> str:
    """Octal escapes end by themselves, unlike hexadecimal ones."""
    plain = (
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?' else f"\\{byte:03o}" for byte in str(text).encode()
    )
    return f'"{"".join(plain)}"'


def _cpp_type(values: Iterable[object]) -> str:
    kinds = set(map(type, values))
    return (
        "std::string_view" if str in kinds else "double" if float in kinds else "long long" if int in kinds else "bool"
    )


def _literal(value: Any, kind: str) -> str:
    return "{}" if value is None else _string(value) if kind == "std::string_view" else json.dumps(value)


def _namespace(op: str, entries: Sequence[dict[str, Any]]) -> Iterator[str]:
    names = dict.fromkeys(name for entry in entries for name in entry["params"])
    kinds = {name: _cpp_type(entry["params"].get(name) for entry in entries) for name in names}
    sizes = entries[0]["sizes"]
    shape = f"std::array<long long, {len(sizes)}>"
    yield f"namespace tuned::{_identifier(op)} {{\n\nstruct Params {{"
    yield from (f"  {kind} {_identifier(name)};" for name, kind in kinds.items())
    yield "};\n\nstruct Entry {\n  std::string_view gpu, dtype;"
    yield f"  {shape} shape;  // {', '.join(map(_identifier, sizes))}"
    yield "  std::string_view options, kernel;\n  Params params;\n  double time_ms;\n};\n"
    yield "inline constexpr Entry entries[] = {"
    for entry in entries:
        params = ", ".join(_literal(entry["params"].get(name), kind) for name, kind in kinds.items())
        fields = [_string(entry["gpu"]), _string(entry["dtype"]), f"{{{', '.join(map(str, entry['sizes'].values()))}}}"]
        fields += [
            _string(pairs(entry["options"])),
            _string(entry["kernel"]),
            f"{{{params}}}",
            f"{entry['time_ms']:.6g}",
        ]
        yield f"    {{{', '.join(fields)}}},"
    yield f"""}};

// `gpu` is cudaDeviceProp's name. With no `options`, any will do. Null if nothing was tuned for these.
constexpr const Entry* find(std::string_view gpu, std::string_view dtype, {shape} shape,
                            std::string_view options = {{}}) {{
  for (const Entry& entry : entries) {{
    bool found = entry.gpu == gpu && entry.dtype == dtype && (options.empty() || entry.options == options);
    for (std::size_t i = 0; i < shape.size(); ++i) found = found && entry.shape[i] == shape[i];
    if (found) return &entry;
  }}
  return nullptr;
}}

}}  // namespace tuned::{_identifier(op)}
"""


def as_header(entries: Sequence[dict[str, Any]]) -> str:
    lines = [
        "// Written by `python -m pipeline export`. C++17.\n#pragma once\n#include <array>\n#include <string_view>\n"
    ]
    for op, own in groupby(entries, key=lambda entry: entry["op"]):
        lines += _namespace(op, [*own])
    return "\n".join(lines)
