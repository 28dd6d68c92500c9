"""A loaded kernel for one set of shapes, types and scalars. This is what a repeated call goes through."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from pipeline.api.arrays import DLPACK, HOST, NUMPY, ArrayLibrary, Described, library_of
from pipeline.devices.device import Run
from pipeline.errors import Skip, UsageError, Wrong
from pipeline.results.record import config_label
from pipeline.trial.program import BoundProgram, Program

if TYPE_CHECKING:
    from pipeline.api.contexts import Context

ALIGNMENT = 16  # what vector loads and TMA need, and any allocator gives
_MOST_BINDINGS = 256


class Specialised:
    def __init__(self, program: Program, library: ArrayLibrary, gpu: int, context: "Context | None") -> None:
        self._program, self._library, self._gpu, self._context = program, library, gpu, context
        plan = program.plan
        self._arrays, self._outputs = plan.arrays, plan.problem.outputs
        self._made = {name: array for name, array in self._outputs.items() if name not in plan.problem.inputs}
        self._bindings: dict[tuple[int, ...], Run] = {}
        # Code that was set up may hold the addresses, so only the newest binding is then sound.
        self._most_bindings = 1 if program.has_set_up else _MOST_BINDINGS
        self.config = config_label(plan.ran or plan.kernel, plan.ran_params if plan.ran else plan.params)

    def call(self, inputs: dict[str, Any], described: Mapping[str, Described], out: Any, stream: int | None) -> Any:
        library, gpu, context = self._library, self._gpu, self._context
        if stream is None:
            stream = 0 if gpu == HOST else library.stream(gpu)
            if stream is None:
                raise UsageError("the current stream of these arrays' library is not known. Pass one with `stream=`.")
            scratch = library
        else:  # the library would free its scratch in the order of its own stream
            scratch = library if gpu == HOST else DLPACK
        addresses = {name: array.address for name, array in described.items()}
        arrays = inputs | self._given(out) if out is not None else dict(inputs)
        for name, array in self._made.items():
            if name in arrays:
                addresses[name] = self._checked_output(name, arrays[name], stream)
            else:
                arrays[name] = made = library.empty(array, gpu)
                addresses[name] = library.address(made)
        if library is NUMPY and not all(arrays[name].flags.writeable for name in self._outputs):
            raise UsageError(f"an array for {', '.join(self._outputs)} is read-only. Pass a copy.")
        if context is None or (context.is_current and gpu != HOST and scratch is not DLPACK):
            workspace = [library.empty(array, gpu) for array in self._program.plan.workspace]
            for array, memory in zip(self._program.plan.workspace, workspace, strict=True):
                addresses[array.name] = library.address(memory)
            self._run(addresses, stream)
        else:
            self._run_with_own_memory(context, arrays, addresses, stream)
        results = [arrays[name] for name in self._outputs]
        return results[0] if len(results) == 1 else tuple(results)

    def _given(self, out: Any) -> dict[str, Any]:
        if not isinstance(out, Mapping):
            arrays = out if isinstance(out, tuple | list) else [out]
            out = dict(zip(self._made, arrays, strict=True)) if len(arrays) == len(self._made) else {"": None}
        if not out.keys() <= self._made.keys():
            if not self._made:
                raise UsageError(f"{', '.join(self._outputs)} is changed in place, so there is no `out`. Leave it out.")
            raise UsageError(f"`out` is for {', '.join(self._made)}. Give an array, a tuple in that order, or a dict.")
        return dict(out)

    def _checked_output(self, name: str, given: Any, stream: int) -> int:
        wanted, found = self._made[name], library_of(given, name).describe(given, stream)
        if found[:4] != (wanted.dtype.storage, wanted.shape, self._gpu, True):
            raise UsageError(
                f"{name} must be contiguous {wanted.dtype.storage} of the shape {wanted.shape}, on the inputs' device. "
                f"It is {found.type_name} of the shape {tuple(found.shape)}; give another `out`."
            )
        return found.address

    def _run_with_own_memory(
        self, context: "Context", arrays: Mapping[str, Any], addresses: dict[str, int], stream: int
    ) -> None:
        """The workspace comes from the driver, and NumPy arrays are copied to the GPU and back."""
        on_host = self._gpu == HOST
        with context.current(), ExitStack() as allocations:
            for name, array in self._arrays.items():
                if on_host or name not in addresses:
                    addresses[name] = context.allocate(array.nbytes, stream)
                    allocations.callback(context.free, addresses[name], stream)
            for name in self._program.plan.problem.inputs if on_host else ():
                context.upload(addresses[name], arrays[name], stream)
            self._run(addresses, stream)
            for name in self._outputs if on_host else ():
                context.download(addresses[name], arrays[name], stream)

    def _run(self, addresses: dict[str, int], stream: int) -> None:
        key = (stream, *addresses.values())  # the order of the names is part of what was specialised on
        try:
            (self._bindings.get(key) or self._bind(key, addresses, stream))()
        except (Skip, Wrong) as reason:
            raise UsageError(f"{self.config} {reason}") from None

    def _bind(self, key: tuple[int, ...], addresses: dict[str, int], stream: int) -> Run:
        for name, address in addresses.items():
            if address % ALIGNMENT:
                raise UsageError(f"{name} is not aligned to {ALIGNMENT} bytes, as a slice may not be. Pass a copy.")
            for output in self._outputs.keys() - {name}:
                if -self._outputs[output].nbytes < addresses[output] - address < self._arrays[name].nbytes:
                    raise UsageError(f"{output} overlaps {name} in memory. Give each its own array.")
        if len(self._bindings) == self._most_bindings:
            del self._bindings[next(iter(self._bindings))]
        program, plan = self._program, self._program.plan
        bound = program.bind(addresses, stream)
        is_plain = not (plan.runs_host_code or plan.initial or program.constants)
        self._bindings[key] = bound.run if is_plain else lambda: self._run_in_full(bound, addresses, stream)
        return self._bindings[key]

    def _run_in_full(self, bound: BoundProgram, addresses: Mapping[str, int], stream: int) -> None:
        program = self._program
        for name, address in program.constants:
            program.loader.copy(address, addresses[name], self._arrays[name].nbytes, stream)
        bound.set_initial_values()
        # A step that is not told the stream works on the default one, which the caller's need not wait for.
        context = self._context if stream and not all(program.knows_its_stream) else None
        if context:
            context.order(stream, 0)
        with bound.scope():
            bound.run()
            if context:
                context.order(0, stream)
            bound.keep_results()
