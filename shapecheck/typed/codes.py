"""What each diagnostic code means: the one source of `shapecheck explain CODE` and docs/diagnostics.md."""

from __future__ import annotations

import enum
from typing import Literal, TypeAlias

Severity: TypeAlias = Literal["error", "warning"]


class Stage(enum.Enum):
    """When a fault strikes."""

    LOAD = enum.auto()  # the model does not load, whether or not the node would ever run
    RUN = enum.auto()  # only a run that reaches the node meets it
    DECLARATION = enum.auto()  # the graph is sound, but not what the file says of it
    WISH = enum.auto()  # the model is sound, but not what the caller hoped for
    CHECK = enum.auto()  # it is about the check, not the model


class Code(str):
    """Equal to its name."""

    severity: Severity
    stage: Stage
    summary: str
    explanation: str

    def __new__(
        cls, name: str, severity: Severity = "error", stage: Stage = Stage.RUN, summary: str = "", explanation: str = ""
    ) -> Code:
        code = super().__new__(cls, name)
        code.severity, code.stage, code.summary, code.explanation = severity, stage, summary, explanation
        return code

    def at_run_time(self) -> Code:
        """The same code, for a fault that rests on a rank or a value."""
        return Code(self, self.severity, Stage.RUN, self.summary, self.explanation)


def named(name: str, severity: Severity) -> Code:
    """A rule may give a code as text, and a user's rule one of its own."""
    code = name if isinstance(name, Code) else CODES.get(name)
    return code if code is not None and code.severity == severity else Code(name, severity)


SHAPE_MISMATCH = Code(
    "shape-mismatch",
    "error",
    Stage.RUN,
    "Sizes do not fit the operator",
    "A condition that the operator puts on its sizes holds for no non-empty input. Each operand is listed with "
    "the origin of its clashing size; mend the node or weight that the wrong one comes from.",
)
RANK_MISMATCH = Code(
    "rank-mismatch",
    "error",
    Stage.RUN,
    "A tensor has the wrong number of axes",
    "Look for a missing or extra Squeeze, Unsqueeze or Reshape before the node, or a missing batch axis.",
)
BROADCAST_MISMATCH = Code(
    "broadcast-mismatch",
    "error",
    Stage.RUN,
    "Sizes do not broadcast",
    "Shapes are aligned at their last axis, and each pair of sizes must be equal or include a 1. A bias over "
    "channels that are not last needs trailing axes of size 1.",
)
MATMUL_MISMATCH = Code(
    "matmul-mismatch",
    "error",
    Stage.RUN,
    "Matrices cannot be multiplied",
    "The left operand's last size must equal the right one's next-to-last. A transposed weight or a changed "
    "hidden size is the usual cause.",
)
RESHAPE_MISMATCH = Code(
    "reshape-mismatch",
    "error",
    Stage.RUN,
    "A Reshape cannot keep the number of elements",
    "The target must hold exactly the input's elements. A 0 copies the input's size unless allowzero is set, and "
    "a single -1 takes what is left, which must be a whole number.",
)
INDEX_OUT_OF_RANGE = Code(
    "index-out-of-range",
    "error",
    Stage.RUN,
    "An index falls outside its axis",
    "The indices are constants, or follow from the input sizes, and one lies outside the axis that it indexes.",
)
DTYPE_MISMATCH = Code(
    "dtype-mismatch",
    "error",
    Stage.LOAD,
    "Element types clash, or the operator does not take this one",
    "ONNX never converts types by itself. Insert a Cast, or import an opset in which the operator takes the type.",
)
BAD_ATTRIBUTE = Code(
    "bad-attribute",
    "error",
    Stage.LOAD,
    "An attribute is missing, unknown, of the wrong type or out of range",
    "Attributes are checked against the operator's schema in the model's opset, and axes against the rank. If "
    "the opset number was edited by hand, convert the model with onnx.version_converter instead.",
)
BAD_ARITY = Code(
    "bad-arity",
    "error",
    Stage.LOAD,
    "A node or subgraph has the wrong number of inputs or outputs",
    "Several operators turned attributes into inputs in later opsets, so check the opset that the model imports.",
)
BAD_TENSOR = Code(
    "bad-tensor",
    "error",
    Stage.LOAD,
    "A constant tensor is faulty",
    "Its data does not match its dims and element type; or its external data has a malformed offset or length, ends "
    "too early, or lies outside the model's folder, where it is never read. A weights file may be absent.",
)
MISSING_OPSET = Code(
    "missing-opset",
    "error",
    Stage.LOAD,
    "The model's opsets do not include this operator",
    "Import the operator's domain, at a version in which the operator exists and is not deprecated. A function has "
    "imports of its own, which must give each operator the same definition as the model's.",
)
CYCLE = Code(
    "cycle",
    "error",
    Stage.LOAD,
    "Nodes depend on each other",
    "No order of execution exists. After editing a graph, a node often reads its own output by mistake.",
)
UNDEFINED_TENSOR = Code(
    "undefined-tensor",
    "error",
    Stage.LOAD,
    "Nothing defines a tensor that is used",
    "It is no input, initializer or node output of this graph or an enclosing one.",
)
DUPLICATE_TENSOR = Code(
    "duplicate-tensor",
    "error",
    Stage.LOAD,
    "A tensor is defined twice",
    "Every tensor has one definition, and a subgraph may not reuse a name that it can see outside. Rename one of them.",
)
MALFORMED_MODEL = Code(
    "malformed-model",
    "error",
    Stage.LOAD,
    "The model breaks a rule of the ONNX format",
    "Such as two nodes or functions of one name, an unknown IR version or element type, or a default that contradicts "
    "its input. onnx.checker or the specification forbids it; where ONNX Runtime runs it anyway, the message says so.",
)
RECURSIVE_FUNCTION = Code(
    "recursive-function",
    "error",
    Stage.LOAD,
    "A local function calls itself",
    "ONNX functions may not be recursive, directly or through others.",
)
CONTRADICTORY_REQUIREMENTS = Code(
    "contradictory-requirements",
    "error",
    Stage.RUN,
    "Two nodes require sizes that exclude each other",
    "Each could run at some size, but no size suits both. Often one of them was frozen when the model was traced.",
)
UNMET_REQUIREMENT = Code(
    "unmet-requirement",
    "error",
    Stage.RUN,
    "The given sizes break a requirement",
    "The model runs at other sizes. Pad or crop the input to one of the nearest sizes listed.",
)
GIVEN_SHAPE_MISMATCH = Code(
    "given-shape-mismatch",
    "error",
    Stage.RUN,
    "A tensor cannot have the shape given with --shape",
    "It contradicts the model's fixed sizes, another input with the same dim name, or what the graph computes.",
)
UNSUPPORTED_RANGE = Code(
    "unsupported-range",
    "error",
    Stage.WISH,
    "A size in a --supports range does not work",
    "The message names such a size. Narrow the range, or change the node that imposes the requirement.",
)
UNPROVEN_RANGE = Code(
    "unproven-range",
    "error",
    Stage.WISH,
    "A --supports range could be neither proved nor refuted",
    "Narrow the range, pin other sizes with --dim, or add rules for unknown operators.",
)
UNEXPECTED_TYPE = Code(
    "unexpected-type",
    "error",
    Stage.WISH,
    "A tensor is not of the type given with --expect",
    "Formulas are compared by meaning, where the model's requirements hold. An unknown size meets only `?`.",
)
FALSE_DECLARATION = Code(
    "false-declaration",
    "error",
    Stage.DECLARATION,
    "A declared type holds at no size",
    "An output, a value_info entry or a subgraph's input contradicts what the graph computes, in some turn if it is "
    "in a loop; usually after an edit or a conversion to float16. Runtimes refuse such entries or trust them. `-o OUT` "
    "writes the model with the inferred types.",
)
RUNTIME_REFUSES = Code(
    "runtime-refuses",
    "error",
    Stage.LOAD,
    "The runtime named with --runtime refuses a valid node",
    "The specification allows the node, but that runtime does not implement this case, or has no kernel for its "
    "opset and element types. Without --runtime, a case that it does not implement is a `runtime-differs` warning.",
)
INTERNAL_ERROR = Code(
    "internal-error",
    "error",
    Stage.CHECK,
    "A rule has a fault",
    "The fault is shapecheck's or a custom rule's, not the model's. The model counts as not checked.",
)
NARROW_DECLARATION = Code(
    "narrow-declaration",
    "warning",
    Stage.DECLARATION,
    "A declared type holds only at some sizes",
    "Exporters often freeze a dim at the traced size, or give unrelated sizes one made-up name. `-o OUT` writes "
    "the model with the inferred types.",
)
HARMLESS_DECLARATION = Code(
    "harmless-declaration",
    "warning",
    Stage.DECLARATION,
    "Declared types are wrong where no runtime acts on them",
    "Such as a wrong formula in an inner dim name, or a `[1]` constant declared as a scalar. One warning stands for "
    "all of them. `-o OUT` writes the model with the inferred types.",
)
FROZEN_AXIS = Code(
    "frozen-axis",
    "warning",
    Stage.RUN,
    "An axis is declared dynamic, but only one size works",
    "The size was recorded as a constant while tracing. Compute it from the input's shape and export again, or "
    "declare the axis fixed. If it is the batch, the unfreeze command mends the model.",
)
FAILING_BRANCH = Code(
    "failing-branch",
    "warning",
    Stage.RUN,
    "A branch or loop body fails whenever it runs",
    "Whether it runs depends on the data, so the model may still work.",
)
RUNTIME_DIFFERS = Code(
    "runtime-differs",
    "warning",
    Stage.RUN,
    "ONNX Runtime departs from the specification here",
    "It refuses the node, or gives another result; the message says which. Avoid the construct. With `--runtime "
    "onnxruntime`, a refusal is an error.",
)
UNKNOWN_OPERATOR = Code(
    "unknown-operator",
    "warning",
    Stage.CHECK,
    "An operator has no rule",
    "Checking goes on past it, with the model's declared types where there are some. Add a rule with --rules.",
)
NEWER_OPSET = Code(
    "newer-opset",
    "warning",
    Stage.CHECK,
    "The model's opset is newer than the installed onnx",
    "Operators are checked by their latest known definition, and a node that does not fit it counts as unknown.",
)
CHANGED_INPUT = Code(
    "changed-input",
    "error",
    Stage.WISH,
    "`diff`: an input no longer takes what callers send",
    "It is gone, is new and has no default, has lost its default, or has another element type, rank or fixed size.",
)
CHANGED_OUTPUT = Code(
    "changed-output",
    "error",
    Stage.WISH,
    "`diff`: an output is gone or has another type",
    "Shapes are compared by meaning, on the requests that the old model accepts.",
)
RENAMED_OUTPUT = Code(
    "renamed-output",
    "error",
    Stage.WISH,
    "`diff`: an output that was named has another name",
    "It is compared with the one in its place. Export with fixed output names; or ignore this code, if all callers "
    "take the outputs by position.",
)
MOVED_OUTPUT = Code(
    "moved-output",
    "error",
    Stage.WISH,
    "`diff`: outputs are in another order",
    "Callers that unpack them by position would get the wrong ones. Ignore this code if all ask for them by name.",
)
LOST_REQUESTS = Code(
    "lost-requests",
    "error",
    Stage.WISH,
    "`diff`: sizes or values that ran before are refused",
    "The notes give such a request. If no caller sends one, leave them out with --assume, --dim, --shape or --value.",
)
UNDECIDED_CHANGE = Code(
    "undecided-change",
    "error",
    Stage.WISH,
    "`diff`: the models differ in a way that could be neither proved harmless nor shown to break",
    "Where the sizes decide, bound them with --assume or --dim, so that each can be tried. Where the data decides, "
    "compare real runs.",
)
MADE_UP_NAME = Code(
    "made-up-name",
    "warning",
    Stage.WISH,
    "`diff`: an output that nobody named has another name",
    "It is compared with the one in its place. A caller that asks for a name such as '1305' has to follow; export "
    "with output_names to keep them fixed.",
)
MOVED_INPUT = Code(
    "moved-input",
    "warning",
    Stage.WISH,
    "`diff`: inputs are in another order",
    "Requests go by name, but callers that bind inputs by position have to follow.",
)
NEWER_RUNTIME = Code(
    "newer-runtime",
    "warning",
    Stage.WISH,
    "`diff`: the model needs more of its runtime",
    "An opset or the IR version is higher, or an operator domain is new. A runtime that loaded the old file may "
    "refuse this one.",
)
NOT_COMPARED = Code(
    "not-compared",
    "warning",
    Stage.CHECK,
    "`diff`: some requests were left out",
    "The old model does not run; or its report lacks something, and should be stored again; or no formula covers sizes "
    "of many millions, which --assume can rule out.",
)
COMPATIBLE_CHANGE = Code(
    "compatible-change",
    "warning",
    Stage.WISH,
    "`diff`: a change that breaks no request",
    "Such as more sizes, or a new input with a default. It is shown as a note, and passes even with --strict.",
)

CODES: dict[str, Code] = {code: code for code in list(globals().values()) if isinstance(code, Code)}

BAD_ARGUMENT = BAD_ATTRIBUTE.at_run_time()  # such as an axis that this run's tensor lacks
