"""What each diagnostic code means: the one source of `shapecheck explain CODE` and docs/diagnostics.md."""

from __future__ import annotations

from typing import NamedTuple


class Code(NamedTuple):
    severity: str
    summary: str
    explanation: str


CODES = {
    "shape-mismatch": Code(
        "error",
        "Sizes do not fit the operator",
        "A condition that the operator puts on its sizes holds for no non-empty input. Each operand is listed with "
        "the origin of its clashing size; mend the node or weight that the wrong one comes from.",
    ),
    "rank-mismatch": Code(
        "error",
        "A tensor has the wrong number of axes",
        "Look for a missing or extra Squeeze, Unsqueeze or Reshape before the node, or a missing batch axis.",
    ),
    "broadcast-mismatch": Code(
        "error",
        "Sizes do not broadcast",
        "Shapes are aligned at their last axis, and each pair of sizes must be equal or include a 1. A bias over "
        "channels that are not last needs trailing axes of size 1.",
    ),
    "matmul-mismatch": Code(
        "error",
        "Matrices cannot be multiplied",
        "The left operand's last size must equal the right one's next-to-last. A transposed weight or a changed "
        "hidden size is the usual cause.",
    ),
    "reshape-mismatch": Code(
        "error",
        "A Reshape cannot keep the number of elements",
        "The target must hold exactly the input's elements. A 0 copies the input's size unless allowzero is set, and "
        "a single -1 takes what is left, which must be a whole number.",
    ),
    "index-out-of-range": Code(
        "error",
        "An index falls outside its axis",
        "The indices are constants, or follow from the input sizes, and one lies outside the axis that it indexes.",
    ),
    "dtype-mismatch": Code(
        "error",
        "Element types clash, or the operator does not take this one",
        "ONNX never converts types by itself. Insert a Cast, or import an opset in which the operator takes the type.",
    ),
    "bad-attribute": Code(
        "error",
        "An attribute is missing, unknown, of the wrong type or out of range",
        "Attributes are checked against the operator's schema in the model's opset, and axes against the rank. If "
        "the opset number was edited by hand, convert the model with onnx.version_converter instead.",
    ),
    "bad-arity": Code(
        "error",
        "A node or subgraph has the wrong number of inputs or outputs",
        "Several operators turned attributes into inputs in later opsets, so check the opset that the model imports.",
    ),
    "bad-tensor": Code(
        "error",
        "A constant tensor is faulty",
        "Its data does not match its dims and element type, or its external data lies outside the model's folder, "
        "where it is never read.",
    ),
    "missing-opset": Code(
        "error",
        "The model's opsets do not include this operator",
        "Import the operator's domain, at a version in which the operator exists.",
    ),
    "cycle": Code(
        "error",
        "Nodes depend on each other",
        "No order of execution exists. After editing a graph, a node often reads its own output by mistake.",
    ),
    "undefined-tensor": Code(
        "error",
        "Nothing defines a tensor that is used",
        "It is no input, initializer or node output of this graph or an enclosing one.",
    ),
    "duplicate-tensor": Code(
        "error", "A tensor is defined twice", "Every tensor has one definition. Rename one of the two."
    ),
    "recursive-function": Code(
        "error", "A local function calls itself", "ONNX functions may not be recursive, directly or through others."
    ),
    "contradictory-requirements": Code(
        "error",
        "Two nodes require sizes that exclude each other",
        "Each could run at some size, but no size suits both. Often one of them was frozen when the model was traced.",
    ),
    "unmet-requirement": Code(
        "error",
        "The given sizes break a requirement",
        "The model runs at other sizes. Pad or crop the input to one of the nearest sizes listed.",
    ),
    "given-shape-mismatch": Code(
        "error",
        "A tensor cannot have the shape given with --shape",
        "It contradicts the model's fixed sizes, another input with the same dim name, or what the graph computes.",
    ),
    "unsupported-range": Code(
        "error",
        "A size in a --supports range does not work",
        "The message names such a size. Narrow the range, or change the node that imposes the requirement.",
    ),
    "unproven-range": Code(
        "error",
        "A --supports range could be neither proved nor refuted",
        "Narrow the range, pin other sizes with --dim, or add rules for unknown operators.",
    ),
    "unexpected-type": Code(
        "error",
        "A tensor is not of the type given with --expect",
        "Formulas are compared by meaning, where the model's requirements hold. An unknown size meets only `?`.",
    ),
    "false-declaration": Code(
        "error",
        "A declared type holds at no size",
        "An output or value_info entry contradicts what the graph computes, usually after an edit. Runtimes and "
        "optimizers trust such entries. `-o OUT` writes the model with the inferred types.",
    ),
    "internal-error": Code(
        "error",
        "A rule has a fault",
        "The fault is shapecheck's or a custom rule's, not the model's. The model counts as not checked.",
    ),
    "narrow-declaration": Code(
        "warning",
        "A declared type holds only at some sizes",
        "Exporters often freeze a dim at the traced size, or give unrelated sizes one made-up name. `-o OUT` writes "
        "the model with the inferred types.",
    ),
    "frozen-axis": Code(
        "warning",
        "An axis is declared dynamic, but only one size works",
        "The size was recorded as a constant while tracing. Compute it from the input's shape and export again, or "
        "declare the axis fixed.",
    ),
    "failing-branch": Code(
        "warning",
        "A branch or loop body fails whenever it runs",
        "Whether it runs depends on the data, so the model may still work.",
    ),
    "runtime-differs": Code(
        "warning",
        "ONNX Runtime departs from the specification here",
        "The reported type follows the specification; the message gives both results. Avoid the construct.",
    ),
    "unknown-operator": Code(
        "warning",
        "An operator has no rule",
        "Checking goes on past it, with the model's declared types where there are some. Add a rule with --rules.",
    ),
    "newer-opset": Code(
        "warning",
        "The model's opset is newer than the installed onnx",
        "Operators are checked by their latest known definition, and a node that does not fit it counts as unknown.",
    ),
}
