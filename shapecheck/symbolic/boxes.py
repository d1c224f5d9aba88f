"""Whether conditions hold, or can be met, at every point of a box of sizes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TypeAlias

from shapecheck.symbolic.conditions import Condition, NonNegative, Truth, Zero, all_of, negate
from shapecheck.symbolic.constraints import Constraints
from shapecheck.symbolic.evaluation import Evaluator
from shapecheck.symbolic.expr import Dim, Kind, Symbol, substitute, symbols_of, walk
from shapecheck.symbolic.search import find_sizes

Box: TypeAlias = Mapping[Symbol, tuple[int, int]]  # both ends included
Point: TypeAlias = dict[Symbol, int]

MAX_PARTS = 4000  # into which a box is cut in search of a proof
MAX_FOLLOWED_PARTS = 300  # the same, where each needs a search for the other symbols
MAX_FRUITLESS = 3  # of those searches; after one there is no proof, only the chance of a point that refutes


def inside(box: Box) -> list[Truth]:
    return [bound for symbol, (low, high) in box.items() for bound in (symbol >= low, symbol <= high)]


def at(condition: Truth, sizes: Mapping[Symbol, Dim]) -> Truth:
    """A condition at these sizes. Where it divides by zero, the model does."""
    try:
        return substitute(condition, sizes)
    except ZeroDivisionError:
        return False


def narrowed(box: Box, conditions: Iterable[Truth]) -> Box | None:
    """A box around the points at which these hold; None if there is none."""
    known = Constraints()
    if not all(map(known.learn, [*inside(box), *conditions])):
        return None
    found = {symbol: known.bounds(symbol) for symbol in box}
    return {x: (int(max(low, box[x][0])), int(min(high, box[x][1]))) for x, (low, high) in found.items()}


def _halves(box: Box) -> list[Box]:
    """The lower one last; none of a point."""
    widest = max(box, key=lambda symbol: box[symbol][1] - box[symbol][0], default=None)
    if widest is None or box[widest][0] == box[widest][1]:
        return []
    low, high = box[widest]
    return [{**box, widest: ((low + high) // 2 + 1, high)}, {**box, widest: (low, (low + high) // 2)}]


def _corner(box: Box, side: int) -> Point:
    return {symbol: ends[side] for symbol, ends in box.items()}


def counterexample(claim: Truth, box: Box, given: Sequence[Truth]) -> Point | bool:
    """A point at which `given` holds and the claim, in the box's symbols, fails; else whether it was proved."""
    known = Constraints()
    if not all(map(known.learn, [*inside(box), *given])) or known.entails(claim):
        return True
    own = {symbol: ends for symbol, ends in box.items() if symbol in symbols_of(claim)}
    for side in (0, 1):
        if (found := find_sizes([*inside(box), *given, negate(claim)], _corner(own, side), 1)) is not None:
            return found
    pending: list[Box] = [own]
    for _ in range(MAX_PARTS):
        if not pending:
            return True
        part = pending.pop()
        if halves := _halves(part):
            pending += halves if narrowed(part, [*given, negate(claim)]) is not None else []
        elif at(claim, point := _corner(part, 0)) is not True and narrowed({**box, **part}, given) is not None:
            return point
    return False


def unmeetable_point(conditions: Sequence[Truth], box: Box, given: Sequence[Truth]) -> Point | bool:
    """A point at which no values of the other symbols meet the conditions; else whether it was proved there is none."""
    used = {symbol for condition in conditions for symbol in symbols_of(condition)}
    start = narrowed(box, given)
    pending: list[Box] = [] if start is None else [{x: ends for x, ends in start.items() if x in used}]
    fruitless = 0
    for _ in range(MAX_FOLLOWED_PARTS):
        if not pending:
            return True
        part, solutions = pending.pop(), []
        corners = [_corner(part, side) for side in (0, 1)]
        corners = [point for point in corners if all([at(c, point) is not False for c in given])]
        for point in corners:
            left = [at(condition, point) for condition in conditions]
            if (found := find_sizes(left, dict.fromkeys(used - part.keys(), 1))) is not None:
                solutions.append(found | point)
            elif Constraints().refutes(all_of(left)):
                return point
            elif (fruitless := fruitless + 1) == MAX_FRUITLESS:
                return False
        if not (halves := _halves(part)):
            if len(solutions) < len(corners):
                return False
            continue
        known = Constraints([*inside({**box, **part}), *given])
        if not any(_always_fits(conditions, witness, known) for witness in _witnesses(conditions, part, solutions)):
            pending += halves
    return False


def _witnesses(conditions: Sequence[Truth], box: Box, solutions: list[Point]) -> Iterator[dict[Symbol, Dim]]:
    """Formulas for the other symbols: what is tight at a solution may be what they follow everywhere."""
    terms = [term for condition in conditions for term in walk(condition)]
    gaps = list(dict.fromkeys([term.args[0] for term in terms if isinstance(term, (Zero, NonNegative))]))
    for solution in reversed(solutions):
        fixed: dict[Symbol, Dim] = {symbol: size for symbol, size in solution.items() if symbol not in box}
        yield fixed
        tight = [gap for gap in gaps if Evaluator(solution)(gap) == 0]
        for order in (1, -1):
            with suppress(ZeroDivisionError):
                follows = _following(tight, box, order)
                yield fixed | {symbol: substitute(formula, fixed) for symbol, formula in follows.items()}


def _following(gaps: Sequence[Dim], box: Box, order: int) -> dict[Symbol, Dim]:
    """Each gap that depends on the box is made 0 by solving for one other symbol."""
    follows: dict[Symbol, Dim] = {}
    for gap in (*gaps, *gaps):
        left = substitute(gap, follows)
        if not isinstance(left, int) and not left.symbols.isdisjoint(box):
            for symbol in sorted(left.symbols - box.keys(), key=lambda symbol: -order * symbol.serial):
                sign, rest = left.split(symbol)
                if sign in (1, -1) and symbol not in symbols_of(rest):
                    formula = -sign * rest
                    follows = {x: substitute(other, {symbol: formula}) for x, other in follows.items()} | {
                        symbol: formula
                    }
                    break
    return follows


def _always_fits(conditions: Sequence[Truth], witness: dict[Symbol, Dim], known: Constraints) -> bool:
    natural = [size >= 0 for symbol, size in witness.items() if symbol.kind is not Kind.VALUE]
    claims = [*natural, *[at(condition, witness) for condition in conditions]]
    return all(claim is True or (isinstance(claim, Condition) and known.entails(claim)) for claim in claims)
