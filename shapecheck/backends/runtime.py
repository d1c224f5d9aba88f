"""What every generated model stands on, and the NumPy model."""

from __future__ import annotations

import functools
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, ClassVar, TypeAlias

import attrs
import ml_dtypes
import numpy as np

from shapecheck.backends import storage
from shapecheck.backends.errors import ExecutionError
from shapecheck.errors import ShapecheckError, ShapeError
from shapecheck.kernels.arrays import Value

Device: TypeAlias = Any  # a torch.device, its name, or None. torch is optional, so the class cannot be named here

TORCH_DTYPES = frozenset(
    np.dtype(name)
    for name in (
        *(np.bool_, np.uint8, np.int8, np.int16, np.int32, np.int64),
        *(np.float16, np.float32, np.float64, np.complex64, np.complex128),
        ml_dtypes.bfloat16,
    )
)
_MALLOC_KEEPS = 31 << 20  # bytes; mallopt(3) caps the dynamic M_MMAP_THRESHOLD at 32 MiB


@attrs.frozen
class Input:
    """Empty or None where anything goes. The sizes are checked by the generated code."""

    dtype: str = ""
    rank: int | None = None
    kind: str = "tensor"


def map_arrays(change: Callable[[Value], Value], values: Value) -> Value:
    """Apply a function to a value, or to each item of a sequence or tuple of values."""
    if isinstance(values, list | tuple):
        return type(values)([map_arrays(change, value) for value in values])
    return change(values)


def dtype_name(x: Value) -> str:
    """For arrays of either library."""
    dtype = x.dtype
    if isinstance(dtype, np.dtype):
        return "object" if dtype.kind in "OU" else _numpy_name(dtype)
    return str(dtype).removeprefix("torch.")


_numpy_name = functools.cache(str)  # NumPy works a dtype's name out anew each time


def keep_freed_memory() -> None:
    # glibc hands freed memory back to the system, and faults it in again for the next tensor, until it has seen a
    # large block freed. This one is never touched, so it costs nothing.
    np.empty(_MALLOC_KEEPS, np.uint8)


class Runtime:
    """A generated class adds INPUTS, OUTPUTS and `compute`."""

    INPUTS: ClassVar[dict[str, Input]]
    OUTPUTS: ClassVar[tuple[str, ...]]
    compute: Callable[..., tuple[Value, ...]]
    execute: Callable[[list[Value]], Sequence[Value]]
    _package: ClassVar[storage.Package]
    _stored: storage.Tables

    def __init_subclass__(cls) -> None:
        """An emitted class goes with the files that lie beside it as it is imported, not with later ones."""
        super().__init_subclass__()
        source = Path(getattr(sys.modules.get(cls.__module__), "__file__", None) or "")
        if "INPUTS" in vars(cls) and source.stem in storage.TABLES:
            cls._package = storage.Package(source)

    def general(self) -> Runtime:
        """The same model, relying on no size."""
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        """A copy or a pickle makes its general twin anew."""
        state = {name: value for name, value in vars(self).items() if name != "_stored"}
        return state | {"_general": {} if isinstance(state["_general"], dict) else None}

    def run(self, feeds: Mapping[str, Value]) -> dict[str, Value]:
        """{output name: array} for {input name: array}."""
        inputs = list(self.admitted(feeds).values())
        try:
            with np.errstate(all="ignore"):
                return dict(zip(self.OUTPUTS, self.execute(inputs)))
        except ShapecheckError:
            raise
        except Exception as error:  # each library has its own exceptions for bad data
            frames = traceback.extract_tb(error.__traceback__)
            generated = {frame.filename for frame in frames if frame.name == "compute"}
            lines = [f", at `{frame.line}`" for frame in frames if frame.filename in generated]
            raise ExecutionError(f"the model failed on these inputs: {error}{''.join(lines[-1:])}") from error

    def admitted(self, feeds: Mapping[str, Value]) -> dict[str, Value]:
        """The feeds in the model's order, if their names, element types and ranks are right."""
        if unknown := feeds.keys() - self.INPUTS.keys():
            raise ShapeError(f"the model has no input {min(map(repr, unknown))}; it takes {list(self.INPUTS)}")
        return {name: _admitted(name, wanted, feeds.get(name)) for name, wanted in self.INPUTS.items()}

    def call(self, inputs: Sequence[Value], named: Mapping[str, Value]) -> Value:
        """As a function: inputs in order or by name, and one result or a tuple."""
        if len(inputs) > len(self.INPUTS):
            raise ShapeError(f"the model takes {len(self.INPUTS)} inputs, not {len(inputs)}")
        outputs = self.run({**dict(zip(self.INPUTS, inputs)), **named})
        results = tuple(outputs[name] for name in self.OUTPUTS)
        return results[0] if len(results) == 1 else results

    def stored_weights(self) -> dict[str, np.ndarray]:
        """Of an emitted model."""
        self._stored = self._package.load()
        return self._stored[self._package.table]

    def general_class(self) -> Callable[..., Runtime]:
        """An emitted model's twin, which assumes nothing about sizes."""
        tables = getattr(self, "_stored", None) or self._package.load()
        return functools.partial(self._package.general_class(), weights=tables["general"])

    @staticmethod
    def misfit(name: str, given: Value, declared: str, shape: tuple[int, ...]) -> ShapeError:
        return ShapeError(
            f"the input {name!r} is {declared}, so its shape must be {list(shape)}, not {list(given.shape)}"
        )

    @staticmethod
    def unmet(condition: str, reason: str, sizes: Mapping[str, int]) -> ShapeError:
        return ShapeError(f"the model requires {condition}, but {_listed(sizes)}: {reason}")

    @staticmethod
    def broken(condition: str, sizes: Mapping[str, int]) -> ShapeError:
        return ShapeError(f"the inputs break the stated assumption {condition}: {_listed(sizes)}")

    @staticmethod
    def require_value(name: str, given: Value, stated: Value) -> None:
        if not getattr(given, "is_meta", False) and (given != stated).any():
            raise ShapeError(f"the input {name!r} was stated to be {stated.tolist()}, not {given.tolist()}")


def _listed(sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{symbol} = {size}" for symbol, size in sizes.items())


def _admitted(name: str, wanted: Input, given: Value) -> Value:
    if given is None and wanted.kind != "optional":
        raise ShapeError(f"the input {name!r} is missing")
    if wanted.kind == "sequence" and not isinstance(given, list | tuple):
        raise ShapeError(f"the input {name!r} must be a list of arrays, not a {type(given).__name__}")
    if wanted.kind != "tensor":
        return list(given) if isinstance(given, tuple) else given
    if not hasattr(given, "dtype"):
        raise ShapeError(f"the input {name!r} must be an array, not a {type(given).__name__}")
    if wanted.dtype and (found := dtype_name(given)) != wanted.dtype:
        raise ShapeError(f"the input {name!r} must be {wanted.dtype.replace('object', 'strings')}, not {found}")
    if wanted.rank not in (None, given.ndim):
        raise ShapeError(f"the input {name!r} must have rank {wanted.rank}, not the shape {list(given.shape)}")
    return np.asarray(given, object) if wanted.dtype == "object" else given


class Model(Runtime):
    """A model on NumPy."""

    def __init__(self, *, weights: Mapping[str, np.ndarray] | None = None) -> None:
        arrays = self.stored_weights() if weights is None else weights
        self.weights = SimpleNamespace(**{name: _read_only(array) for name, array in arrays.items()})
        self._general: Runtime | None = None
        keep_freed_memory()

    def __call__(self, /, *inputs: Value, **named: Value) -> Value:
        return self.call(inputs, named)

    def tensor(self, elements: object, dtype: str) -> np.ndarray:
        return np.array(elements, dtype)

    def execute(self, inputs: list[Value]) -> Value:
        """Like the weights, the inputs are read-only here. That also marks every view of them."""
        return _for_the_caller(self.compute(*map_arrays(_read_only, inputs)))

    def general(self) -> Runtime:
        self._general = self._general or self.general_class()()
        return self._general


def _read_only(x: Value) -> Value:
    if not hasattr(x, "dtype"):
        return x
    view = np.asarray(x).view()
    view.flags.writeable = False
    return view


def _for_the_caller(results: Value) -> Value:
    """Writable results that share memory with no input, no weight and no other result, nor within themselves."""
    given_away: set[int] = set()

    def own(x: Value) -> Value:
        if not isinstance(x, np.ndarray):
            return plain_copy(x)
        owner = x
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        if not x.flags.writeable or id(owner) in given_away:
            return x.copy()
        given_away.add(id(owner))
        return x

    return map_arrays(own, results)


def plain_copy(x: Value) -> Value:
    """A copy of a NumPy array, of a scalar as an array, or of a map."""
    if isinstance(x, np.ndarray | np.generic):
        return np.array(x)
    return dict(x) if isinstance(x, Mapping) else x
