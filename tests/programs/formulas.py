"""A report's formulas at given sizes, computed by Python from their text."""

import math
from contextlib import suppress
from functools import lru_cache

import numpy as np

_FUNCTIONS = {"floor": math.floor, "ceil": math.ceil, "float32": lambda x: float(np.float32(x))}
SCALAR_INPUTS = ("k", "flag", "preset")


@lru_cache(4096)
def _compiled(text):
    return compile(text, "<formula>", "eval")


def value_of(text, symbols):
    """None if it names what has no value here."""
    with suppress(NameError):
        return eval(_compiled(text), _FUNCTIONS, symbols)


def symbols_of(trial):
    return trial.sizes | {name: int(trial.feeds[name]) for name in SCALAR_INPUTS if name in trial.feeds}


def computed_symbols(report, trial):
    """A number that the data decides is named after the tensor that holds it."""
    named = [(name, trial.tensors.get(name)) for name in report.typed.symbols.by_name]
    return {name: int(x.item()) for name, x in named if getattr(x, "size", 0) == 1 and x.dtype.kind == "i"}


@lru_cache(4096)
def dims_of(written):
    """The formulas in a type such as `float32[n, min(m, 2), ?]`; None for an unknown rank."""
    inside = written.partition("[")[2].removesuffix("]")
    if "[" not in written or inside == "...":
        return None
    dims, depth = [""], 0
    for character in inside:
        depth += (character == "(") - (character == ")")
        dims = [*dims, ""] if character == "," and not depth else [*dims[:-1], dims[-1] + character]
    return [None if dim.strip() == "?" else dim.strip() for dim in dims if dim]


def assumptions_hold(report, trial, symbols):
    """None if one of them names a size that has no value here."""
    truths = []
    for assumption in map(str, report.assumptions):
        if "default" in assumption:
            truths.append(trial.keeps_defaults)
        elif assumption != "0 <= ids <= 1":  # only a `safe` rests on that
            try:
                truths.append(value_of(assumption, symbols))
            except ZeroDivisionError:
                truths.append(False)
    return False if False in truths else None if None in truths else True
