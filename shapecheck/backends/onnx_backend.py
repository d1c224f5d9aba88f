"""The backends behind `onnx.backend.base.Backend`, as ONNX's own test runner wants them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import onnx
from onnx.backend.base import Backend, BackendRep

from shapecheck.backends.program import Program, compile_program
from shapecheck.contract.verdicts import check_model
from shapecheck.graph import Model
from shapecheck.typed.given import Given


class Prepared(BackendRep):
    def __init__(self, program: Program) -> None:
        self.program = program

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` is a mapping by name, a list in the model's order, or one array."""
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(self.program.inputs, [inputs] if isinstance(inputs, np.ndarray) else inputs, strict=True))
        outputs = self.program.run(inputs)
        return tuple(outputs[name] for name in self.program.outputs)


class NumpyBackend(Backend):
    name: ClassVar[str] = "numpy"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> Prepared:
        return Prepared(
            compile_program(
                check_model(Model(model), Given()),
                cls.name,
                device=device.lower(),
                checked=kwargs.get("checked", False),
            )
        )

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        feeds = dict(zip(filter(None, node.input), inputs, strict=True))
        helper = onnx.helper
        given = [
            helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for n, x in feeds.items()
        ]
        graph = helper.make_graph(
            [node], "node", given, [onnx.ValueInfoProto(name=name) for name in node.output if name]
        )
        version = kwargs.get("opset_version", 1 if node.domain else onnx.defs.onnx_opset_version())
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid(node.domain, version)])
        return cls.prepare(model, device, **kwargs).run(feeds)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device == "CPU"


class TorchBackend(NumpyBackend):
    name = "torch"

    @classmethod
    def supports_device(cls, device: str) -> bool:
        import torch

        return device == "CPU" or (device.startswith("CUDA") and torch.cuda.is_available())
