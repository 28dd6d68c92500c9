"""Drafts a kernel's YAML and its reference from a signature. Types are read, and shapes are guessed."""

import json
import keyword
import re
from dataclasses import dataclass, field

from pipeline.errors import UsageError
from pipeline.planning.definition import TARGET_NAMES, WORKER_NAMES
from pipeline.planning.points import RESERVED_KEYS
from pipeline.schema.dtypes import DTYPES
from pipeline.schema.expressions import BUILT_IN
from pipeline.tools.signatures import Declared, Signature

_FLOATS = {dtype.cpp.lstrip("_"): name for name, dtype in DTYPES.items() if not dtype.is_integer and name != "tf32"}
_INTEGERS = {"char": 8, "short": 16, "long": 64, "longlong": 64, "size_t": 64, "ssize_t": 64, "ptrdiff_t": 64}
_YAML_WORDS = ("on", "off", "yes", "no", "null", "true", "false")
_TAKEN = {"T", *BUILT_IN, *TARGET_NAMES, *WORKER_NAMES, *keyword.kwlist}
_TUNABLE = re.compile(r"(?i)block_?(size|dim)?|(num_?|n)?threads(_?per_?block)?")
_OUTPUT = re.compile(r"(?i)(d_?)?(out|dst|dest|res)|.*(out|output|odata)$")


def _dtype(cpp: str) -> tuple[str, int] | None:
    """Our name for a C++ type, and how many of that it holds: 4 for a float4."""
    if cpp.lstrip("_") in _FLOATS:
        return _FLOATS[cpp.lstrip("_")], 1
    if exact := re.fullmatch(r"(u?int(?:8|16|32|64))_t", cpp):
        return exact[1], 1
    vector = re.fullmatch(r"(\w+)([1-4])", cpp)
    if vector and (element := _dtype(vector[1])):
        return element[0], int(vector[2])
    words = re.sub(r"\bu(?=char|short|int|long)", "unsigned ", cpp).split()
    if not words or not set(words) <= {*_INTEGERS, "int", "signed", "unsigned"}:
        return None
    bits = next((_INTEGERS[word] for word in words if word in _INTEGERS), 32)
    return f"{'u' if {'unsigned', 'size_t'} & set(words) else ''}int{bits}", 1


def _quoted(text: str) -> str:
    return (
        text
        if re.fullmatch(r"\w[\w./:-]*", text) and text.lower() not in _YAML_WORDS
        else json.dumps(text, ensure_ascii=False)
    )


@dataclass
class Draft:
    signature: Signature
    sizes: list[str] = field(default_factory=list)
    scalars: dict[str, str] = field(default_factory=dict)
    options: list[str] = field(default_factory=list)
    params: dict[str, str] = field(default_factory=dict)
    inputs: dict[str, tuple[str, int]] = field(default_factory=dict)  # each one's type, and its vectors' length
    outputs: dict[str, tuple[str, int]] = field(default_factory=dict)
    cleared: list[str] = field(default_factory=list)  # outputs that atomics add to
    _names: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        signature = self.signature
        self._types: dict[str, tuple[str, int]] = {}  # the template's
        self.template = [self._template_argument(each) for each in signature.template]
        self._written = self._find_outputs()
        self.args = [self._argument(each) for each in signature.parameters]
        if not self.outputs:
            raise UsageError(f"{signature.name} has no pointer that it can write to. Name another function.")
        self.sizes = self.sizes or [self._name("n")]
        self.block = ""
        if signature.is_kernel:
            self.block = next((name for name in self.params if _TUNABLE.fullmatch(name)), "") or self._name("block")
            self.params[self.block] = "{default: 256, values: [64, 128, 256, 512, 1024]}"

    def _name(self, wanted: str, is_key: bool = True) -> str:
        """A name that YAML, Python and the command line all leave free. A key is one that a sweep can set."""
        name = "t" if wanted == "T" else wanted.replace("$", "_")
        while name in _TAKEN | self._names or name.lower() in _YAML_WORDS or (is_key and name in RESERVED_KEYS):
            name += "_"
        self._names.add(name)
        return name

    def _template_argument(self, declared: Declared) -> str:
        if declared.type in ("class", "typename"):
            dtype = (_dtype(declared.default) or ("fp32",))[0] if self._types else "T"
            self._types[declared.name] = dtype, 1
            return dtype
        name = self._name(declared.name)
        if re.fullmatch(r"\d+|true|false", declared.default):
            self.params[name] = declared.default
        else:
            self.params[name] = "false" if declared.type == "bool" else "256" if _TUNABLE.fullmatch(name) else "32"
        return name

    def _uses(self, name: str) -> list[str]:
        """What the body visibly does to an array's elements, in order: each is `read`, `write` or `atomic`."""
        element = rf"(?<![&\w.]){name}\s*\[(?:[^\[\]]|\[[^\[\]]*\])*\](?:\.\w)?|(?<=[;{{)])\s*\*{name}\b"
        uses = []
        for statement in self.signature.body.split(";"):
            after = [found[1] for found in re.finditer(rf"(?:{element})\s*([-+*/|&^]?=(?!=)|)", f";{statement}")]
            uses += ["read"] * any(sign != "=" for sign in after) + ["write"] * any(after)
            uses += ["atomic"] * bool(re.search(rf"\batomicAdd\(&?\(?{name}\b", statement))
        return uses

    def _find_outputs(self) -> list[str]:
        """Many authors leave out `const`, so among such pointers the body decides, or else the names, or the order."""
        pointers = [each for each in self.signature.parameters if each.stars]
        writable = [each.name for each in pointers if not each.is_const]
        if len(writable) < len(pointers):
            return writable
        seen = [name for name in writable if set(self._uses(name)) - {"read"}]
        return seen or list(filter(_OUTPUT.match, writable)) or writable[-1:]

    def _argument(self, declared: Declared) -> str:
        if declared.type == "cudaStream_t":
            return "stream"
        known = self._types.get(declared.type) or _dtype(declared.type)
        if declared.stars == 1 and declared.type != "CUtensorMap":
            return self._array(declared, known or ("uint8", 1))
        if declared.stars or not (known or declared.type == "bool"):
            raise self._refusal(declared)
        if known and known[1] > 1:
            return f"{known[0]}({', '.join('1' * known[1])})"
        name = self._name(declared.name)
        if not known:
            self.options.append(name)
            return name
        if "int" not in known[0]:
            self.scalars[name] = "1.0e-5" if "eps" in name.lower() else "1.0"
        elif _TUNABLE.fullmatch(name):
            self.params[name] = "256"
        else:
            self.sizes.append(name)
        return f"{known[0]}({name})"

    def _array(self, declared: Declared, element: tuple[str, int]) -> str:
        name, first_use = self._name(declared.name, is_key=False), self._uses(declared.name)[:1]
        if declared.name not in self._written or first_use == ["read"]:
            self.inputs[name] = element
        if declared.name in self._written:
            self.outputs[name] = element
        if first_use == ["atomic"]:
            self.cleared.append(name)
        return name

    def _refusal(self, declared: Declared) -> UsageError:
        if "Tensor" in declared.type.split():
            remedy = "Name the kernel that it launches, or `call` the extension from Python."
        elif declared.type == "CUtensorMap":
            remedy = "Name the host function that builds the map, or write the YAML with `tensor_maps`."
        else:
            remedy = "Name a host function that takes pointers and numbers and builds it: a `launcher`."
        kind = declared.type.replace(" ", "::", "Tensor" in declared.type) + "*" * declared.stars
        return UsageError(f"{self.signature.name} takes {declared.name}, a {kind}, which `args` cannot give. {remedy}")

    def _operation(self, reference: str) -> list[str]:
        name, extent = self.function, {1: 1048576, 2: 1024, 3: 128}.get(len(self.sizes), 8)

        def arrays(key: str, elements: dict[str, tuple[str, int]]) -> list[str]:
            lines = [f"  {key}:"] if elements else []
            for array, (dtype, length) in elements.items():
                shape = ", ".join([*self.sizes, str(length)] if length > 1 else self.sizes)
                lines.append(f"    {array}: {'T' if dtype == self.dtype else dtype}[{shape}]")
            return lines

        return [
            "op:",
            f"  name: {_quoted(name)}",
            *_flow("  sizes", dict.fromkeys(self.sizes, str(extent))),
            *_flow("  scalars", self.scalars),
            *_flow("  options", dict.fromkeys(self.options, "[false, true]")),
            "  # TODO: the shapes are guesses. An array that is both read and written belongs in both lists.",
            *arrays("inputs", self.inputs),
            *arrays("outputs", self.outputs),
            f"  reference: {_quoted(f'{reference}:{name}')}",
        ]

    def _launch(self) -> list[str]:
        body, count = self.signature.body, " * ".join(self.sizes)
        grid, block = f"cdiv({count}, {self.block})", self.block
        if "threadIdx.y" in body and len(self.sizes) > 1:
            grid = f"cdiv({self.sizes[1]}, 32), cdiv({self.sizes[0]}, {self.block} // 32)"
            block = f"32, {self.block} // 32"
        lines = ["    # TODO: this gives one thread to each element.", f"    grid: {grid}", f"    block: {block}"]
        if re.search(r"\bextern\b[^;]*__shared__", body):
            lines.append(f"    shared: {self.block} * sizeof(T)    # TODO: the bytes of dynamic shared memory")
        return lines + ["    cooperative: true"] * bool("this_grid" in body and "sync" in body)

    @property
    def function(self) -> str:
        name = self.signature.name.rpartition(":")[2]
        return f"{name}_" if keyword.iskeyword(name) else name

    @property
    def dtype(self) -> str:
        """What T stands for."""
        first = next(iter((self.inputs | self.outputs).values()))[0]
        return "T" if self._types else first

    def yaml(self, source: str, reference: str) -> str:
        """Takes the files' paths, from the YAML's folder."""
        is_kernel = self.signature.is_kernel
        lines = [
            *self._operation(reference),
            f"dtypes: [{'fp32' if self._types else self.dtype}]",
            *["params:"] * bool(self.params),
            *(f"  {name}: {value}" for name, value in self.params.items()),
            *_flow("initial", dict.fromkeys(self.cleared, "0")),
            "steps:",
            f"  - {'launch' if is_kernel else 'launcher'}: {_quoted(f'{source}:{self.signature.name}')}",
            *[f"    template: {', '.join(self.template)}"] * bool(self.template),
            *(self._launch() if is_kernel else ()),
            f"    args: {', '.join(self.args)}",
        ]
        return "\n".join([*lines, ""])

    def reference(self) -> str:
        outputs = ", ".join(self.outputs)
        return (
            f"def {self.function}({', '.join([*self.inputs, *self.scalars, *self.options])}):\n"
            f'    """Inputs arrive as NumPy arrays in fp64 or int64. It may also ask for {", ".join(self.sizes)}."""\n'
            f'    raise NotImplementedError("the reference is yet to be written: return {outputs}")\n'
        )


def _flow(key: str, values: dict[str, str]) -> list[str]:
    return [f"{key}: {{{', '.join(f'{name}: {value}' for name, value in values.items())}}}"] if values else []
