"""A program before it is source: blocks of steps over values."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import helper

from shapecheck.kernels.registry import Kernel, find
from shapecheck.symbolic import Dim, Term

LATEST_OPSET = 2**31


@dataclass(eq=False, slots=True)
class Value:
    """A tensor, sequence or optional. Its formula mentions only symbols that the inputs bind."""

    name: str = ""
    dtype: np.dtype[Any] | None = None
    shape: tuple[Dim | None, ...] | None = None
    label: str = ""  # its type, as a report shows it
    constant: np.ndarray | None = None
    formula: np.ndarray | None = None  # its elements, as an array of integer formulas
    producer: Step | None = None
    is_reported: bool = False  # a tensor of the main graph, which a report knows by its name

    @classmethod
    def of(cls, constant: np.ndarray, name: str = "") -> Value:
        return cls(name, constant.dtype, constant.shape, constant=constant)

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def dims(self) -> tuple[Dim, ...] | None:
        """Its shape, if every dim can be computed from the inputs' sizes."""
        return None if self.shape is None or not all(map(is_bound, self.shape)) else self.shape  # type: ignore[return-value]

    @property
    def elements(self) -> np.ndarray | None:
        return self.formula if self.constant is None else self.constant

    def has_shape_of(self, other: Value) -> bool:
        return self.shape is not None and self.shape == other.shape and None not in self.shape


@dataclass(eq=False, slots=True)
class Step:
    """One call. `op` is the operator's name, after its domain if it has one; a control-flow step has no kernel."""

    op: str
    kernel: Kernel | None
    inputs: list[Value | None]
    outputs: list[Value]
    attributes: dict[str, Any] = field(default_factory=dict)
    blocks: dict[str, Block] = field(default_factory=dict)
    node: str = ""

    @property
    def is_training(self) -> bool:
        """Do a Dropout's or BatchNormalization's attributes put it in training? Before opset 7 that was the default."""
        is_legacy = self.kernel is not None and self.kernel.since < 7
        return not self.attributes.get("is_test") if is_legacy else bool(self.attributes.get("training_mode"))

    def become(self, model: Value) -> None:
        """Compute this step's result as that value is computed."""
        other = model.producer
        assert other
        self.op, self.kernel, self.inputs, self.attributes = other.op, other.kernel, other.inputs, other.attributes

    def reads(self) -> Iterator[Value]:
        """Its inputs, and what its blocks use from outside."""
        yield from filter(None, self.inputs)
        for block in self.blocks.values():
            yield from block.captures()


@dataclass(eq=False, slots=True)
class Block:
    inputs: list[Value] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    declared: list[Value] = field(default_factory=list)  # what a subgraph says that its outputs are

    def reads(self) -> Iterator[Value]:
        for step in self.steps:
            yield from step.reads()
        yield from self.outputs

    def captures(self) -> list[Value]:
        own = {*self.inputs, *(value for step in self.steps for value in step.outputs)}
        return [value for value in dict.fromkeys(self.reads()) if value not in own]

    def walk(self) -> Iterator[Step]:
        for step in self.steps:
            yield step
            for block in step.blocks.values():
                yield from block.walk()


def is_bound(formula: object) -> bool:
    """Is this a number, or a formula in the inputs' sizes?"""
    return isinstance(formula, int) or (isinstance(formula, Term) and all(s.is_input for s in formula.symbols))


def derive(op: str, inputs: Sequence[Value | None], **attributes: Any) -> Value:
    """The result of a new step of a standard operator. `tidy` gives the step its place."""
    result = Value(dtype=inputs[0].dtype if inputs[0] else None)
    result.producer = Step(op, find("", op, LATEST_OPSET), list(inputs), [result], attributes)
    return result


def dims_value(dims: Sequence[Dim]) -> Value:
    """A vector of int64 with these elements."""
    if all(isinstance(dim, int) for dim in dims):
        return Value.of(np.array(dims, np.int64))
    formula = np.empty(len(dims), object)
    formula[:] = dims
    return Value(dtype=np.dtype(np.int64), shape=formula.shape, formula=formula)


def numpy_dtype(element_type: int | None) -> np.dtype[Any] | None:
    return helper.tensor_dtype_to_np_dtype(element_type) if element_type else None


def tidy(block: Block, outer: frozenset[Step] = frozenset()) -> None:
    """Drop the steps that no output needs, and put newly derived steps before their first use."""
    listed = outer | frozenset(block.steps)
    steps: dict[Step, None] = {}

    def place(values: Sequence[Value | None]) -> None:
        for value in values:
            if value and (step := value.producer) and step not in listed and step not in steps:
                place(step.inputs)
                steps[step] = None

    for step in block.steps:
        place(step.inputs)
        for inner in step.blocks.values():
            tidy(inner, listed.union(steps))
        steps[step] = None
    place(block.outputs)

    needed, kept = set(block.outputs), []
    for step in reversed(steps):
        if not needed.isdisjoint(step.outputs):
            needed.update(step.reads())
            kept.append(step)
    block.steps = kept[::-1]
