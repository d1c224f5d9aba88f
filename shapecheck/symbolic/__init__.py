"""Integer formulas: arithmetic, conditions, bounds, solving, parsing and printing. Knows no ONNX."""

# `expr` loads first: it and the modules that define its operators refer to each other.
from shapecheck.symbolic.expr import (
    Dim,
    Expr,
    FormulaTooLarge,
    Kind,
    Symbol,
    Term,
    in_order,
    is_on_inputs,
    substitute,
    symbols_of,
)

# isort: split
from shapecheck.symbolic.arithmetic import ceil_divide, exact_quotient, maximum, minimum, select
from shapecheck.symbolic.conditions import Condition, Truth, all_of, any_of, either, eq, implies, ne, negate
from shapecheck.symbolic.constraints import Constraints
from shapecheck.symbolic.evaluation import Evaluator
from shapecheck.symbolic.foreign import as_term
from shapecheck.symbolic.parsing import FormulaError, identifier, parse_condition, parse_formula
from shapecheck.symbolic.printing import to_text

__all__ = [
    "Condition",
    "Constraints",
    "Dim",
    "Evaluator",
    "Expr",
    "FormulaError",
    "FormulaTooLarge",
    "Kind",
    "Symbol",
    "Term",
    "Truth",
    "all_of",
    "any_of",
    "as_term",
    "ceil_divide",
    "either",
    "eq",
    "exact_quotient",
    "identifier",
    "implies",
    "in_order",
    "is_on_inputs",
    "maximum",
    "minimum",
    "ne",
    "negate",
    "parse_condition",
    "parse_formula",
    "select",
    "substitute",
    "symbols_of",
    "to_text",
]
