"""Opening the two sides of a comparison."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from itertools import takewhile
from operator import eq
from pathlib import Path, PureWindowsPath
from typing import TypeAlias

from shapecheck.contract.diff.changes import listed
from shapecheck.contract.diff.stored import Json, StoredVersion
from shapecheck.contract.diff.versions import ModelVersion, Version
from shapecheck.errors import ShapecheckError, UsageError
from shapecheck.graph import Model, ModelSource

OldSource: TypeAlias = "ModelSource | Json"

_HEAD = 256  # bytes, in which JSON has opened its first bracket


def open_model(source: ModelSource, name: str, runtime: str | None) -> ModelVersion:
    """`name` stands for a model that has no path."""
    name = os.fspath(source) if isinstance(source, (str, os.PathLike)) else name
    try:
        return ModelVersion(Model(source), name, runtime)
    except ShapecheckError as error:
        raise type(error)(f"{name}: {error}") from None


def open_old(source: OldSource, new: str, runtime: str | None) -> Version:
    """A model or a report. Of several reports in one file, that of the model at the path `new`."""
    if isinstance(source, Mapping):
        return StoredVersion(source, "<report>")
    if not isinstance(source, (str, os.PathLike)) or not os.path.isfile(source):
        return open_model(source, "<old>", runtime)
    name = os.fspath(source)
    try:
        with open(source, "rb") as file:
            encoding = json.detect_encoding(head := file.read(_HEAD))
            is_json = head.decode(encoding, "replace").lstrip(" \r\n\t").startswith(("{", "["))
            content = (head + file.read()).decode(encoding, "replace") if is_json else ""
    except OSError as error:
        raise ShapecheckError(f"{name}: {error.strerror}") from None
    if '"schema_version"' not in content:
        return open_model(source, name, runtime)
    try:
        return StoredVersion(_chosen(list(_reports(content)), name, new), name)
    except (json.JSONDecodeError, RecursionError) as error:
        raise ShapecheckError(f"{name}: cannot read the report: {error}") from None


def _reports(content: str) -> Iterator[Json]:
    """One after another, on lines of their own or not, or in a list."""
    decoder, rest = json.JSONDecoder(), content.strip()
    while rest:
        value, end = decoder.raw_decode(rest)
        yield from [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]
        rest = rest[end:].lstrip()


def _chosen(reports: list[Json], name: str, new: str) -> Json:
    """The one whose path has the longest end in common with the new model's."""
    if len(reports) == 1:
        return reports[0]
    paths = [str(report.get("model")) for report in reports]
    ends = Path(new).absolute().parts[::-1]
    shared = [sum(takewhile(bool, map(eq, ends, PureWindowsPath(path).parts[::-1]))) for path in paths]
    best = [report for report, count in zip(reports, shared) if count == max(shared) > 0]
    if len(best) != 1:
        raise UsageError(f"{name} has {len(best) or 'no'} reports of {new}; it holds {listed(paths) or 'none'}")
    return best[0]
