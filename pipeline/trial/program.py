"""A plan's code on a device. It binds to any buffers and stream: a trial's, or those of `load_kernel`'s caller."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from pipeline.compilers.compiler import Binary
from pipeline.compilers.cubin import Resources, combined, launcher_resources
from pipeline.devices.device import Addresses, Loaded, Loader, Run
from pipeline.schema.plan import Call, FromWorker, Launch, Launcher, Plan, TranslationUnit
from pipeline.trial.calls import BoundCall, LoadedCall

Binaries = Mapping[TranslationUnit, Binary]


class Program:
    def __init__(self, plan: Plan, loader: Loader, binaries: Binaries) -> None:
        self.plan, self.loader, self._binaries = plan, loader, binaries
        self.steps: list[Loaded | LoadedCall] = []
        self.constants: list[tuple[str, int]] = []  # an input, and the address of a `__constant__` copy of it
        for step in plan.steps:
            if isinstance(step, Call):
                self.steps.append(LoadedCall(step, loader))
                continue
            loaded = loader.load(step, binaries[step.unit])
            self.steps.append(loaded)
            if isinstance(step, Launch):
                self.constants += [(array.name, loaded.constants[name]) for name, array in step.constants.items()]

    @property
    def knows_its_stream(self) -> list[bool]:
        """For each step of host code, whether it is told which stream to use."""
        told = [step.knows_its_stream for step in self.steps if isinstance(step, LoadedCall)]
        return told + [FromWorker("stream") in step.args for step in self.plan.steps if isinstance(step, Launcher)]

    @property
    def uses_only_default_stream(self) -> bool:
        return self.plan.runs_host_code and not any(self.knows_its_stream)

    @property
    def has_set_up(self) -> bool:
        """Whether binding runs users' code, which may then remember the addresses."""
        has_classes = any(step.is_class for step in self.steps if isinstance(step, LoadedCall))
        return has_classes or any(unit.setup for unit in self.plan.units)

    def resources(self, launched: list[str]) -> Resources:
        """`launched` names the kernels that were seen to run, which tells which of a launcher's count."""
        of_launchers = [launcher_resources(self._binaries[u].log, launched) for u in self.plan.units if u.is_launcher]
        return combined([*(step.resources for step in self.steps if isinstance(step, Loaded)), *of_launchers])

    def bind(self, addresses: Addresses, stream: int) -> "BoundProgram":
        return BoundProgram(self, addresses, stream)


class BoundProgram:
    def __init__(self, program: Program, addresses: Addresses, stream: int) -> None:
        self._program, self._addresses, self._stream = program, addresses, stream
        self._steps: list[Run] = [step.bind(addresses, stream) for step in program.steps]
        self.runs = 0
        self.calls = [step for step in self._steps if isinstance(step, BoundCall)]
        self.notes = {key: value for call in self.calls for key, value in call.notes.items()}

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Enter it around `run`. It gives Python steps their own modules, and their library's current stream."""
        with ExitStack() as stack:
            for call in self.calls:
                stack.enter_context(call.scope())
            yield

    def set_initial_values(self) -> None:
        plan, loader = self._program.plan, self._program.loader
        for name, value in plan.initial.items():
            loader.set(self._addresses[name], plan.arrays[name].count, value, self._stream)

    def run(self) -> None:
        self.runs += 1
        for step in self._steps:
            step()

    def keep_results(self) -> bool:
        """Copies what calls have returned into the outputs. Says whether there was anything."""
        return any([call.keep_results() for call in self.calls])  # noqa: C419 (each must run)
