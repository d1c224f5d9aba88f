"""A compiled model."""

from __future__ import annotations

import contextvars
import importlib.util
import itertools
import linecache
import weakref
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import attrs

from shapecheck.backends.checked_runs import Checker
from shapecheck.backends.errors import CompileError
from shapecheck.backends.loading import model_class
from shapecheck.backends.runtime import Device, Runtime
from shapecheck.backends.source import Source, generate
from shapecheck.backends.uncovered import UncoveredRequests
from shapecheck.errors import UsageError
from shapecheck.kernels.arrays import Value
from shapecheck.passes.inlining import inline_calls

if TYPE_CHECKING:
    from shapecheck.typed.model import TypedModel

BACKENDS = ("numpy", "torch")

_checker: contextvars.ContextVar[Checker] = contextvars.ContextVar("checker")
_serials = itertools.count(1)


def require_runnable(typed: TypedModel, backend: str) -> None:
    if backend not in BACKENDS:
        raise UsageError(f"there is no backend {backend!r}; choose 'numpy' or 'torch'")
    if not typed.runs:
        errors = (f"{error.place or 'the model'}: {error.message}" for error in typed.errors)
        raise CompileError(f"the model has errors: {'; '.join(errors)}")


def detached(typed: TypedModel) -> TypedModel:
    """The report with its weights in memory, for all the programs that are made of it, now or on first use."""
    return attrs.evolve(typed, source=typed.source.detached())


def compile_program(
    typed: TypedModel, backend: str = "numpy", device: Device = None, *, checked: bool = False
) -> Program:
    """`device` is torch's. A `checked` program raises TypeMismatch at a tensor that is not of its inferred type."""
    require_runnable(typed, backend)
    if backend == "numpy" and device not in (None, "cpu"):
        raise UsageError(f"NumPy runs on the CPU, not on {device!r}; use the torch backend")
    if backend == "torch" and not importlib.util.find_spec("torch"):
        raise UsageError('the torch backend needs PyTorch: pip install torch, or this package with its "torch" extra')
    return Program(detached(typed), backend, device, checked)


class _Fallback(Runtime):
    """What generated code hands over to."""

    def __init__(self, compute: Callable[..., tuple[Value, ...]]) -> None:
        self.compute = compute


class Program:
    """`source` is the Python that it runs. One program serves every valid size, and may be run from several threads."""

    def __init__(self, typed: TypedModel, backend: str, device: Device, checked: bool) -> None:
        self.backend, self.inputs, self.outputs = backend, list(typed.inputs), list(typed.outputs)
        self._typed, self._device, self._checked = typed, device, checked
        self._claimed = inline_calls(typed) if checked else typed
        graph = typed.source.graph
        self._defaults = frozenset(graph.inputs).difference(self.inputs)
        self._preflight = UncoveredRequests(typed)
        self._general: dict[tuple[str, ...], Runtime] = {}
        source = generate(typed, backend, checked=checked)
        self.source, self._model = source.text, self._load(source)

    def run(self, feeds: Mapping[str, Value]) -> dict[str, Value]:
        """{output name: array} for {input name: array}. Given torch tensors, the torch backend returns tensors."""
        overridden = tuple(sorted(self._defaults.intersection(feeds)))
        model = self._general_model(overridden) if overridden else self._model
        if overridden:
            self._preflight(model.admitted(feeds))
        if not self._checked:
            return model.run(feeds)
        token = _checker.set(Checker.for_request(self._claimed, model.admitted(feeds)))
        try:
            return model.run(feeds)
        finally:
            _checker.reset(token)

    def _in_general(self, *inputs: Value) -> tuple[Value, ...]:
        self._preflight(dict(zip(self.inputs, inputs)))
        return self._general_model().compute(*inputs)

    def _general_model(self, overridden: tuple[str, ...] = ()) -> Runtime:
        """For runs outside the report's assumptions."""
        if overridden not in self._general:
            source = generate(self._typed, self.backend, general=True, checked=self._checked, overridden=overridden)
            self._general[overridden] = self._load(source)
        return self._general[overridden]

    def _load(self, source: Source) -> Runtime:
        filename = f"<shapecheck {next(_serials)}>"
        options = {"device": self._device} if self.backend == "torch" else {}
        model = model_class(source.text, filename, checker=_checker.get)(weights=source.weights, **options)
        model.general = lambda: _Fallback(self._in_general)  # type: ignore[method-assign]
        self._device = getattr(model, "device", None)  # "cuda" is whichever GPU is current
        weakref.finalize(model, linecache.cache.pop, filename, None)
        return model
