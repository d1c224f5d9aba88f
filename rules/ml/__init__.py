"""The operators of ai.onnx.ml. Their spec seldom states a shape, so ONNX Runtime decides."""

from __future__ import annotations

from shapecheck.graph.operations import Attribute
from shapecheck.solver import Size, Solver, Tensor

DOMAIN = "ai.onnx.ml"


def rows_and_features(s: Solver, x: Tensor) -> list[Size]:
    """A vector is one row."""
    if not x.shape.known:
        return s.unknown_dims(2)
    return [1, x.shape[0]] if x.rank == 1 else s.rank(x, 2)


def one_list(s: Solver, *names: str) -> tuple[str, Attribute]:
    """The name and value of the one of these attributes that is set."""
    given = [name for name in names if s.attributes.get(name)]
    s.valid(len(given) == 1, "exactly one of {}", ", ".join(names))
    return given[0], s.attributes[given[0]]
