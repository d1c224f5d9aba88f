"""Generated source as a class."""

from __future__ import annotations

import linecache
from collections.abc import Callable
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from shapecheck.backends.runtime import Runtime


def model_class(source: str, filename: str, **names: object) -> Callable[..., Runtime]:
    """The source may use `names`. Its lines stay in `linecache` under the filename, for errors to quote."""
    linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)
    module = {"__name__": filename, **names}
    exec(compile(source, filename, "exec"), module)
    return cast("Callable[..., Runtime]", module["Model"])
