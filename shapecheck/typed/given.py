"""What the caller says about a model's sizes, values and runtime."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import attrs

ONLY_INPUT = ""  # among shapes, the model's one input; no tensor can have this name


@attrs.frozen
class Given:
    """As the caller wrote it. A size is an int, a formula as text or sympy, or None for unknown."""

    shapes: Mapping[str, Iterable[object] | str] = attrs.Factory(dict)
    dims: Mapping[str, object] = attrs.Factory(dict)
    assume: tuple[object, ...] = ()
    values: Mapping[str, object] = attrs.Factory(dict)
    runtime: str | None = None  # what this one refuses is an error

    @property
    def has_sizes(self) -> bool:
        return bool(self.shapes or self.dims or self.values)
