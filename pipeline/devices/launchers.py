"""Calls the shared libraries that launchers are built into."""

import _ctypes
import ctypes
import weakref
from collections.abc import Callable
from typing import Any

from pipeline.compilers.compiler import Binary
from pipeline.devices.arguments import ByAddress, EncodeMap, argument_bytes
from pipeline.devices.device import Addresses, Fault, Loaded, Run
from pipeline.errors import CompileError
from pipeline.schema.plan import Launcher


class Library:
    """It is unloaded with this object, so that the next trial starts with fresh static and __device__ variables."""

    def __init__(self, binary: Binary) -> None:
        try:
            self.symbols = ctypes.CDLL(str(binary.path))
        except OSError as error:
            detail = str(error).removeprefix(f"{binary.path}: ")
            raise CompileError(
                f"error: {detail}. Name the library that has it in `link`, or include its source."
            ) from None
        weakref.finalize(self, _ctypes.dlclose, self.symbols._handle).atexit = False

    def function(self, name: str, result: Any = None) -> Callable[[int], Any]:
        """Each function that the stub exports takes one pointer."""
        return ctypes.CFUNCTYPE(result, ctypes.c_void_p)((name, self.symbols))


def load_launcher(step: Launcher, library: Library, encode_map: EncodeMap) -> Loaded:
    def bound(export: str, symbol: str, arguments: ByAddress) -> Run:
        function = library.function(export, ctypes.c_char_p)

        def run(_keeps: Library = library) -> None:
            if failure := function(arguments.address):
                raise Fault(f"{symbol} failed: {failure.decode(errors='replace')}")

        return run

    def bind(addresses: Addresses, stream: int) -> Run:
        arguments = ByAddress(argument_bytes(step.args, addresses, stream, encode_map))
        if step.unit.setup:
            bound("pipeline_setup", step.unit.setup, arguments)()
        return bound("pipeline_launcher", step.unit.code.symbol, arguments)

    return Loaded(bind)
