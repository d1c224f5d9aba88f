"""Ways to compute a small tensor whose elements are formulas, and the choice of the one with the fewest new nodes."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, Sequence
from itertools import groupby

import attrs

from shapecheck.graph import Operation, dtypes
from shapecheck.passes.editor import Editor, Outcome, replaced
from shapecheck.passes.folding import array_of, has_elements
from shapecheck.passes.opsets import FIRST_WITH_INTEGER_EXTREMES, FIRST_WITH_PART_OF_A_SHAPE
from shapecheck.symbolic import Dim, Expr, exact_quotient
from shapecheck.symbolic.arithmetic import Extremum, FloorDiv, common_factor
from shapecheck.symbolic.expr import Atom, polynomial
from shapecheck.typed.facts import AnyFact, Fact, is_plain
from shapecheck.typed.graphs import TypedNode

_MAX_DEPTH = 24  # of a search, past which a tensor is taken as the model computes it
_MAX_HOLDERS = 8  # vectors that are tried for one size
_LARGE_TENSOR = 3  # the nodes that a tensor is taken to cost if only its shape is needed


def key_of(fact: AnyFact) -> Fact | None:
    """What tensors have in common if they are equal in every run."""
    return Fact(fact.dtype, fact.shape, fact.value) if isinstance(fact, Fact) and has_elements(fact) else None


def vector(sizes: Sequence[Dim]) -> Fact:
    return Fact(dtypes.INT64, (len(sizes),), tuple(sizes))


def _scalar(size: Dim) -> Fact:
    return Fact(dtypes.INT64, (), (size,))


@attrs.frozen
class Plan:
    """An `operation` on the results of other plans; else the tensor `name`; else a constant.

    With both, `name` is the model's own node of that operation. `work` stands for the nodes that it adds.
    """

    key: Fact | None
    work: frozenset[object] = frozenset()
    name: str = ""
    operation: Operation | None = None
    inputs: tuple[Plan, ...] = ()


def _step(key: Fact, operation: Operation, inputs: Sequence[Plan], name: str = "") -> Plan:
    return Plan(key, frozenset[object]([key]).union(*[plan.work for plan in inputs]), name, operation, tuple(inputs))


def _as_it_is(name: str, cost: int) -> Plan:
    """One of the model's tensors, which counts as so many nodes."""
    return Plan(None, frozenset([(name, i) for i in range(cost)]), name)


def cheapest(plans: Sequence[Plan | None]) -> Plan | None:
    """The first of those that cost least."""
    return min(filter(None, plans), key=lambda plan: len(plan.work), default=None)


class Planner:
    """For one graph, at the point that its editor has reached."""

    def __init__(self, edit: Editor, outer: Planner | None) -> None:
        self._edit = edit
        self._made: ChainMap[Fact, str] = outer._made.new_child() if outer else ChainMap()
        self._recipes: dict[Fact, TypedNode] = {}
        self._shapes: dict[Fact, Plan] = {}
        self._holders: dict[Dim, dict[Fact, None]] = {}
        self._plans: dict[Fact, Plan | None] = {}

    # What there is to start from

    def have(self, key: Fact, name: str) -> None:
        """A tensor that is computed in any case."""
        self._made.setdefault(key, name)
        self._hold(key)

    def offer(self, key: Fact, node: TypedNode) -> None:
        """How the model computes it."""
        self._recipes.setdefault(key, node)
        self._hold(key)

    def offer_shape(self, name: str, *, is_needed: bool) -> None:
        """An input is preferred, and then the latest tensor, which is not held for longer on account of its shape."""
        dims, edit = self._edit.dims(name), self._edit
        if not dims or is_plain(dims):
            return
        earlier = self._shapes.get(key := vector(dims))
        if earlier is None or (is_needed and earlier.name in edit.producers):
            self._shapes[key] = _as_it_is(name, cost=0 if is_needed else _LARGE_TENSOR)
            self._hold(key)

    def _hold(self, key: Fact) -> None:
        if key.dtype == dtypes.INT64 and len(key.shape or ()) == 1:
            for size in key.value or ():
                if isinstance(size, Expr):
                    self._holders.setdefault(size, {})[key] = None

    # Choosing and building

    def plans(self, keys: Sequence[Fact]) -> list[Plan | None]:
        self._plans.clear()
        return [self._plan(key, 0) for key in keys]

    def build(self, plan: Plan) -> str:
        key, edit = plan.key, self._edit
        if key is None:
            return plan.name
        if key not in self._made:
            name, inputs = plan.name, tuple(map(self.build, plan.inputs))
            if plan.operation and not (name and edit.producers[name].inputs == inputs):
                name = edit.add(plan.operation, inputs, key)
            elif not name:
                name = edit.add_constant(array_of(key), "sizes")
            self.have(key, name)
        return self._made[key]

    def in_place_of(self, node: TypedNode, key: Fact) -> Outcome:
        """For the node that the editor is looking at, which has been offered."""
        (plan,) = self.plans([key])
        assert plan
        if plan.operation is None or (plan.name and plan.name not in node.outputs):
            if self._recipes[key] is node:
                del self._recipes[key]
            return [self.build(plan)]
        inputs = list(map(self.build, plan.inputs))
        self.have(key, node.outputs[0])
        return replaced(node, plan.operation, inputs)

    def _plan(self, key: Fact, depth: int) -> Plan | None:
        if key in self._made or is_plain(key.value):
            return Plan(key)
        if key not in self._plans:
            if depth > _MAX_DEPTH:
                return None
            self._plans[key] = None  # nothing is made of itself
            best = None
            for plan in self._candidates(key, depth + 1):
                if (best := cheapest([best, plan])) and len(best.work) == 1:
                    break
            self._plans[key] = best
        return self._plans[key]

    def _candidates(self, key: Fact, depth: int) -> Iterator[Plan | None]:
        sizes = key.value or ()
        if key in self._shapes:
            yield _step(key, self._edit.standard("Shape"), [self._shapes[key]])
        is_list = key.dtype == dtypes.INT64 and len(key.shape or ()) < 2
        if is_list:
            yield from self._picked(key, depth)
        if node := self._recipes.get(key):
            yield _step(
                key, node.operation, [self._operand(node, name, depth) for name in node.inputs], node.outputs[0]
            )
        if key.dtype == dtypes.INT32:
            yield self._apply(key, "Cast", [key._replace(dtype=dtypes.INT64)], depth, to=dtypes.INT32)
        elif is_list and len(sizes) > 1:
            yield self._joined(key, depth)
        elif is_list:
            yield from self._computed(key, sizes[0], depth)

    def _operand(self, node: TypedNode, name: str, depth: int) -> Plan:
        edit = self._edit
        if not name or edit.is_constant(name):
            return _as_it_is(name, cost=0)
        if node.op in ("Shape", "Size"):
            return _as_it_is(name, cost=0 if edit.producer(name) is None else 1)
        key = key_of(edit.fact(name))
        return (key and self._plan(key, depth)) or _as_it_is(name, cost=2)

    def _apply(self, key: Fact, op: str, operands: Sequence[Fact], depth: int, **attributes: object) -> Plan | None:
        inputs = [plan for operand in operands if (plan := self._plan(operand, depth))]
        return _step(key, self._edit.standard(op, **attributes), inputs) if len(inputs) == len(operands) else None

    def _picked(self, key: Fact, depth: int) -> Iterator[Plan | None]:
        """From a vector that has all its elements, and is there already or is a shape."""
        sizes = key.value or ()
        first = next(size for size in sizes if isinstance(size, Expr))
        holders = [x for x in self._holders.get(first, ()) if x != key and (x in self._made or x in self._shapes)]
        holders = [holder for holder in holders if set(sizes).issubset(holder.value or ())]
        for holder in sorted(holders, key=lambda holder: holder not in self._made)[:_MAX_HOLDERS]:
            held = holder.value or ()
            places = tuple(map(held.index, sizes))
            start, end = places[0], places[0] + len(sizes)
            is_part = key.shape and holder in self._shapes and held[start:end] == sizes
            if is_part and holder not in self._made and self._edit.opset >= FIRST_WITH_PART_OF_A_SHAPE:
                yield _step(key, self._edit.standard("Shape", start=start, end=end), [self._shapes[holder]])
            yield self._apply(key, "Gather", [holder, key._replace(value=places)], depth)

    def _joined(self, key: Fact, depth: int) -> Plan | None:
        runs = [list(run) for _, run in groupby(key.value or (), lambda size: isinstance(size, int))]
        parts: list[Plan] = []
        for run in runs:
            whole = self._plan(vector(run), depth)
            if not whole or len(whole.work) > 1:
                singles = [plan for size in run if (plan := self._plan(vector([size]), depth))]
                work = frozenset[object]().union(*[plan.work for plan in singles])
                if len(singles) == len(run) and (not whole or len(work) <= len(whole.work)):
                    parts += singles
                    continue
            if not whole:
                return None
            parts.append(whole)
        return _step(key, self._edit.standard("Concat", axis=0), parts)

    def _computed(self, key: Fact, size: Expr, depth: int) -> Iterator[Plan | None]:
        """A scalar or a vector of one size. With a constant vector, arithmetic on a scalar gives a vector too."""
        for op, operands in self._forms(size):
            alike = [key._replace(value=(operand,)) for operand in operands]
            yield self._apply(key, op, alike, depth)
            if key.shape and any([isinstance(operand, int) for operand in operands]):
                mixed = [vector([x]) if isinstance(x, int) else _scalar(x) for x in operands]
                yield self._apply(key, op, mixed, depth)
        if key.shape:
            yield self._apply(key, "Reshape", [_scalar(size), vector([1])], depth)
        else:
            yield self._apply(key, "Gather", [vector([size]), _scalar(0)], depth)

    def _forms(self, size: Expr) -> Iterator[tuple[str, Sequence[Dim]]]:
        edit = self._edit
        if isinstance(size, FloorDiv):
            top, bottom = size.args
            if edit.is_at_least(top, 0) and edit.is_at_least(bottom, 1):  # Div rounds toward zero
                yield "Div", size.args
        elif isinstance(size, Extremum):
            if edit.opset >= FIRST_WITH_INTEGER_EXTREMES:
                yield "Max" if size.sign > 0 else "Min", size.args
        elif not isinstance(size, Atom):
            number, factors = common_factor(size)
            for factor in dict.fromkeys(list[Dim]([number, *factors])):
                if factor != 1 and (rest := exact_quotient(size, factor)) is not None:
                    yield "Mul", (rest, factor)
            last = size.constant or polynomial(dict([*size.terms.items()][-1:]))
            if last is not size:
                is_negative = isinstance(last, Expr) and min(last.terms.values()) < 0
                yield ("Sub", (size - last, -last)) if is_negative else ("Add", (size - last, last))
            if max([times for monomial, times in size.terms.items() if monomial]) < 0:
                yield "Sub", (size.constant, size.constant - size)
