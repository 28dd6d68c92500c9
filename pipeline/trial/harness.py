"""A program bound to guarded buffers, ready to be checked and timed."""

from collections.abc import Mapping

import numpy as np

from pipeline.devices.device import Device, Memory, Work
from pipeline.schema.plan import Plan
from pipeline.trial.buffers import GUARD_BYTES, GuardedBuffers
from pipeline.trial.program import Binaries, Program


class Harness(GuardedBuffers):
    """Every run starts from the same state, unless `accumulates` lets in-place arrays keep what the last run left."""

    def __init__(self, plan: Plan, device: Device, accumulates: bool = False, guard_bytes: int = GUARD_BYTES) -> None:
        problem = plan.problem
        self.restored = (
            {} if accumulates else {name: a for name, a in problem.inputs.items() if name in problem.outputs}
        )
        super().__init__(plan, device, guard_bytes, spare_bytes=sum(array.nbytes for array in self.restored.values()))
        self._originals: dict[str, Memory] = {}
        self._constants: list[tuple[str, int]] = []

    def set_up(self, binaries: Binaries, inputs: Mapping[str, np.ndarray]) -> None:
        self.allocate()
        self._originals = {name: self.device.allocate(array.nbytes) for name, array in self.restored.items()}
        if self.plan.runs_host_code:  # a library may tune itself on the values
            self.write(inputs)
        self.program = Program(self.plan, self.device, binaries)
        self._constants = self.program.constants
        device, stream = self.device, 0 if self.program.uses_only_default_stream else self.device.stream
        self.bound = bound = self.program.bind(self.addresses, stream)
        copies = [
            (self.addresses[name], kept.address, self.restored[name].nbytes) for name, kept in self._originals.items()
        ]

        def reset() -> None:  # it must not hold `self`, or memory and code would outlive the trial in a cycle
            for copy in copies:
                device.copy(*copy, stream)
            bound.set_initial_values()

        self.work = Work(bound.run, reset, bound.scope, on_default_stream=not stream)

    def write(self, values: Mapping[str, np.ndarray], keep: bool = True) -> None:
        """With `keep`, the device may keep copies, which makes writing the same values again much faster."""
        write = self.device.write_input if keep else self.device.write
        for name, array in values.items():
            write(self.addresses[name], array)
            if name in self._originals:
                self.device.copy(self._originals[name].address, self.addresses[name], array.nbytes, 0)
        for name, address in self._constants:
            self.device.write(address, values[name])

    def run(self, times: int = 1) -> None:
        with self.work.scope():
            for _ in range(times):
                self.work.prepare()
                self.work.run()

    def read(self, name: str) -> np.ndarray:
        if self.bound.keep_results():
            self.device.synchronize()
        return super().read(name)
