"""Formulas that choose by one condition in several places."""

from __future__ import annotations

from shapecheck.symbolic.arithmetic import Select, select
from shapecheck.symbolic.conditions import negate
from shapecheck.symbolic.expr import Dim, Expr


def merged_cases(x: Expr) -> Dim:
    """`a * (1 if c else 0) + b * (0 if c else 1)` as `a if c else b`: exporters without a Where choose this way."""
    if type(x) is not Expr or x.size < 4:
        return x
    choices = [atom for atom in x.atoms if isinstance(atom, Select)]
    switch = next((atom for atom in choices if all([isinstance(case, int) for case in atom.args[1:]])), None)
    if switch is None:
        return x
    condition = switch.args[0]
    sides = {condition: (1, 2), negate(condition): (2, 1)}
    cases = [
        {atom: atom.args[sides[atom.args[0]][side]] for atom in choices if atom.args[0] in sides} for side in (0, 1)
    ]
    if len(cases[0]) < len(choices):  # each further condition would double it
        return x
    then, otherwise = (x.rebuild([case.get(atom, atom) for atom in x.args]) for case in cases)
    merged = select(condition, then, otherwise)
    return merged if not isinstance(merged, Expr) or merged.size <= x.size else x
