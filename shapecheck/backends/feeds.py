"""Inputs from files or made up, and outputs to a file.

In an .npz a sequence is `name/0`, `name/1`, ... and a map is `name/keys` and `name/values`. The .npy format has no
bfloat16 or narrower types, so those are stored in the smallest standard type that holds them.
"""

from __future__ import annotations

import itertools
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from shapecheck.backends.ir import numpy_dtype
from shapecheck.errors import UsageError, unknown_name
from shapecheck.kernels.arrays import is_float
from shapecheck.symbolic import Symbol, eq, substitute
from shapecheck.symbolic.search import find_sizes
from shapecheck.typed.facts import Fact, MapFact, OptionalFact, SequenceFact, describe, innermost, symbols_in

if TYPE_CHECKING:
    from shapecheck.typed.model import TypedModel


def name_and_path(source: str) -> tuple[str, str]:
    name, _, path = ("", "", source) if Path(source).is_file() else source.rpartition("=")
    return name, path


def read(typed: TypedModel, sources: Sequence[str]) -> dict[str, Any]:
    """Each source is `NAME=FILE.npy` or `FILE.npz`."""
    arrays: dict[str, np.ndarray] = {}
    for source in sources:
        name, path = name_and_path(source)
        loaded = _load(path, name or (typed.inputs[0] if len(typed.inputs) == 1 else ""))
        if repeated := loaded.keys() & arrays.keys():
            raise UsageError(f"the input {min(repeated)!r} is given twice")
        arrays |= loaded
    feeds: dict[str, Any] = {}
    for name in typed.source.graph.inputs:
        fact = typed.facts[name]
        items = itertools.takewhile(arrays.__contains__, map(f"{name}/".__add__, map(str, itertools.count())))
        if name in arrays:
            feeds[name] = _narrowed(arrays.pop(name), fact)
        elif isinstance(fact, MapFact) and {f"{name}/keys", f"{name}/values"} <= arrays.keys():
            feeds[name] = dict(zip(arrays.pop(f"{name}/keys").tolist(), arrays.pop(f"{name}/values").tolist()))
        elif sequence := [_narrowed(arrays.pop(item), fact) for item in items]:
            feeds[name] = sequence
    if arrays:
        raise unknown_name("input", min(arrays), typed.inputs)
    return feeds


def _load(path: str, name: str) -> dict[str, np.ndarray]:
    try:
        loaded = np.load(path, allow_pickle=False)
        if not isinstance(loaded, np.ndarray):
            with loaded:
                return {key: np.asarray(array) for key, array in loaded.items()}
    except OSError as error:
        raise UsageError(f"cannot read {path!r}: {error.strerror or error}") from None
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise UsageError(f"{path!r} is not a whole .npy or .npz file of numbers or strings") from None
    if not name:
        raise UsageError(f"say which input {path!r} is: --input NAME={path}")
    return {name: loaded}


def _narrowed(array: np.ndarray, fact: Any) -> np.ndarray:
    dtype = numpy_dtype(innermost(fact).dtype)
    return array.astype(dtype) if dtype is not None and dtype.isbuiltin != 1 and array.dtype.kind in "fiu" else array


def missing(typed: TypedModel, given: Mapping[str, Any]) -> list[str]:
    return [name for name in typed.inputs if name not in given and not isinstance(typed.facts[name], OptionalFact)]


def random(typed: TypedModel, given: Mapping[str, Any], seed: int) -> dict[str, Any]:
    """The missing inputs, at small sizes that meet the requirements. Integers are 0 or 1, as they may be indices."""
    facts = {name: typed.facts[name] for name in missing(typed, given)}
    conditions: list[Any] = [requirement.formula for requirement in typed.conditions.requirements]
    conditions += typed.conditions.assumed
    conditions += typed.conditions.stated
    shown = {
        dim: size
        for name, array in given.items()
        for dim, size in zip(getattr(typed.facts[name], "shape", None) or (), getattr(array, "shape", ()))
        if isinstance(dim, Symbol)
    }
    wishes = dict.fromkeys(symbols_in(tuple(facts.values())), 2)
    sizes = find_sizes([*conditions, *itertools.starmap(eq, shown.items())], wishes)
    if sizes is None and not shown:
        raise UsageError("found no sizes that meet the model's requirements; give them with --dim")
    generator = np.random.default_rng(seed)

    def make(name: str, fact: Any) -> Any:
        if isinstance(fact, SequenceFact):
            return [make(name, fact.element) for _ in range(2)]
        if not isinstance(fact, Fact) or fact.shape is None or not fact.dtype:
            raise UsageError(f"cannot make up {name!r}, which is {describe(fact)}; give it --shape or --input")
        known = sizes or wishes | shown  # if the given inputs break a requirement, the run will say which
        shape = [2 if dim is None else substitute(dim, known) for dim in fact.shape]
        array = np.empty(shape, numpy_dtype(fact.dtype))
        if fact.value:
            array.flat[:] = [substitute(element, known) for element in fact.value]
        else:
            array[...] = generator.standard_normal(shape) if is_float(array) else generator.integers(0, 2, shape)
        return array.astype(str) if array.dtype == object else array

    return {name: make(name, fact) for name, fact in facts.items()}


def write(file: BinaryIO, outputs: Mapping[str, Any]) -> None:
    """Not through np.savez, whose own keywords an output may be named after."""
    with zipfile.ZipFile(file, "w") as archive:
        for output in outputs.items():
            for name, array in _flattened(*output):
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)


def _flattened(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(value, dict):
        yield from ((f"{name}/keys", np.array(list(value))), (f"{name}/values", np.array(list(value.values()))))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _flattened(f"{name}/{index}", item)
    elif value is not None:
        if not isinstance(value, np.ndarray):
            raise UsageError("a run on the meta device gives no data to write")
        if value.dtype.isbuiltin != 1 and value.dtype.kind != "U":
            value = value.astype(np.float32 if is_float(value) else np.int8)
        yield name, value.astype(str) if value.dtype == object else value
