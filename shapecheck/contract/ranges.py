"""`--supports`: proving that every size in a range works, or naming one that does not."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import attrs

from shapecheck.contract.refusals import at, refusal, sizes_text
from shapecheck.errors import UsageError
from shapecheck.solver.inputs import Given, unknown_name
from shapecheck.solver.summary import Requirement
from shapecheck.symbolic import Condition, Constraints, Symbol, Truth, all_of, conditions, negate, symbols_of
from shapecheck.symbolic.search import find_sizes
from shapecheck.typed import codes
from shapecheck.typed.diagnostics import Diagnostic

if TYPE_CHECKING:
    from shapecheck.report.report import Report

MAX_BOXES = 4000  # parts into which a range is cut in search of a proof
MAX_SOLVES = 128  # sizes outside the assumptions that are solved one by one

Box = dict[Symbol, tuple[int, int]]


def read_ranges(report: Report, supports: Mapping[str, Any]) -> Box:
    symbols, box = report.solution.inputs.symbols, {}
    for name, given in supports.items():
        symbol = symbols.find(str(name))
        if symbol is None or not symbol.is_input:
            error = unknown_name("dynamic size", name, [s.label for s in symbols.origins if s.is_input])
            raise UsageError(f"{error} (an axis exported with a fixed size has no name)")
        if isinstance(given, range) and given.step == 1:
            given = given.start, given.stop - 1
        text = "..".join(map(str, given)) if isinstance(given, (tuple, list)) else str(given)
        match = re.fullmatch(r"\s*([0-9]{1,19})\s*(?:\.\.\s*([0-9]{1,19})\s*)?", text)
        if not match or int(match[1]) > int(match[2] or match[1]):
            raise UsageError(f"cannot read the range {text!r} of {name!r}: write it as LOW..HIGH, such as 1..512")
        if symbol in report.solution.inputs.pins:
            raise UsageError(f"{name!r} is given both a size and a range")
        box[symbol] = int(match[1]), int(match[2] or match[1])
    return box


def _inside(box: Box) -> list[Truth]:
    return [bound for symbol, (low, high) in box.items() for bound in (symbol >= low, symbol <= high)]


def _dependent_sizes(requirements: list[Requirement], box: Box) -> dict[Symbol, Any]:
    """Sizes without a range that must follow the others, as a mask's length follows past + seq."""
    follows: dict[Symbol, Any] = {}
    for requirement in requirements:
        formula = at(requirement.formula, follows)
        cases = formula.args if isinstance(formula, conditions.Or) else [formula]
        for case in [c for c in cases if isinstance(c, (conditions.Zero, conditions.NonNegative))]:
            for symbol in sorted(case.symbols - box.keys(), key=lambda symbol: -symbol.serial):
                sign, rest = case.args[0].split(symbol)
                is_free = sign == 1 or (sign == -1 and isinstance(case, conditions.Zero))
                is_ranged = symbol not in symbols_of(rest) and not symbols_of(rest).isdisjoint(box)
                is_new = case.symbols.isdisjoint(follows)
                if is_free and is_ranged and is_new and Constraints(_inside(box)).decide(-sign * rest >= 0):
                    follows[symbol] = -sign * rest
    return follows


def _counterexample(claim: Truth, box: Box, given: list[Truth]) -> dict[Symbol, int] | bool:
    """Sizes in the box at which the claim fails; else whether it was proved."""
    if Constraints([*_inside(box), *given]).entails(claim):
        return True
    for end in (0, 1):
        wish = {symbol: ends[end] for symbol, ends in box.items() if symbol in symbols_of(claim)}
        if (found := find_sizes([*_inside(box), *given, negate(claim)], wish, 1)) is not None:
            return found
    pending = [{symbol: ends for symbol, ends in box.items() if symbol in symbols_of(claim)}]
    for _ in range(MAX_BOXES):
        if not pending:
            return True
        part, known = pending.pop(), Constraints()
        if all(map(known.learn, [*_inside(part), *given, negate(claim)])):
            widest = max(part, key=lambda symbol: part[symbol][1] - part[symbol][0])
            low, high = part[widest]
            if low == high:
                return find_sizes([*_inside(box | part), *given, negate(claim)], default=1) or False
            pending += [part | {widest: ((low + high) // 2 + 1, high)}, part | {widest: (low, (low + high) // 2)}]
    return False


def prove(report: Report, box: Box, check: Callable[[Given], Report]) -> list[Diagnostic]:
    """Nothing if the whole box works. Sizes without a range may be anything that the model otherwise allows."""
    asked = ", ".join(f"{symbol.name} = {low}..{high}" for symbol, (low, high) in box.items())

    def unproven(reason: str, place: Any = None) -> Diagnostic:
        return Diagnostic(codes.UNPROVEN_RANGE, f"cannot prove or refute {asked}: {reason}", place)

    requirements = [requirement for requirement in report.requirements if requirement.on_inputs]
    assumed = [condition for condition in report.assumed if not condition.symbols.isdisjoint(box)]
    apart = [c for c in [*report.assumed, *[r.formula for r in requirements]] if c.symbols.isdisjoint(box)]
    given: list[Truth] = [*report.solution.inputs.conditions, *apart]
    if Constraints().refutes(all_of([*_inside(box), *report.solution.inputs.conditions])):
        raise UsageError(f"no size in {asked} meets the stated assumptions")
    follows, found = _dependent_sizes(requirements, box), []
    covered = [*given, *assumed]
    for requirement in [r for r in requirements if r.formula not in apart]:
        result = _counterexample(at(requirement.formula, follows), box, [at(c, follows) for c in covered])
        if result is False:
            found.append(unproven(f"it requires {requirement.condition}", requirement.place))
        elif isinstance(result, dict):
            sizes = result | {symbol: at(size, result) for symbol, size in follows.items()}
            message, notes = refusal(requirement, requirements, sizes)
            if free := sorted(symbol.name for symbol in requirement.formula.symbols - box.keys() - follows.keys()):
                notes += (f"{', '.join(free)} may be anything here: give it a range, or state an assumption",)
            message = f"not every size in {asked} works: {message}"
            found.append(Diagnostic(codes.UNSUPPORTED_RANGE, message, requirement.place, (), notes))
    if not found and (report.solution.frame.unruled or report.unresolved):
        return [unproven("not every tensor is resolved by a rule, so the requirements may be incomplete")]
    for assumption in assumed:
        if not found and _counterexample(assumption, box, given) is not True:
            outside = _outside(assumption, box)
            if outside is None:
                return [unproven(f"the types hold only where {assumption}")]
            found += [d for sizes in outside for d in _prove_at(report, sizes, box, check)][:1]
    return found


def _outside(assumption: Condition, box: Box) -> list[dict[Symbol, int]] | None:
    """Pins that between them cover every size in the box at which an assumption fails, if there are few."""
    known = Constraints([*_inside(box), negate(assumption)])
    for symbol in sorted(assumption.symbols & box.keys(), key=lambda symbol: symbol.serial):
        low, high = known.bounds(symbol)
        if high - low < MAX_SOLVES:
            return [{symbol: size} for size in range(low, high + 1)]
    return None


def _prove_at(report: Report, sizes: dict[Symbol, int], box: Box, check: Callable[[Given], Report]) -> list[Diagnostic]:
    if any(at(condition, sizes) is False for condition in report.solution.inputs.conditions):
        return []
    pins = {symbol.label: size for symbol, size in sizes.items()}
    pinned = check(attrs.evolve(report.given, dims={**report.given.dims, **pins}))
    if not pinned.runs:
        error = pinned.errors[0]
        return [attrs.evolve(error, code=codes.UNSUPPORTED_RANGE, message=f"at {sizes_text(sizes)}, {error.message}")]
    rest = {symbol: ends for symbol, ends in box.items() if symbol not in sizes}
    return prove(pinned, rest, check) if rest else []
