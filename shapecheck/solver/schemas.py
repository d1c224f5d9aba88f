"""What rules add to `onnx.defs`: the schemas of other domains, and the values that attributes may have."""

from __future__ import annotations

from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import Any

import attrs
from onnx import defs

from shapecheck.graph import Operation, dtypes
from shapecheck.solver.signals import Mismatch
from shapecheck.typed import codes
from shapecheck.typed.diagnostics import Phrase

RUNS_ANYWAY = " (ONNX Runtime runs it all the same)"  # ends an error that the runtime is known to overlook

_Schema = defs.OpSchema


@attrs.frozen
class Choice:
    """The values of an attribute, or of each entry of a list. ONNX Runtime takes the `overlooked` ones too."""

    allowed: Collection[object]
    overlooked: Collection[object] = ()
    is_enforced: bool = True  # if not, ONNX Runtime takes any

    def __str__(self) -> str:
        if isinstance(self.allowed, range):
            return f"from {self.allowed[0]} to {self.allowed[-1]}"
        *others, last = [repr(value) for value in self.allowed if value != ""]
        return f"{', '.join(others)} or {last}" if others else last


_choices: dict[tuple[str, str], dict[str, dict[int, Choice]]] = {}  # by operator, attribute and first opset
_files: list[Path] = []


def choices(*op_types: str, domain: str = "", since: int = 1, **attributes: Choice | Collection[object]) -> None:
    """From opset `since` on, these operators' attributes have one of these values."""
    for op_type in op_types:
        for name, choice in attributes.items():
            by_opset = _choices.setdefault((domain, op_type), {}).setdefault(name, {})
            by_opset[since] = choice if isinstance(choice, Choice) else Choice(choice)


def check_choices(operation: Operation) -> None:
    for name, by_opset in _choices.get((operation.domain, operation.op_type), {}).items():
        given = operation.attributes.get(name)
        opsets = [since for since in by_opset if since <= (operation.version or since)]
        if given is None or not opsets:
            continue
        choice = by_opset[max(opsets)]
        for value in dict.fromkeys(given) if isinstance(given, tuple) else [given]:
            if value not in choice.allowed:
                wanted = str(choice) + (f" in opset {operation.version}" if len(by_opset) > 1 else "")
                runs = value in choice.overlooked or not choice.is_enforced
                what = "needs {} to be {}, not {}" + RUNS_ANYWAY * runs
                raise Mismatch(codes.BAD_ATTRIBUTE, Phrase(what, (name, wanted, repr(value))))


def add_schemas(file: Path) -> None:
    """The file is JSON, with an entry for each qualified name. It is read when a model first needs it."""
    _files.append(file)


@cache
def _entries(file: Path) -> dict[str, Any]:
    import json

    entries: dict[str, Any] = json.loads(file.read_bytes())
    return entries


def added_schema(domain: str, op_type: str) -> tuple[defs.OpSchema, bool] | None:
    """An operator's schema, and whether it takes attributes that this does not list."""
    name = f"{domain}.{op_type}" if domain else op_type
    entry = next((entries[name] for entries in map(_entries, _files) if name in entries), None)
    if entry is None:
        return None
    inputs, outputs = ([_parameter(*text.split()) for text in entry[side]] for side in ("inputs", "outputs"))
    types = [
        (variable, [f"tensor({kind})" for kind in kinds.split() if kind in dtypes.BY_NAME], "")
        for variable, kinds in entry["types"].items()
    ]
    attributes = [_attribute(*text.split()) for text in entry["attributes"]]
    schema = _Schema(op_type, domain, 1, inputs=inputs, outputs=outputs, type_constraints=types, attributes=attributes)
    return schema, entry.get("takes_any_attribute", False)


def _parameter(name: str, kind: str, option: str = "Single", mixing: str = "") -> defs.OpSchema.FormalParameter:
    as_enum = getattr(_Schema.FormalParameterOption, option)
    return _Schema.FormalParameter(name, kind, param_option=as_enum, is_homogeneous=not mixing)


def _attribute(name: str, kind: str, need: str = "") -> defs.OpSchema.Attribute:
    return _Schema.Attribute(name, getattr(_Schema.AttrType, kind), required=bool(need))
