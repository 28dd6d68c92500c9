"""`load_kernel`: a kernel as a Python function, on its caller's arrays and stream."""

import os
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from pipeline.api.arrays import HOST, NUMPY, ArrayLibrary, Described, library_of
from pipeline.api.keywords import inline_kernel, plain
from pipeline.api.selection import Selection, winners_of
from pipeline.api.specialised import Specialised
from pipeline.compilers.build import build
from pipeline.compilers.compiler import Binary
from pipeline.devices.cpu import CpuDevice
from pipeline.devices.discovery import driver_is_installed
from pipeline.errors import CompileError, Skip, UsageError, unknown
from pipeline.planning.catalogue import Catalogue, is_path
from pipeline.planning.planner import make_plan
from pipeline.planning.problems import checked_options
from pipeline.planning.shapes import SizeFinder
from pipeline.results.record import config_label
from pipeline.schema.plan import TranslationUnit
from pipeline.trial.program import Program

_MOST_SPECIALISED = 4096


def load_kernel(kernel: Any, /, **keywords: Any) -> "LoadedKernel":
    """Returns a function that runs the kernel on arrays of NumPy, PyTorch, CuPy or another DLPack library.

    `kernel` is a name, a YAML or a dict, with parameters as keywords. It may also be a sweep, as its folder or as the
    frame that `tune` returned, and then its winners are used. `dtype` and the operation's options are keywords too.
    Nothing is validated here: a shape that was not tuned takes the nearest one's parameters, unchecked.
    """
    keywords = {name: plain(value) for name, value in keywords.items()}
    catalogue = Catalogue(Path(keywords.pop("config_dir")) if "config_dir" in keywords else None)
    if isinstance(kernel, Mapping):
        return LoadedKernel(Selection([catalogue.kernel(inline_kernel(kernel, set()))], []), keywords)
    name = getattr(kernel, "attrs", {}).get("folder", kernel)
    if not isinstance(name, str | os.PathLike):
        raise UsageError(f"a {type(kernel).__name__} names no kernel. Give a name, a YAML, a dict or a sweep's folder.")
    name = os.fspath(name)
    is_folder = Path(name).expanduser().is_dir() and name not in catalogue.names("kernel")
    if not (is_folder or name in ("latest", "previous") or (is_path(name) and not Path(name).suffix)):
        return LoadedKernel(Selection([catalogue.kernel(name)], []), keywords)
    from pipeline.api.sweeps import find_sweep  # it brings pandas

    winners = winners_of(find_sweep(name))
    kernels = {winner.definition.name: winner.definition for winner in winners}
    return LoadedKernel(Selection(list(kernels.values()), winners), keywords)


class LoadedKernel:
    """Call it with the inputs, in the operation's order or by name. It returns the output, or a tuple of them.

    `out=` gives arrays for the outputs, and `stream=` the stream; by default they are made by the inputs' library,
    and that library's current stream is used. Scalars, options, and sizes that no shape shows, are keywords.
    `config` names the kernel and parameters that the last call ran.
    """

    def __init__(self, selection: Selection, keywords: dict[str, Any]) -> None:
        self._selection, self._op = selection, selection.kernels[0].op
        self._keys = {"dtype", *(key for kernel in selection.kernels for key in kernel.keys)}
        self._device = "auto" if "device" in self._keys else keywords.pop("device", "auto")
        if self._device not in ("auto", "cuda", "cpu"):
            raise unknown("device", self._device, ("auto", "cuda", "cpu"))
        for name in keywords.keys() - self._keys:
            raise unknown("keyword", name, {*self._keys, "device"})
        self._keywords, self._order = keywords, self._input_order(keywords)
        self._specialised: dict[tuple[object, ...], Specialised] = {}
        self._binaries: dict[TranslationUnit, Binary] = {}
        self.config = ""

    def __repr__(self) -> str:
        return f"<kernel for {self._op.name}({', '.join(self._order)})>"

    def _input_order(self, keys: Mapping[str, Any]) -> list[str]:
        definition = self._selection.kernels[0]
        return list(SizeFinder(definition, definition.dtypes[0], checked_options(self._op, keys), {}).inputs)

    def __call__(self, *arrays: Any, out: Any = None, stream: Any = None, **named: Any) -> Any:
        inputs, keys = self._sorted_out(arrays, named)
        if stream is not None and not isinstance(stream, int):
            stream = _handle_of(stream)
        first_name, first = next(iter(inputs.items()), None) or ("out", _first_of(out))
        library = NUMPY if first is None else library_of(first, first_name)
        described = {name: library_of(array, name).describe(array, stream) for name, array in inputs.items()}
        layouts = [(name, *array[:4]) for name, array in described.items()]
        gpu = layouts[0][3] if layouts else HOST if first is None else library.describe(first, stream).gpu
        key = (library, gpu, *layouts, *keys.items())
        specialised = self._specialised.get(key) or self._specialise(key, library, gpu, described, keys)
        self.config = specialised.config
        return specialised.call(inputs, described, out, stream)

    def _sorted_out(self, arrays: tuple[Any, ...], named: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The inputs by name, and the other keywords."""
        if not named and len(arrays) <= len(self._order):
            return dict(zip(self._order, arrays, strict=False)), named
        keys = {name: plain(value) for name, value in named.items() if name not in self._op.inputs}
        order = self._input_order(self._keywords | keys) if keys.keys() & self._op.options.keys() else self._order
        if len(arrays) > len(order):
            raise UsageError(
                f"{len(arrays)} arrays were given for the inputs {', '.join(order)}. Pass outputs with `out=`."
            )
        inputs = dict(zip(order, arrays, strict=False))
        for name, value in named.items():
            if name in inputs:
                raise UsageError(f"{name} was given twice, by position and by name. Give it once.")
            if name in self._op.inputs and value is not None:
                inputs[name] = value
        for name, value in keys.items():
            if name not in self._keys:
                raise unknown("keyword", name, {*self._keys, *self._op.inputs, "out", "stream"})
            if not isinstance(value, str | int | float):
                raise UsageError(f"{name} cannot be a {type(value).__name__}. Give a Python number or text.")
        return inputs, keys

    def _specialise(
        self,
        key: tuple[object, ...],
        library: ArrayLibrary,
        gpu: int,
        arrays: dict[str, Described],
        keys: dict[str, Any],
    ) -> Specialised:
        for name, array in arrays.items():
            if array.gpu != gpu:
                raise UsageError(
                    f"{name} is on {_place(array.gpu)}, and the first array on {_place(gpu)}. Move one of them."
                )
            if not array.is_dense:
                raise UsageError(f"{name} has strides that are not contiguous and row-major. Pass a contiguous copy.")
            if 0 in array.shape:
                raise UsageError(
                    f"{name} has the shape {tuple(array.shape)}, and so no elements. Give it at least one."
                )
        context, reasons = self._context(library, gpu), []
        loader = context.loader if context else CpuDevice()
        for definition, problem, params in self._selection.candidates(arrays, self._keywords | keys):
            plan = make_plan(definition, problem, params, loader.target)
            try:
                if plan.skip or (plan.on_host and context):
                    raise Skip(plan.skip or "runs on the host. Give it NumPy arrays, and device='cpu'")
                self._binaries |= {unit: build(unit) for unit in plan.units if unit not in self._binaries}
                with context.current() if context else nullcontext():
                    program = Program(plan, loader, self._binaries)
            except Skip as reason:
                reasons.append(f"{config_label(plan.kernel, plan.params)} {reason}")
                continue
            except CompileError as log:
                raise UsageError(f"{plan.kernel} does not compile:\n{log}") from None
            if len(self._specialised) == _MOST_SPECIALISED:
                del self._specialised[next(iter(self._specialised))]
            self._specialised[key] = Specialised(program, library, gpu, context)
            return self._specialised[key]
        raise UsageError(f"these arrays cannot be run: {reasons[-1]}.")

    def _context(self, library: ArrayLibrary, gpu: int) -> Any:
        """None stands for the CPU device."""
        if self._device == "cpu" and gpu != HOST:
            raise UsageError(f"device='cpu', but the arrays are on {_place(gpu)}. Move them, or leave `device` out.")
        if gpu == HOST and (self._device == "cpu" or (self._device == "auto" and not driver_is_installed())):
            return None
        if not driver_is_installed():
            raise UsageError("device='cuda', but no NVIDIA driver is installed. Install one, or leave `device` out.")
        if gpu == HOST and library is not NUMPY:
            raise UsageError("the arrays are on the CPU. Move them to the GPU, or load the kernel with device='cpu'.")
        from pipeline.api.contexts import context_on

        return context_on(None if gpu == HOST else gpu)


def _place(gpu: int) -> str:
    return "the CPU" if gpu == HOST else f"GPU {gpu}"


def _first_of(out: Any) -> Any:
    if isinstance(out, Mapping):
        out = list(out.values())
    return next(iter(out), None) if isinstance(out, list | tuple) else out


def _handle_of(stream: Any) -> int:
    for name in ("cuda_stream", "ptr", "handle"):  # PyTorch's, CuPy's, and PyCUDA's or cuda.core's
        if hasattr(stream, name):
            return int(getattr(stream, name))
    raise UsageError(f"a {type(stream).__name__} is no stream. Give one of PyTorch or CuPy, or its handle as a number.")
