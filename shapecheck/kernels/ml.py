"""The ai.onnx.ml operators that onnx.reference lacks. A map is a dict."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shapecheck.kernels.arrays import Array, Ints
from shapecheck.kernels.registry import ML, kernel


@kernel("ZipMap", domain=ML, host=True, foldable=False)
def zip_map(
    x: Array, *, classlabels_int64s: Ints = (), classlabels_strings: Sequence[str] = ()
) -> list[dict[Any, float]]:
    labels = classlabels_strings or classlabels_int64s
    return [dict(zip(labels, row, strict=True)) for row in np.atleast_2d(x).tolist()]


@kernel("CategoryMapper", domain=ML, host=True)
def category_mapper(
    x: Array,
    *,
    cats_int64s: Ints = (),
    cats_strings: Sequence[str] = (),
    default_int64: int = -1,
    default_string: str = "_Unused",
) -> Array:
    if x.dtype.kind in "OU":
        numbers = dict(zip(cats_strings, cats_int64s))
        return np.array([numbers.get(name, default_int64) for name in x.flat], np.int64).reshape(x.shape)
    names = dict(zip(cats_int64s, cats_strings))
    return np.array([names.get(number, default_string) for number in x.flat], object).reshape(x.shape)


@kernel("CastMap", domain=ML, host=True, foldable=False)
def cast_map(x: Mapping[int, Any], *, cast_to: str = "TO_FLOAT", map_form: str = "DENSE", max_map: int = 1) -> Array:
    values = np.array([[x.get(key, 0) for key in (sorted(x) if map_form == "DENSE" else range(max_map))]])
    if cast_to == "TO_STRING":
        return values.astype(str).astype(object)
    return values.astype(np.float64).astype(np.int64 if cast_to == "TO_INT64" else np.float32)
