"""`call` steps: Python functions and classes, given arrays as views of the program's buffers."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

from pipeline.code.functions import arguments_for, load, namespace_of
from pipeline.devices.device import Addresses, Loader
from pipeline.errors import Skip, Wrong
from pipeline.schema.dtypes import Array, DType, Scalar
from pipeline.schema.plan import Call, FromWorker
from pipeline.trial.tensors import TensorLibrary, library_named, library_of


@contextmanager
def _skipping_what_cannot_run() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise Skip(f"needs the Python module {error.name}, which is not installed") from None
    except Exception as error:
        if type(error).__name__ == "OutOfResources":  # Triton's, which need not be installed
            raise Skip(str(error).partition(". Reducing")[0]) from None
        if type(error).__name__ == "DynamicLibNotFoundError":  # from NVIDIA's bindings, which load libraries late
            raise Skip(f"needs a library that is not installed: {str(error).splitlines()[0][:200]}") from None
        raise


class LoadedCall:
    def __init__(self, call: Call, loader: Loader) -> None:
        self.call, self.loader = call, loader
        with _skipping_what_cannot_run():
            self.library = library_named(call.arrays, loader) if call.arrays else None
            self.code = load(call.function)
        self.is_class = inspect.isclass(self.code)
        self.keywords = arguments_for(call.function, call.offered) if call.offered else {}
        for option in call.must_ask_for:
            if option not in self.keywords:
                raise Skip(
                    f"does not support {option}={call.offered[option]}: {call.function.symbol}() does not ask for it"
                )
        given = (*call.args, *self.keywords.values())
        self.knows_its_stream = bool(call.arrays) or any(isinstance(value, FromWorker) for value in given)

    def bind(self, addresses: Addresses, stream: int) -> "BoundCall":
        return BoundCall(self, addresses, stream)


class BoundCall:
    def __init__(self, loaded: LoadedCall, addresses: Addresses, stream: int) -> None:
        self._loaded, self._call, self._addresses, self._stream = loaded, loaded.call, addresses, stream
        self._function = loaded.code
        self._args = [self._python_value(argument) for argument in self._call.args]
        self._keywords = {name: self._python_value(value) for name, value in loaded.keywords.items()}
        self._results: list[tuple[TensorLibrary, Array, Any]] = []
        self.notes = {f"{name}_version": version for name, version in self._call.function.libraries if name != "numpy"}
        if loaded.is_class:
            with self.scope():
                self._function = loaded.code(*self._args, **self._keywords)
            self._args, self._keywords = [], {}
            self.notes |= {str(key): str(value) for key, value in getattr(self._function, "notes", {}).items()}

    def _python_value(self, argument: object) -> Any:
        loader, library = self._loaded.loader, self._loaded.library
        match argument:
            case Array(name=name, offset=offset):
                return (library or loader).view(self._addresses[name] + offset, argument)
            case Scalar(dtype, value):
                return dtype.numpy.type(value)
            case DType(name):
                return name
            case FromWorker(name):
                return loader if name == "device" else self._stream
        return argument

    @contextmanager
    def scope(self) -> Iterator[None]:
        library = self._loaded.library
        current_stream = library.using(self._stream) if library else nullcontext()
        with _skipping_what_cannot_run(), namespace_of(self._call.function), current_stream:
            yield

    def __call__(self) -> None:
        self._results = []  # first, so that the library can use their memory again
        answer = self._function(*self._args, **self._keywords)
        if self._call.returns:
            self._results = [self._result(array, value) for array, value in self._matched(answer)]

    def _matched(self, answer: Any) -> list[tuple[Array, Any]]:
        arrays, symbol = self._call.returns, self._call.function.symbol
        if isinstance(answer, Mapping):
            values = [answer.get(array.name) for array in arrays]
        else:
            values = list(answer) if isinstance(answer, tuple | list) else [answer]
        if len(values) != len(arrays) or any(value is None for value in values):
            names = ", ".join(array.name for array in arrays)
            raise Wrong(f"{symbol}() must return {names}: an array, a tuple in that order, or a dict")
        return list(zip(arrays, values, strict=True))

    def _result(self, array: Array, value: Any) -> tuple[TensorLibrary, Array, Any]:
        """A view or a lazy array would leave its work to the untimed copy, so it is made dense within the run."""
        symbol, library = self._call.function.symbol, library_of(value, self._loaded.loader)
        if library is None:
            raise Wrong(
                f"{symbol}() gave a {type(value).__name__} as {array.name}. Return a plain tensor on the same device"
            )
        if library.type_name(value) != array.dtype.storage:
            raise Wrong(
                f"{symbol}() gave {array.name} as {library.type_name(value)}, not {array.dtype.storage}. Convert it"
            )
        if [extent for extent in value.shape if extent != 1] != [extent for extent in array.shape if extent != 1]:
            raise Wrong(f"{symbol}() gave {array.name} the shape {tuple(value.shape)}, and the YAML says {array.shape}")
        return library, array, library.dense(value)

    def keep_results(self) -> bool:
        for library, array, value in self._results:
            self._loaded.loader.copy(self._addresses[array.name], library.address(value), array.nbytes, self._stream)
        had_results, self._results = bool(self._results), []
        return had_results
