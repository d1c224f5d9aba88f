"""What runs a node: its kernel, or onnx.reference."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping

import attrs
import numpy as np

from shapecheck.backends.errors import CompileError
from shapecheck.backends.names import is_keyword_name
from shapecheck.graph.weights import Array
from shapecheck.kernels import reference
from shapecheck.kernels.registry import Kernel
from shapecheck.passes.dispatch import attributes_of, inputs_of, kernel_of, outputs_of, refusal
from shapecheck.passes.scope import Scope
from shapecheck.typed.graphs import TypedNode

_REFERENCE = Kernel(reference.run_reference, host=True, foldable=False)


@attrs.frozen(eq=False)
class Choice:
    """For onnx.reference, `model` is the node as a model of its own, which goes before the inputs."""

    kernel: Kernel
    keywords: Mapping[str, object]
    model: Array | None = None


class Chooser:
    """Gathers the nodes that cannot run, so that all are named at once."""

    def __init__(self) -> None:
        self._chosen: dict[Hashable, Choice | str] = {}
        self._refused: dict[str, list[str]] = defaultdict(list)

    def choose(self, scope: Scope, node: TypedNode) -> Choice | None:
        key = node.operation, scope.dtype(node.outputs[0]), len(outputs_of(node)), *map(bool, node.inputs)
        if key not in self._chosen:
            self._chosen[key] = _choice(scope, node)
        if isinstance(choice := self._chosen[key], Choice):
            return choice
        self._refused[f"{node.op!r} ({choice})" if choice else repr(node.op)].append(node.name)
        return None

    def require_no_refusals(self) -> None:
        if self._refused:
            lines = [
                f"{op} at {nodes[0]!r}{f' and {len(nodes) - 1} more' if nodes[1:] else ''}"
                for op, nodes in self._refused.items()
            ]
            raise CompileError(f"the model has operators that cannot run: {'; '.join(lines)}")


def _choice(scope: Scope, node: TypedNode) -> Choice | str:
    """Or why there is none, if there is more to say than that the operator is unknown."""
    operation, kernel = node.operation, kernel_of(node)
    attributes, count = attributes_of(scope, node, kernel), len(outputs_of(node))
    if kernel:
        if odd := [name for name in attributes if not is_keyword_name(name)]:
            return f"an attribute {odd[0]!r}"
        return refusal(scope, node, kernel) or Choice(kernel, kernel.keywords(attributes, count))
    if operation.captures or not reference.has_reference(operation.domain, operation.op_type):
        return ""
    arrays = {name: given for name, given in attributes.items() if isinstance(given, np.ndarray)}
    opsets = {"": 1, **scope.source.opsets, operation.domain: operation.version or 1}
    proto = type(operation.proto)()
    proto.CopyFrom(operation.proto)
    proto.input[:] = inputs_of(node)
    alone = reference.single_node_model(proto, arrays, count, opsets)
    return Choice(_REFERENCE, {}, np.frombuffer(alone, np.uint8)) if reference.can_run(alone) else ""
