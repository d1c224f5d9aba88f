"""Blocks as lines of Python."""

from __future__ import annotations

import collections

from shapecheck.backends.expressions import Expressions
from shapecheck.backends.ir import Block, Step, Value, is_bound
from shapecheck.backends.names import comment, literal, tuple_of
from shapecheck.backends.runtime import TORCH_DTYPES
from shapecheck.graph import dtypes
from shapecheck.kernels import control
from shapecheck.typed.facts import Fact, describe


class Statements:
    """Writes a program's body. When `checked`, each top-level tensor is held against its type as it is made."""

    def __init__(self, expressions: Expressions, program: Block, *, checked: bool) -> None:
        self.expressions, self.checked = expressions, checked
        self.lines: list[str] = []
        values = (value for step in program.walk() for value in (*step.inputs, *step.outputs) if value)
        self._has_foreign_types = any(map(_is_foreign, values))

    def function_body(self, block: Block, depth: int) -> None:
        self._steps(block, depth)
        self._write(depth, f"return {tuple_of(map(self.expressions.tensor, block.outputs))}")

    def _write(self, depth: int, text: str) -> None:
        self.lines.append("    " * depth + text)

    def _steps(self, block: Block, depth: int) -> None:
        expired = _last_uses(block)
        for step in block.steps:
            targets = [self.expressions.define(value, step.op) for value in step.outputs]
            if step.op == "If":
                self._branches(step, targets, depth)
            elif step.blocks:
                self._loop(step, targets, depth)
            else:
                call = self.expressions.step(step, on_host=self._runs_on_host(step))
                self._assign(step, ", ".join(targets), call, depth)
            for value, target in zip(step.outputs, targets):
                if self.checked and value.is_reported:
                    self._write(depth, f"check({literal(value.name)}, {target})")
            if expired[step]:
                self._write(depth, f"del {', '.join(map(self.expressions.tensor, expired[step]))}")

    def _assign(self, step: Step, targets: str, expression: str, depth: int) -> None:
        note = ", ".join(filter(None, map(_label, step.outputs))) + f"  {step.node}"
        self._write(depth, f"{targets} = {expression}  {comment(note.strip())}".rstrip("# "))

    def _branches(self, step: Step, targets: list[str], depth: int) -> None:
        (condition,), expressions = filter(None, step.inputs), self.expressions
        known = condition.formula
        test = f"if {expressions.tensor(condition) if known is None else expressions.formula(known.item())}:"
        for header, block in ((test, step.blocks["then_branch"]), ("else:", step.blocks["else_branch"])):
            self._write(depth, header)
            self._steps(block, depth + 1)
            self._assign(step, ", ".join(targets), ", ".join(map(self.expressions.tensor, block.outputs)), depth + 1)
            made = {value for inner in block.steps for value in inner.outputs}
            if spent := [self.expressions.tensor(value) for value in dict.fromkeys(block.outputs) if value in made]:
                self._write(depth + 1, f"del {', '.join(spent)}")

    def _loop(self, step: Step, targets: list[str], depth: int) -> None:
        expressions, block = self.expressions, step.blocks["body"]
        body = expressions.names.fresh("body", numbered=True)
        parameters = [expressions.define(value, value.name, numbered=False) for value in block.inputs]
        self._write(depth, f"def {body}({', '.join(parameters)}):")
        self.function_body(block, depth + 1)

        inputs = step.inputs + [None] * (2 - len(step.inputs) if step.op == "Loop" else 0)
        arguments = [body, *map(expressions.tensor, inputs), *expressions.keywords(step.attributes)]
        if step.op == "SequenceMap":
            function, arguments = control.sequence_map, [*arguments, f"outputs={len(targets)}"]
        else:
            function = {"Loop": control.loop, "Scan": control.scan, "BatchedScan": control.batched_scan}[step.op]  # type: ignore[assignment]
            empties = [self._empty(step, index) for index in range(_state_count(step), len(targets))]
            arguments.append(f"empties=lambda: {tuple_of(empties)}")
            arguments += ["tensor=self.tensor"] * (step.op == "Loop")
        self._assign(step, tuple_of(targets), f"{expressions.function(function)}({', '.join(arguments)})", depth)

    def _empty(self, step: Step, index: int) -> str:
        """A loop's gathered output when there are no turns. A size that is not known is 0."""
        result, item = step.outputs[index], step.blocks["body"].declared[index + (step.op == "Loop")]
        shape = list(item.shape or ())
        if result.shape and step.op != "BatchedScan":
            shape, axes = list(result.shape), step.attributes.get("scan_output_axes")
            del shape[axes[index - _state_count(step)] if axes else 0]
        dims = [self.expressions.formula(dim if is_bound(dim) else 0) for dim in (0, *shape)]
        dtype = next((value.dtype for value in (result, item) if value.dtype is not None), "float32")
        return f"self.tensor((), {literal(str(dtype))}).reshape({tuple_of(dims)})"

    def _runs_on_host(self, step: Step) -> bool:
        """On torch, NumPy does the steps that it alone can, and holds the types that torch cannot compute with."""
        assert step.kernel
        if self.expressions.backend != "torch":
            return False
        values = [value for value in (*step.inputs, *step.outputs) if value]
        unsure = self._has_foreign_types and any(value.dtype is None for value in values)
        return step.kernel.host or unsure or any(map(_is_foreign, values))


def _label(value: Value) -> str:
    if value.label or value.dtype is None:
        return value.label
    return describe(Fact(dtypes.from_numpy(value.dtype), value.shape))


def _state_count(loop: Step) -> int:
    return len(loop.blocks["body"].inputs) - loop.attributes.get("num_scan_inputs", 2)


def _is_foreign(value: Value) -> bool:
    return value.dtype is not None and value.dtype not in TORCH_DTYPES


def _last_uses(block: Block) -> dict[Step, list[Value]]:
    """For each step, the block's own values that nothing needs after it."""
    last: dict[Value, Step] = {}
    for step in block.steps:
        last.update({value: step for value in step.reads() if value in last})
        last.update(dict.fromkeys(step.outputs, step))
    expired, results = collections.defaultdict(list), set(block.outputs)
    for value, step in last.items():
        if value not in results:
            expired[step].append(value)
    return expired
