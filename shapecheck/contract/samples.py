"""Made-up requests: input sizes that a model accepts, and data to fill them with."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from math import prod
from random import Random
from typing import TypeAlias

import numpy as np

from shapecheck.contract.binding import Sizes
from shapecheck.errors import LimitExceeded, ShapecheckError, UsageError
from shapecheck.graph import dtypes
from shapecheck.graph.weights import Array
from shapecheck.symbolic import Condition, Dim, Evaluator, Kind, Symbol, Truth, all_of, eq, in_order, negate, symbols_of
from shapecheck.symbolic.boxes import at
from shapecheck.symbolic.conditions import conjuncts
from shapecheck.symbolic.search import find_sizes
from shapecheck.typed.facts import AnyFact, Fact, OptionalFact, SequenceFact, symbols_in
from shapecheck.typed.model import TypedModel

Feed: TypeAlias = "Array | list[Feed]"

FILLINGS = (None, 1, 0)  # of integer inputs: random zeros and ones, then all ones, then all zeros
MAX_ELEMENTS = 2**28  # of one input
_ALWAYS_ONE = re.compile(r"mask|len|count", re.IGNORECASE)
_SPREADS = (8, 32, 80)  # how far above the least sizes the runs go, in turn
_SMALL_SPREAD = 3  # of batch sizes and of integer arguments
_ATTEMPTS_PER_RUN = 4
_ANY_SIZE = 2
_MAX_MORE_RUNS = 8  # for cases that no other run meets


def input_symbols(typed: TypedModel) -> list[Symbol]:
    """The sizes of the inputs, and the values of their small integer tensors."""
    return in_order(symbols_in(tuple([typed.graph.facts[name] for name in typed.inputs])))


def input_conditions(typed: TypedModel) -> list[Truth]:
    """What must hold of those symbols."""
    listed = typed.conditions
    sizes = [dim for name in typed.inputs for dim in getattr(typed.graph.facts[name], "shape", None) or ()]
    conditions = [*[r.formula for r in listed.requirements], *listed.assumed, *listed.stated]
    return _within([*conditions, *[size >= 0 for size in sizes if size is not None]], input_symbols(typed))


def _within(conditions: Iterable[Truth | None], symbols: Iterable[Symbol]) -> list[Truth]:
    known = set(symbols)
    return [condition for condition in conditions if condition is not None and symbols_of(condition) <= known]


def _find(
    typed: TypedModel, wishes: Mapping[Symbol, int], fixed: Mapping[Symbol, int], also: Truth = True
) -> Sizes | None:
    """Near the wishes; if it can be, where the provisos hold whatever the data."""
    provisos = typed.conditions.provisos
    safe = _within([c for p in provisos for c in (p.safe_formula, p.enough) if c is not False], input_symbols(typed))
    needed = [*input_conditions(typed), also, *[eq(symbol, size) for symbol, size in fixed.items()]]
    found = find_sizes([*needed, *safe], wishes) if safe else None
    return find_sizes(needed, wishes) if found is None else found


def choose_sizes(typed: TypedModel, count: int) -> list[Sizes]:
    """The least sizes first, then seeded larger ones that differ from each other where they may."""
    symbols = input_symbols(typed)
    least = _find(typed, dict.fromkeys(symbols, 1), {})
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
        wishes |= dict.fromkeys(symbols_in(tuple(_flags(typed))), attempt % 2)
        if (sizes := _find(typed, wishes, {})) is not None and sizes not in chosen:
            chosen.append(sizes)
    return chosen


def _flags(typed: TypedModel) -> list[Condition]:
    values = [x for name in typed.inputs for x in getattr(typed.graph.facts[name], "value", None) or ()]
    return [value for value in values if isinstance(value, Condition)]


def _cases(typed: TypedModel) -> list[Condition]:
    """Each value of each flag, and what entering each body asks of the input symbols."""
    symbols, flags = input_symbols(typed), _flags(typed)
    guards = [[part for node, key in path for part in conjuncts(node.bodies[key].guard)] for path, _ in typed.bodies]
    cases = [*flags, *map(negate, flags), *[all_of(_within(parts, symbols)) for parts in guards]]
    return [case for case in dict.fromkeys(cases) if isinstance(case, Condition)]


def covering(typed: TypedModel, chosen: list[Sizes]) -> list[Sizes]:
    """These sizes, and more where the inputs can give a flag another value or lead into another body."""
    found = list(chosen)
    for case in _cases(typed):
        is_wanted = len(found) < len(chosen) + _MAX_MORE_RUNS and not any([Evaluator(sizes)(case) for sizes in found])
        if is_wanted and (sizes := _find(typed, chosen[-1], {}, case)) is not None:
            found.append(sizes)
    return found


def refilled(typed: TypedModel, sizes: Sizes, filling: int | None) -> Sizes:
    """The same sizes and cases, with each integer argument as near to the filling as the requirements allow."""
    arguments = {symbol: filling for symbol in sizes if symbol.kind == Kind.VALUE and filling is not None}
    kept = {symbol: size for symbol, size in sizes.items() if symbol not in arguments}
    if not arguments:
        return sizes
    met = all_of([case for case in _cases(typed) if Evaluator(sizes)(case)])
    return sizes | (_find(typed, sizes | arguments, kept, met) or {})


def missing(typed: TypedModel, given: Mapping[str, object]) -> list[str]:
    return [x for x in typed.inputs if x not in given and not isinstance(typed.graph.facts[x], OptionalFact)]


def completion(typed: TypedModel, given: Mapping[str, object], seed: int) -> dict[str, Feed]:
    """The inputs that a request lacks, at small sizes that go with the given ones."""
    shown: Sizes = {}
    for name, feed in given.items():
        if isinstance(fact := typed.graph.facts[name], Fact) and isinstance(feed, np.ndarray):
            elements = zip(fact.value or (), feed.flat) if feed.dtype.kind == "i" else ()
            pairs = *zip(fact.shape or (), feed.shape), *elements
            shown |= {symbol: int(number) for symbol, number in pairs if isinstance(symbol, Symbol)}
    wishes = dict.fromkeys(input_symbols(typed), _ANY_SIZE)
    sizes = _find(typed, wishes, shown)
    if sizes is None and not shown:
        raise UsageError("found no sizes that meet the model's requirements; give them with --dim")
    # If the given inputs break a requirement, the run will say which.
    return make_feeds(typed, sizes or wishes | shown, seed=seed, names=missing(typed, given))


def make_feeds(
    typed: TypedModel,
    sizes: Mapping[Symbol, int],
    filling: int | None = None,
    *,
    seed: int = 0,
    names: Iterable[str] | None = None,
) -> dict[str, Feed]:
    """For all inputs, or these. Integers stay as near to the filling as the provisos allow."""
    random, value_of = np.random.default_rng(seed), Evaluator(sizes)

    def size(dim: Dim | None) -> int:
        number = None if dim is None else value_of(dim)
        return _ANY_SIZE if number is None else max(number, 0)

    def make(name: str, fact: AnyFact) -> Feed:
        match fact:
            case SequenceFact(element, length):
                return [make(name, element) for _ in range(size(length))]
            case OptionalFact(element):
                return make(name, element)
            case Fact(dtype, shape, value) if dtype and shape is not None:
                dims = list(map(size, shape))
                if prod(dims) > MAX_ELEMENTS:
                    raise LimitExceeded(f"the input {name!r} would hold more than {MAX_ELEMENTS:,} elements")
                if value and None not in (elements := list(map(value_of, value))):
                    return np.array(elements, dtypes.to_numpy(dtype)).reshape(dims)
                if dtype == dtypes.STRING:
                    return np.full(dims, "a", object)
                wanted = 1 if _ALWAYS_ONE.search(name) else filling
                if dtype in dtypes.FLOATS:
                    return _floats(random, dims, wanted).astype(dtypes.to_numpy(dtype))
                low, high = _extremes(typed, name, sizes, wanted, is_single=prod(dims) == 1)
                return _integers(random, dims, low, high).astype(dtypes.to_numpy(dtype))
        hint = "; give its shape with --shape" if isinstance(fact, Fact) and fact.dtype else ""
        raise UsageError(f"cannot make up data for the input {name!r}, {typed.graph.type_of(name)}{hint}")

    return {
        name: np.array(typed.values[name]) if name in typed.values else make(name, typed.graph.facts[name])
        for name in (typed.inputs if names is None else names)
    }


def _floats(random: np.random.Generator, dims: list[int], filling: int | None) -> Array:
    if filling is not None:
        return np.ones(dims)
    # A few floats are settings, such as a speed or a scale. Others are mild, since a model may predict sizes from them.
    return random.uniform(1, 1.25, dims) if prod(dims) <= 4 else random.normal(0, 0.1, dims)


def _extremes(
    typed: TypedModel, name: str, sizes: Mapping[Symbol, int], filling: int | None, *, is_single: bool
) -> tuple[int, int]:
    """The least and the greatest element to give an input."""
    wishes = (0, 1) if filling is None else (filling, filling)
    if name not in typed.symbols.extremes:
        return wishes
    least, greatest = ends = typed.symbols.extremes[name]
    conditions = [at(p.enough, dict(sizes)) for p in typed.conditions.provisos if symbols_of(p.enough) & {*ends}]
    order = eq(least, greatest) if is_single else least <= greatest
    found = find_sizes([order, *_within(conditions, ends)], dict(zip(ends, wishes)))
    return (found[least], found[greatest]) if found else wishes


def _integers(random: np.random.Generator, dims: list[int], low: int, high: int) -> Array:
    numbers = random.integers(low, high, dims, endpoint=True)
    if numbers.size > 1 and (numbers.min(), numbers.max()) != (low, high):  # the provisos were met for just these ends
        numbers.flat[0], numbers.flat[-1] = low, high
    return numbers
