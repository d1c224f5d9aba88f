"""Rules by domain, operator and opset version."""

from __future__ import annotations

import importlib
import inspect
import threading
from collections.abc import Callable
from typing import TypeVar

import attrs

from shapecheck.errors import ShapecheckError
from shapecheck.solver.tensors import Sizes

BUILT_IN = "shapecheck_rules"
PLUGIN_GROUP = "shapecheck.rules"

F = TypeVar("F", bound=Callable[..., Sizes | None])


@attrs.frozen
class Rule:
    """After the solver, a function's positional parameters are the inputs; its keyword-only ones are attributes."""

    function: Callable[..., Sizes | None]
    since: int
    inputs: tuple[str, ...]
    required_inputs: int
    variadic: bool
    attributes: tuple[str, ...]
    required_attributes: tuple[str, ...]

    @property
    def is_built_in(self) -> bool:
        return self.function.__module__.startswith(BUILT_IN)

    @classmethod
    def of(cls, function: Callable[..., Sizes | None], since: int) -> Rule:
        plain = inspect.unwrap(function)
        code, defaults = plain.__code__, plain.__kwdefaults__ or {}
        inputs = code.co_varnames[1 : code.co_argcount]
        attributes = code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount]
        required = tuple(name for name in attributes if name not in defaults)
        variadic = bool(code.co_flags & inspect.CO_VARARGS)
        return cls(function, since, inputs, len(inputs) - len(plain.__defaults__ or ()), variadic, attributes, required)


_rules: dict[tuple[str, str], list[Rule]] = {}  # newest version first
_imported: set[str] = set()
_importing = threading.RLock()


def rule(*op_types: str, domain: str = "", since: int = 1) -> Callable[[F], F]:
    """Register a function as the rule of these operators from opset `since` on, in place of any earlier one."""

    def register(function: F) -> F:
        new = Rule.of(function, since)
        if not new.is_built_in:
            load_built_in()  # so that a user's rule comes after ours, and wins
        for op_type in op_types:
            key = "" if domain == "ai.onnx" else domain, op_type
            others = [old for old in _rules.get(key, ()) if old.since != since]
            if not new.is_built_in:  # ours for later opsets would hide it
                others = [old for old in others if old.since < since or not old.is_built_in]
            _rules[key] = sorted([new, *others], key=lambda r: -r.since)
        return function

    return register


def load_built_in() -> None:
    importlib.import_module(BUILT_IN)


def _load_plugins() -> None:
    """Listing installed packages is slow, so it waits for an operator that has no rule."""
    from importlib.metadata import entry_points

    with _importing:
        if PLUGIN_GROUP not in _imported:
            for plugin in entry_points(group=PLUGIN_GROUP):
                try:
                    plugin.load()
                except Exception as error:
                    raise ShapecheckError(f"cannot load the plug-in {plugin.name!r}: {error!r}") from error
            _imported.add(PLUGIN_GROUP)


def find_rule(domain: str, op_type: str, version: int) -> Rule | None:
    if (domain, op_type) not in _rules:
        _load_plugins()
    for candidate in _rules.get((domain, op_type), ()):
        if candidate.since <= version:
            return candidate
    return None


def all_rules() -> dict[tuple[str, str], list[Rule]]:
    load_built_in()
    _load_plugins()
    return dict(_rules)
