"""Making a Loop's state wide enough for two turns."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol, TypeAlias, TypeVar, cast

from shapecheck.solver import AnyFact, Fact, Graph, OptionalFact, SequenceFact, dtypes, join, map_terms
from shapecheck.symbolic import Dim, is_on_inputs

T = TypeVar("T")
Sizes: TypeAlias = "tuple[Dim | None, ...] | None"


class Vary(Protocol):
    """What stands for a size, or an element, that was `old` and has become `new`."""

    def __call__(self, old: Dim, new: Dim, /, *, is_size: bool) -> Dim: ...


def merge(old: AnyFact, new: AnyFact, vary: Vary, forget: Callable[[AnyFact], AnyFact]) -> AnyFact:
    """What holds of both. Where nothing can vary, `forget` takes from a fact what holds in only one turn."""

    def varied(before: Sizes, after: Sizes, *, is_size: bool) -> Sizes:
        both = join(Fact(shape=before), Fact(shape=after), lambda a, b: vary(a, b, is_size=is_size))
        return both.shape if isinstance(both, Fact) else None

    old, new = alike_optional(old, new)
    if old == new:
        return old
    if isinstance(old, SequenceFact) and isinstance(new, SequenceFact):
        # A size that varies between turns is not one that all elements share.
        shared = join(old, new._replace(element=forget(new.element), items=None))
        (length,) = varied((old.length,), (new.length,), is_size=True) or (None,)
        return SequenceFact(shared.element if isinstance(shared, SequenceFact) else Fact(), length)
    if not isinstance(old, Fact) or not isinstance(new, Fact):
        return join(old, forget(new))
    shape = varied(old.shape, new.shape, is_size=True)
    has_numbers = old.dtype in dtypes.INTEGERS and old.shape == new.shape
    value = varied(old.value, new.value, is_size=False) if has_numbers else None
    return Fact(old.dtype if old.dtype == new.dtype else 0, shape, value)


def alike_optional(old: AnyFact, new: AnyFact) -> tuple[AnyFact, AnyFact]:
    """Both as optionals if one is: a body may give just the element."""
    if isinstance(old, OptionalFact) != isinstance(new, OptionalFact) and Fact() not in (old, new):
        old, new = (x if isinstance(x, OptionalFact) else OptionalFact(x, True) for x in (old, new))
    return old, new


def on_inputs_only(found: T) -> T:
    """Without the formulas that mean something only in the solve that found them."""
    return cast(T, map_terms(found, lambda x: x if is_on_inputs(x) else None))


def is_added_to(body: Graph, source: int, result: int) -> bool:
    """Whether the body's output at one position is a sum with its input at the other."""
    if body.faults or source >= len(body.inputs):
        return False
    node = body.producer(body.outputs[result])
    while node and node.operation.qualified_name == "Identity" and node.inputs:
        node = body.producer(node.inputs[0])
    return node is not None and node.operation.qualified_name == "Add" and body.inputs[source] in node.inputs
