"""The winners as JSON, and as a C++ header in which a program looks them up."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import groupby
from typing import Any

from pipeline.report.cells import ran
from pipeline.results.ranking import FINAL, SCREENING, Best, best_of, deciding_groups, is_baseline, tuning_key
from pipeline.results.record import Result, pairs

_KEYWORDS = (
    "alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class "
    "co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue decltype "
    "default delete do double dynamic_cast else enum explicit export extern false float for friend goto if inline int "
    "long mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public register "
    "reinterpret_cast requires return short signed sizeof static static_assert static_cast struct switch template this "
    "thread_local throw true try typedef typeid typename typeof union unsigned using virtual void volatile wchar_t "
    "while xor xor_eq"
)
# No program could name a member after one of these macros of the compiler or the C library.
_MACROS = "linux unix errno NULL EOF"
_RESERVED = {*_KEYWORDS.split(), *_MACROS.split()}


def winners(results: Sequence[Result]) -> list[dict[str, Any]]:
    """One for each GPU, operation, dtype, shape and options: a final's if there is one, and otherwise the latest."""
    chosen: dict[tuple[str, ...], Best] = {}
    groups = [group for group in deciding_groups(results) if group[0].stage in ("", SCREENING, FINAL)]
    for group in sorted(groups, key=lambda found: (found[0].stage == FINAL, max(each.finished for each in found))):
        # A program cannot launch the library that its kernel was compared with, unless that was a candidate itself.
        own = [result for result in group if result.stage == FINAL or not is_baseline(result)]
        if best := best_of(own or group):
            winner = best.winner
            key = (winner.op, _gpu(winner), winner.dtype, winner.size, pairs(winner.options))
            if key not in chosen or not _still_wins(chosen[key].winner, winner):
                chosen[key] = best
    return sorted(map(_entry, chosen.values()), key=lambda entry: entry["op"])


def _gpu(result: Result) -> str:
    return result.environment.get("gpu", result.device)


def _still_wins(earlier: Result, later: Result) -> bool:
    """A later tuning of another kernel, under the same conditions, has to beat the earlier winner."""
    are_rivals = earlier.kernel != later.kernel and tuning_key(earlier) == tuning_key(later)
    metric = "energy_j" if later.objective == "energy" else "time_ms"
    return are_rivals and earlier.stage == later.stage == FINAL and earlier.metrics[metric] < later.metrics[metric]


def _entry(best: Best) -> dict[str, Any]:
    winner = best.winner
    return {
        "gpu": _gpu(winner),
        **{name: getattr(winner, name) for name in ("op", "dtype", "sizes", "options", "kernel", "params")},
        "time_ms": winner.metrics["time_ms"],
        "energy_j": winner.metrics.get("energy_j"),
        "objective": winner.objective,
        "shape_name": winner.shape_name,
        "ran": {"kernel": winner.ran, "params": winner.ran_params} if ran(winner) else None,
        "flags": winner.flags,
        "trial": winner.trial,
        "ties": [{"kernel": result.kernel, "params": result.params} for result in best.ties],
    }


def as_json(entries: Sequence[dict[str, Any]]) -> str:
    return json.dumps({"format": 1, "winners": entries}, indent=2) + "\n"


def _identifier(name: str) -> str:
    plain = re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII)
    return f"p{plain}" if re.match("_[_A-Z]", plain) else plain  # such names are the compiler's


def _identifiers(names: Iterable[str], reserved: Set[str] = _RESERVED) -> dict[str, str]:
    """A distinct C++ name for each. One that C++ can take as it is stays, and the others gain underscores."""
    names = list(dict.fromkeys(names))
    chosen = {name: name for name in names if _identifier(name) == name and name not in reserved}
    for name in names:
        if name not in chosen:
            identifier = _identifier(name)
            while identifier in reserved or identifier in chosen.values():
                identifier += "_"
            chosen[name] = identifier
    return chosen


def _without_macros(names: Iterable[str], lines: Iterable[str]) -> Iterator[str]:
    """Suspends macros of these names. A program that compiles its kernel with -DTILE=16 has one."""
    names = sorted(set(names) - {"defined"})  # the one identifier that no macro can have
    for name in names:
        yield f'#pragma push_macro("{name}")\n#undef {name}'
    yield from lines
    for name in names:
        yield f'#pragma pop_macro("{name}")'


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
    if value is None:
        return "{}"
    if kind == "std::string_view":
        return _string(value)
    infinity, nan = (f"std::numeric_limits<double>::{name}()" for name in ("infinity", "quiet_NaN"))
    return json.dumps(value).replace("Infinity", infinity).replace("NaN", nan)


def _parameters(entries: Sequence[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(name for entry in entries for name in entry["params"]))


def _namespace(namespace: str, members: dict[str, str], entries: Sequence[dict[str, Any]]) -> Iterator[str]:
    kinds = {name: _cpp_type(entry["params"].get(name) for entry in entries) for name in _parameters(entries)}
    sizes = entries[0]["sizes"]
    shape = f"std::array<long long, {len(sizes)}>"
    yield f"namespace tuned::{namespace} {{\n\nstruct Params {{"
    yield from (f"  {kind} {members[name]};" for name, kind in kinds.items())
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
        remark = "; ".join(filter(None, (entry["shape_name"], *entry["flags"])))
        yield f"    {{{', '.join(fields)}}}," + (f"  // {_string(remark)}" if remark else "")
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

}}  // namespace tuned::{namespace}
"""


def as_header(entries: Sequence[dict[str, Any]]) -> str:
    lines = ["// Written by `python -m pipeline export`. C++17.", "#pragma once"]
    lines += ["#include <array>", "#include <limits>", "#include <string_view>", ""]
    namespaces = _identifiers((entry["op"] for entry in entries), _RESERVED | {"std"})
    for op, group in groupby(entries, key=lambda entry: entry["op"]):
        own = list(group)
        members = _identifiers(_parameters(own))
        lines += _without_macros([namespaces[op], *members.values()], _namespace(namespaces[op], members, own))
    return "\n".join(lines) + "\n"
