"""Input sizes that a model accepts, and data to fill them with."""

from __future__ import annotations

import re
from collections.abc import Mapping
from math import prod
from random import Random
from typing import TYPE_CHECKING, Any

import numpy as np

from shapecheck.errors import LimitExceeded, ShapecheckError, UsageError
from shapecheck.graph import dtypes
from shapecheck.symbolic import Kind, Symbol, Truth, substitute, symbols_of
from shapecheck.symbolic.search import find_sizes
from shapecheck.typed.facts import AnyFact, Fact, OptionalFact, SequenceFact, symbols_in

if TYPE_CHECKING:
    from shapecheck.typed.model import TypedModel

FILLINGS = (None, 1, 0)  # of integer inputs: random zeros and ones, then all ones, then all zeros
MAX_ELEMENTS = 2**28  # of one input
_ALWAYS_ONE = re.compile(r"mask|len|count", re.IGNORECASE)
_SPREADS = (8, 32, 80)  # how far above the least sizes the runs go, in turn
_SMALL_SPREAD = 3  # of batch sizes and of integer arguments
_ATTEMPTS_PER_RUN = 4


def input_symbols(typed: TypedModel) -> list[Symbol]:
    """The sizes of the inputs, and the values of their small integer tensors."""
    return sorted(symbols_in(tuple([typed.facts[name] for name in typed.inputs])), key=lambda s: s.serial)


def input_conditions(typed: TypedModel) -> list[Truth]:
    """What must hold of those symbols."""
    symbols = set(input_symbols(typed))
    stated = [requirement.formula for requirement in typed.conditions.requirements]
    stated += typed.conditions.assumed
    sizes = [dim for name in typed.inputs for dim in getattr(typed.facts[name], "shape", None) or ()]
    conditions = [*stated, *typed.conditions.stated, *[size >= 0 for size in sizes if size is not None]]
    return [condition for condition in conditions if symbols_of(condition) <= symbols]


def choose_sizes(typed: TypedModel, count: int) -> list[dict[Symbol, int]]:
    """The least sizes first, then seeded larger ones that differ from each other where they may."""
    symbols, conditions = input_symbols(typed), input_conditions(typed)
    least = find_sizes(conditions, dict.fromkeys(symbols, 1))
    if least is None:
        raise ShapecheckError("found no input sizes that meet the requirements; give some with --dim or --shape")
    origins, random, chosen = typed.symbols.origins, Random(0), [least]
    small = {symbol for symbol in symbols if symbol.kind == Kind.VALUE or origins[symbol].axis == 0}
    for attempt in range(_ATTEMPTS_PER_RUN * count):
        if len(chosen) == count:
            break
        spread = _SPREADS[attempt % len(_SPREADS)]
        wishes = {symbol: least[symbol] + random.randint(1, _SMALL_SPREAD) for symbol in symbols}
        wishes |= {s: least[s] + random.randint(spread // 2, spread) for s in symbols if s not in small}
        if (sizes := find_sizes(conditions, wishes)) is not None and sizes not in chosen:
            chosen.append(sizes)
    return chosen


def refilled(typed: TypedModel, sizes: dict[Symbol, int], filling: int | None) -> dict[Symbol, int]:
    """The same sizes, with each integer argument as near to the filling as the requirements allow."""
    arguments = {symbol: filling for symbol in sizes if symbol.kind == Kind.VALUE and filling is not None}
    kept = {symbol: size for symbol, size in sizes.items() if symbol not in arguments}
    return sizes | (find_sizes([substitute(c, kept) for c in input_conditions(typed)], arguments) or {})


def make_feeds(typed: TypedModel, sizes: Mapping[Symbol, int], filling: int | None = None) -> dict[str, Any]:
    random = np.random.default_rng(0)

    def make(name: str, fact: AnyFact) -> Any:
        match fact:
            case SequenceFact(element, length):
                return [make(name, element) for _ in range(2 if length is None else substitute(length, sizes))]
            case OptionalFact(element):
                return make(name, element)
            case Fact(dtype, shape, value) if dtype and shape is not None:
                dims = [2 if dim is None else substitute(dim, sizes) for dim in shape]
                if prod(dims) > MAX_ELEMENTS:
                    raise LimitExceeded(f"the input {name!r} would hold more than {MAX_ELEMENTS:,} elements")
                if isinstance(value, tuple) and None not in value:
                    return np.array([substitute(x, sizes) for x in value], dtypes.to_numpy(dtype)).reshape(dims)
                return _data(random, dtype, dims, 1 if _ALWAYS_ONE.search(name) else filling)
        hint = "; give its shape with --shape" if isinstance(fact, Fact) and fact.dtype else ""
        raise UsageError(f"cannot make up data for the input {name!r}, {typed.types[name]}{hint}")

    return {name: make(name, typed.facts[name]) for name in typed.inputs}


def _data(random: np.random.Generator, dtype: int, dims: list[int], filling: int | None) -> Any:
    if dtype == dtypes.STRING:
        return np.full(dims, "a", object)
    data: Any
    if dtype not in dtypes.FLOATS:
        data = random.integers(0, 2, dims) if filling is None else np.full(dims, filling)
    elif filling is not None or prod(dims) <= 4:  # a few floats are settings, such as a speed or a scale
        data = np.ones(dims)
    else:
        data = random.normal(0, 0.1, dims)  # mild, since a model may predict sizes from them
    return np.asarray(data, dtypes.to_numpy(dtype))
