"""Which weights a pass may read and store anew, without the model or the memory in use growing much."""

from __future__ import annotations

from itertools import accumulate
from math import inf, prod
from weakref import WeakKeyDictionary

from onnx import SparseTensorProto, TensorProto

from shapecheck.graph import Model, dtypes
from shapecheck.graph.traversal import all_tensors
from shapecheck.graph.weights import Array
from shapecheck.passes.editor import Editor
from shapecheck.passes.scope import Scope

SMALL_WEIGHT = 1024  # elements, which are cheap to read and to store twice
_EXTERNAL_BYTES = 32 << 20  # of external data that is read in all: what is made of it is held, and stored in the model

_limits: WeakKeyDictionary[Model, float] = WeakKeyDictionary()


def is_replaceable(edit: Editor, name: str) -> bool:
    """Whether it is a constant, and another like it can be stored for one reader."""
    if not edit.is_constant(name) or not may_be_read(edit, name):
        return False
    return edit.is_read_once(name) or edit.constant(name, SMALL_WEIGHT) is not None


def replaceable(edit: Editor, name: str) -> Array | None:
    return edit.constant(name) if is_replaceable(edit, name) else None


def may_be_read(scope: Scope, name: str) -> bool:
    holder = scope.holder(name)
    stored = holder and holder.constants[name]
    if isinstance(stored, TensorProto) and stored.data_location == TensorProto.EXTERNAL:
        return _stored_bytes(stored) < _external_limit(scope.source)
    return not isinstance(stored, SparseTensorProto)


def _stored_bytes(tensor: TensorProto) -> int:
    return int(dtypes.byte_size(tensor.data_type, prod(tensor.dims)))


def _external_limit(model: Model) -> float:
    """The external tensors that are smaller than this may all be read."""
    if model not in _limits:
        external = [x for x in all_tensors(model.file.proto) if x.data_location == TensorProto.EXTERNAL]
        sizes = sorted(map(_stored_bytes, external))
        too_large = [size for size, total in zip(sizes, accumulate(sizes)) if total > _EXTERNAL_BYTES]
        _limits[model] = min(too_large, default=inf)
    return _limits[model]
