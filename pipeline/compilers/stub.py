"""Wraps a kernel's source so that it compiles alone, and only if its signature matches the YAML's `args`."""

import re
from collections.abc import Collection, Mapping, Sequence

from pipeline.schema.dtypes import Array, DType, Scalar
from pipeline.schema.plan import Argument, TensorMap

ENTRY = "pipeline_entry"

_TRAITS = """
namespace pipeline_stub {
template <int I, class... P> struct Nth { using type = struct Missing; };
template <class F, class... P> struct Nth<0, F, P...> { using type = F; };
template <int I, class F, class... P> struct Nth<I, F, P...> : Nth<I - 1, P...> {};
template <int I, class... P> typename Nth<I, P...>::type nth(void (*)(P...));
template <class... P> std::integral_constant<int, sizeof...(P)> count(void (*)(P...));
// The signed and unsigned integers of one width pass for each other.
template <class P, class E> constexpr bool is = std::is_same_v<P, E>;
template <class P, class E> constexpr bool like() {
  if constexpr (std::is_integral_v<P> && std::is_integral_v<E>) return sizeof(P) == sizeof(E);
  else return is<P, E>;
}
// A kernel may also see an array as void* or as vectors such as float4.
template <class P, class E> constexpr bool points_to() {
  using V = std::remove_cv_t<std::remove_pointer_t<P>>;
  if constexpr (!std::is_pointer_v<P>) return false;
  else if constexpr (std::is_class_v<V>) return is<V, E> || sizeof(V) > 2;
  else return is<V, void> || like<V, E>();
}
template <class P> constexpr bool writable = !std::is_const_v<std::remove_pointer_t<P>>;
"""


def _cpp(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return value.cpp if isinstance(value, DType) else str(value)


def _expectation(parameter: str, argument: Argument, written: Collection[str]) -> tuple[str, str]:
    match argument:
        case Scalar(dtype):
            return f"like<{parameter}, {dtype.cpp}>()", f"a scalar of {dtype}"
        case Array(dtype, _, name) if name in written:
            return f"points_to<{parameter}, {dtype.cpp}>() && writable<{parameter}>", f"{name}, {dtype} to be written"
        case Array(dtype, _, name):
            return f"points_to<{parameter}, {dtype.cpp}>()", f"{name}, an array of {dtype}"
        case TensorMap():
            return f"is<{parameter}, CUtensorMap>", "a tensor map"
    return f"std::is_pointer_v<{parameter}>", "a null pointer"


def translation_unit(
    source: str,
    symbol: str,
    template: Sequence[object],
    args: Sequence[Argument],
    defines: Mapping[str, object],
    written: Collection[str] = (),
    constants: Mapping[str, Array] = {},
    own_headers: Collection[str] = (),
) -> str:
    used = [*template, *defines.values(), *(arg.dtype for arg in args if isinstance(arg, Array | Scalar))]
    used += [array.dtype for array in constants.values()]
    headers = ["stdint.h", "type_traits", *sorted({t.header for t in used if isinstance(t, DType) and t.header})]
    if any(isinstance(argument, TensorMap) for argument in args):
        headers.append("cuda.h")
    lines = [f"#include <{header}>" for header in headers]
    if defines:  # macros such as T or N would break system headers that came after them
        for header in re.findall(r"#\s*include\s*(<[^>\n]+>)", source):
            if header[1:-1] not in own_headers:
                lines.append(f"#if __has_include({header})\n#include {header}\n#endif")
    lines += [f"#define {name} {_cpp(value)}" for name, value in defines.items()]
    instance = f"{symbol}<{', '.join(map(_cpp, template))}>" if template else symbol
    lines += [source, '#line 1 "the launch in the YAML"', f'extern "C" {{ __device__ auto {ENTRY} = &{instance}; }}']
    lines += [*(f"#undef {name}" for name in defines), _TRAITS]
    checks = [(f"decltype(count({ENTRY}))::value == {len(args)}", f"{symbol} does not take {len(args)} args")]
    for index, argument in enumerate(args):
        condition, given = _expectation(f"decltype(nth<{index}>({ENTRY}))", argument, written)
        checks.append((condition, f"parameter {index + 1} of {symbol} does not match args, which gives it {given}"))
    for name, array in constants.items():
        element = f"std::remove_all_extents_t<decltype(::{name})>"
        fits = f"points_to<{element}*, {array.dtype.cpp}>() && sizeof(::{name}) >= {array.nbytes}"
        checks.append((fits, f"the constant {name} cannot hold {array.name}, which is {array.count} of {array.dtype}"))
    lines += [f'static_assert({condition}, "{message}");' for condition, message in checks]
    return "\n".join([*lines, "}\n"])
