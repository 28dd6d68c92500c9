"""The text that goes around a user's file, so that it compiles only if its signature matches the YAML's `args`.

A file may define any macro. So all that can be said before the file is said there, and what follows it uses only
keywords and names that begin with `pipeline_`.
"""

import re
from itertools import product
from pathlib import Path

from pipeline.errors import CompileError
from pipeline.schema.dtypes import DType
from pipeline.schema.plan import Parameter, TranslationUnit

ENTRY = "pipeline_entry"
_TRAITS = Path(__file__).with_name("signature.cuh").read_text()
_LAUNCHER = Path(__file__).with_name("launcher.cuh").read_text()
_MOST_GUESSED_INPUTS = 4


def _element(dtype: DType | None) -> str:
    return dtype.cpp if dtype else "void"


def _check(parameter: Parameter, declared: str) -> tuple[str, str]:
    """A condition on the declared type, and what the YAML gives it."""
    element, dtype, name = _element(parameter.dtype), parameter.dtype, parameter.name
    checks = {
        "scalar": (f"takes_scalar<{declared}, {element}>()", f"a scalar of {dtype}"),
        "input": (f"points_to<{declared}, {element}>()", f"{name}, an array of {dtype}"),
        "output": (f"writes_to<{declared}, {element}>()", f"{name}, {dtype} to be written"),
        "null": (f"is_pointer<{declared}>", "a null pointer"),
        "tensor map": (f"same<{declared}, CUtensorMap>", "a tensor map"),
        "stream": (f"same<{declared}, CUstream_st*>", "the stream"),
    }
    if parameter.count > 1:
        return f"takes_vector<{declared}, {element}, {parameter.count}>()", f"a vector of {parameter.count} {dtype}"
    return checks[parameter.kind]


def _guessed_signatures(signature: tuple[Parameter, ...]) -> list[str]:
    """The parameter lists that `args` could mean exactly. One of them picks among overloads."""
    inputs = sum(parameter.kind == "input" for parameter in signature)
    choices = []
    for parameter in signature:
        element = _element(parameter.dtype)
        spellings = {
            "scalar": [element],
            "input": [f"const {element}*", f"{element}*"][: 2 if inputs <= _MOST_GUESSED_INPUTS else 1],
            "output": [f"{element}*"],
            "null": ["const void*"],
            "tensor map": ["CUtensorMap"],
            "stream": ["CUstream_st*"],
        }
        choices.append(spellings[parameter.kind])
    return [", ".join(types) for types in product(*choices)]


def _assertions(unit: TranslationUnit, signature: tuple[Parameter, ...]) -> list[str]:
    symbol, count = unit.code.symbol, len(signature)
    advice = "" if unit.is_launcher else ". A struct is built by a `launcher`"
    lines = [f'static_assert(Signature<Function_>::count == {count}, "{symbol} does not take {count} args");']
    for index, parameter in enumerate(signature):
        declared = f"typename Signature<Function_>::template At<{index}>"
        condition, given = _check(parameter, declared)
        message = f"parameter {index + 1} of {symbol} does not match args, which gives it {given}"
        lines.append(f'static_assert({condition} || is_struct<{declared}>, "{message}");')
        lines.append(f'static_assert({condition} || !is_struct<{declared}>, "{message}{advice}");')
    return lines


def _types(unit: TranslationUnit) -> list[DType]:
    parameters = [*(unit.signature or ()), *(parameter for _, parameter in unit.constants)]
    used = [*unit.template, *(value for _, value in unit.defines), *(parameter.dtype for parameter in parameters)]
    return list(dict.fromkeys(each for each in used if isinstance(each, DType)))


def _before(unit: TranslationUnit, signature: tuple[Parameter, ...]) -> list[str]:
    headers = ["stdint.h", "type_traits", *sorted({dtype.header for dtype in _types(unit) if dtype.header})]
    if any(parameter.kind == "tensor map" for parameter in signature):
        headers.append("cuda.h")
    lines = ['#line 1 "the launch in the YAML"', *(f"#include <{header}>" for header in headers), _TRAITS]
    lines += [f"using pipeline_{dtype} = {dtype.cpp};" for dtype in _types(unit)]
    for types in _guessed_signatures(signature):
        lines.append(
            f"template <class Result_> auto pipeline_pick(Result_ (*exact_)({types}), long) -> decltype(exact_);"
        )
    lines += ["namespace pipeline_stub {", "template <class Function_> struct Checked {"]
    lines += [*_assertions(unit, signature), "using pipeline_type = Function_;", "};", "}"]
    lines.append(
        "template <class Function_> using pipeline_checked = typename pipeline_stub::Checked<Function_>::pipeline_type;"
    )
    if unit.is_launcher:
        lines.append(_LAUNCHER)
    return lines + [
        f"#define {name} {value.cpp if isinstance(value, DType) else value}" for name, value in unit.defines
    ]


def _after(unit: TranslationUnit) -> list[str]:
    arguments = ", ".join(f"pipeline_{value}" if isinstance(value, DType) else value for value in unit.template)
    address = f"&{unit.code.symbol}<{arguments}>" if arguments else f"&{unit.code.symbol}"
    lines = ['#line 1 "the launch in the YAML"']
    lines.append(f"using pipeline_function = pipeline_checked<decltype(pipeline_pick({address}, 0))>;")
    for name, constant in unit.constants:
        fits = f"pipeline_holds<decltype(::{name}), pipeline_{constant.dtype}, {constant.count}>"
        message = f"the constant {name} cannot hold {constant.name}, which is {constant.count} of {constant.dtype}"
        lines.append(f'static_assert({fits}, "{message}");')
    if not unit.is_launcher:
        return [*lines, f'extern "C" {{ __device__ pipeline_function {ENTRY} = {address}; }}']
    exports = {"pipeline_launcher": f"pipeline_function({address})"}
    if unit.setup:
        exports["pipeline_setup"] = f"pipeline_setup_of<pipeline_function>(&{unit.setup})"
    for name, function in exports.items():
        lines.append(f"pipeline_text {name}(pipeline_arguments pipeline_given) {{")
        lines += [f"  return pipeline_call({function}, pipeline_given);", "}"]
    return lines


def wrapped(unit: TranslationUnit, body: str) -> str:
    """`body` is the user's file, or a line that includes it."""
    if unit.signature is None:
        return f"{body}\n"
    return "\n".join([*_before(unit, unit.signature), body, *_after(unit), ""])


def with_advice(unit: TranslationUnit, log: str) -> str:
    """Adds the remedy to what a compiler says of the commonest mistakes in a step."""
    symbol = unit.code.symbol
    remedies = {
        rf'identifier "{symbol}[^"]*" is undefined in device code': "For a host function, use `launcher`",
        r"error: no (instance of overloaded|matching) function.*pipeline_pick.*": (
            f"{symbol} is a template that needs other `template` arguments, or `args` fit none of its overloads"
        ),
        r"fatal error: \S+: No such file or directory": "Add its folder to `flags`, like -Iinclude",
    }
    for complaint, remedy in remedies.items():
        log = re.sub(complaint, rf"\g<0>. {remedy}", log)
    return log


def refuse_kernel_as_launcher(unit: TranslationUnit) -> None:
    """To C++, a kernel is a function like any other, so this would compile and fail only when it is called."""
    if not unit.is_launcher:
        return
    name = unit.code.symbol.rpartition(":")[2].encode()
    definition = re.compile(rb"([^;{}]*)\b%b\s*\([^;{}]*\)\s*\{" % name)
    texts = (re.sub(rb"//.*|(?s:/\*.*?\*/)", b"", text) for text in unit.code.snapshot.present.values() if name in text)
    heads = [head for text in texts for head in definition.findall(text)]
    if heads and all(b"__global__" in head for head in heads):
        raise CompileError(
            f"error: {unit.code.symbol} is a __global__ kernel, so use `launch`, with a grid and a block"
        )
