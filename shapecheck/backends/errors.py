"""What can go wrong in compiling or running a model, beside inputs of the wrong shape."""

from shapecheck.errors import ShapecheckError


class CompileError(ShapecheckError):
    """The model has errors, or operators that cannot run."""


class ExecutionError(ShapecheckError):
    """A node failed on the data that it was given, such as an index out of range."""


class TypeMismatch(ShapecheckError):
    """In checked mode, a tensor is not of its inferred type: a fault in a rule or a kernel."""
