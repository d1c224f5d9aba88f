"""Einsum."""

from __future__ import annotations

import re
from collections import Counter

from shapecheck.solver import Size, Solver, Tensor, codes, rule

ELLIPSIS = "."  # as a label, it stands for all the axes that `...` covers
_TERM = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")


def _parse(s: Solver, equation: str) -> tuple[list[str], str]:
    """The labels of each operand, and of the result."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    written = [*left.split(","), right]
    s.valid(all(map(_TERM.fullmatch, written)), "a well-formed equation, not {}", repr(equation))
    *terms, result = [term.replace("...", ELLIPSIS) for term in written]
    uses = Counter("".join(terms))
    if not arrow:
        result = ELLIPSIS + "".join(sorted(label for label in uses if uses[label] == 1 and label != ELLIPSIS))
    s.valid(len(set(result)) == len(result), "distinct labels in its result, not {}", repr(right))
    s.valid(set(result) <= {*uses, ELLIPSIS}, "only labels of its operands in its result, not {}", repr(right))
    return terms, result


def _labelled(s: Solver, x: Tensor, term: str) -> dict[str, list[Size]]:
    """The dims under each label of one operand."""
    named = len(term.replace(ELLIPSIS, ""))
    if ELLIPSIS not in term:
        s.rank(x, named)
    covered = s.min_rank(x, named) - named
    sizes: dict[str, list[Size]] = {}
    dims = iter(x.shape)
    for label in term:
        own = [next(dims) for _ in range(covered if label == ELLIPSIS else 1)]
        s.equal(sizes.setdefault(label, own), own, "sizes on a diagonal")
    return sizes


@rule("Einsum")
def einsum(s: Solver, *operands: Tensor, equation: str) -> list[Size]:
    terms, result = _parse(s, equation)
    s.valid(len(terms) == len(operands), "a term for each of its {} inputs, not {}", len(operands), len(terms))
    sizes: dict[str, list[Size]] = {ELLIPSIS: []}
    covered = set()
    for x, term in zip(operands, terms):
        for label, dims in _labelled(s, x, term).items():
            if label == ELLIPSIS and dims and sizes[label]:
                s.require(len(dims) == len(sizes[label]), "each ... to cover as many axes", code=codes.RANK_MISMATCH)
            if label == ELLIPSIS:
                covered.add(len(dims))
            sizes[label] = s.broadcast(sizes.get(label, []), dims)
    if len(covered) > 1:
        s.runtime_refuses("a ... that covers no axis beside one that does, where the ranks are declared", on_load=True)
    return [dim for label in result for dim in sizes[label]]
