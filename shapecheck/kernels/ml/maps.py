"""Operators between maps and tensors. A map is a dict."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from shapecheck.kernels.arrays import Array, Ints, Scalar
from shapecheck.kernels.ml.scores import given
from shapecheck.kernels.registry import ML, Table, kernel


@kernel("ZipMap", domain=ML, host=True, foldable=False)
def zip_map(
    x: Array, *, classlabels_int64s: Ints = (), classlabels_strings: Sequence[str] = ()
) -> list[dict[int | str, float]]:
    labels = classlabels_strings or classlabels_int64s
    return [dict(zip(labels, row, strict=True)) for row in np.atleast_2d(x).tolist()]


@kernel("CastMap", domain=ML, host=True, foldable=False)
def cast_map(
    x: Mapping[int, Scalar],
    *,
    cast_to: Literal["TO_FLOAT", "TO_INT64", "TO_STRING"] = "TO_FLOAT",
    map_form: Literal["DENSE", "SPARSE"] = "DENSE",
    max_map: int = 1,
) -> Array:
    values = np.array([[x.get(key, 0) for key in (sorted(x) if map_form == "DENSE" else range(max_map))]])
    if cast_to == "TO_STRING":
        return values.astype(str).astype(object)
    return values.astype(np.float64).astype(np.int64 if cast_to == "TO_INT64" else np.float32)


@kernel("DictVectorizer", domain=ML, host=True, foldable=False)
def dict_vectorizer(
    x: Mapping[int | str, Scalar], *, result_type: str, int64_vocabulary: Table = None, string_vocabulary: Table = None
) -> Array:
    absent = "" if result_type == "object" else 0
    return np.array([[x.get(key, absent) for key in given(string_vocabulary, int64_vocabulary).tolist()]], result_type)
