"""The schemas that rules add to `onnx.defs`, for operators of other domains."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any

from onnx import defs

from shapecheck.graph import dtypes

_Schema = defs.OpSchema
_files: list[Path] = []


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
