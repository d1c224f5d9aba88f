"""Operators that prepare features."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np

from shapecheck.kernels.arrays import Array, DType, Ints, Scalar, Setting, padded
from shapecheck.kernels.ml.scores import given
from shapecheck.kernels.registry import ML, Table, kernel


def _keys(x: Array) -> list[Scalar]:
    """The elements as keys of a dict, where NaN finds NaN."""
    return [key if key == key else None for key in x.reshape(-1).tolist()]


def _looked_up(x: Array, pairs: Iterable[tuple[Scalar, Scalar]], default: Scalar, dtype: DType) -> Array:
    """Of a repeated key, the last counts."""
    table = dict(pairs)
    return np.array([table.get(key, default) for key in _keys(x)], dtype).reshape(x.shape)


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
        return _looked_up(x, zip(cats_strings, cats_int64s), default_int64, np.int64)
    return _looked_up(x, zip(cats_int64s, cats_strings), default_string, object)


@kernel("LabelEncoder", domain=ML, since=4, host=True, foldable=False)
def label_encoder(
    x: Array,
    *,
    default_float: float = -0.0,
    default_int64: int = -1,
    default_string: str = "_Unused",
    default_tensor: Array = None,
    keys_floats: Table = None,
    keys_int64s: Table = None,
    keys_strings: Table = None,
    keys_tensor: Table = None,
    values_floats: Table = None,
    values_int64s: Table = None,
    values_strings: Table = None,
    values_tensor: Table = None,
) -> Array:
    keys = given(keys_floats, keys_int64s, keys_strings, keys_tensor)
    values = given(values_floats, values_int64s, values_strings, values_tensor)
    if default_tensor is None:
        default = {"f": default_float, "O": default_string}.get(values.dtype.kind, default_int64)
    else:
        default = default_tensor.item()
    return _looked_up(x, zip(_keys(keys), values.tolist(), strict=True), default, values.dtype)


@kernel("LabelEncoder", domain=ML, since=2, host=True, foldable=False, passes_to=label_encoder)
def label_encoder_2(x: Array, **attributes: Setting) -> Array:
    """Of a repeated key, the first counts."""
    backward: dict[str, Setting] = {
        name: value[::-1] for name, value in attributes.items() if isinstance(value, np.ndarray)
    }
    return label_encoder(x, **{**attributes, **backward})


@kernel("LabelEncoder", domain=ML, host=True, foldable=False)
def label_encoder_1(
    x: Array, *, classes_strings: Sequence[str] = (), default_int64: int = -1, default_string: str = "_Unused"
) -> Array:
    numbers = range(len(classes_strings))
    return category_mapper(
        x, cats_int64s=numbers, cats_strings=classes_strings, default_int64=default_int64, default_string=default_string
    )


@kernel("OneHotEncoder", domain=ML, host=True, foldable=False)
def one_hot_encoder(x: Array, *, cats_int64s: Table = None, cats_strings: Table = None, zeros: int = 1) -> Array:
    categories, x = given(cats_strings, cats_int64s), x if x.dtype == object else x.astype(np.int64)
    positions = _looked_up(x, zip(categories.tolist(), range(categories.size)), -1, np.int64)
    if not zeros and (positions < 0).any():
        raise ValueError(f"{x[positions < 0].item(0)!r} is not one of the categories")
    return (positions[..., None] == np.arange(categories.size)).astype(np.float32)


@kernel("ArrayFeatureExtractor", domain=ML, host=True, foldable=False)
def array_feature_extractor(x: Array, indices: Array) -> Array:
    if (indices < 0).any():
        raise IndexError(f"the index {indices.min()} is negative")
    return np.atleast_2d(x)[..., indices.reshape(-1)]


@kernel("FeatureVectorizer", domain=ML, host=True, foldable=False)
def feature_vectorizer(*inputs: Array, inputdimensions: Ints) -> Array:
    """Each input is cut, or padded with zeros, to its width."""
    rows = (np.atleast_2d(x).astype(np.float32) for x in inputs)
    flat = (x.reshape(len(x), np.prod(x.shape[1:])) for x in rows)
    fitted = (
        padded(x[:, :width], [0], [max(width - x.shape[1], 0)]) for x, width in zip(flat, inputdimensions, strict=True)
    )
    return np.concatenate(list(fitted), axis=1)


@kernel("Binarizer", domain=ML, host=True, foldable=False)
def binarizer(x: Array, *, threshold: float = 0.0) -> Array:
    return (x > threshold).astype(x.dtype)


@kernel("Imputer", domain=ML, host=True, foldable=False)
def imputer(
    x: Array,
    *,
    imputed_value_floats: Table = None,
    imputed_value_int64s: Table = None,
    replaced_value_float: float = 0.0,
    replaced_value_int64: int = 0,
) -> Array:
    replaced = replaced_value_float if x.dtype.kind == "f" else replaced_value_int64
    imputed = given(imputed_value_floats, imputed_value_int64s).astype(x.dtype)
    missing = np.isnan(x) if np.isnan(replaced) else x == replaced
    return np.where(missing, imputed if imputed.shape == x.shape[-1:] else imputed[0], x)


@kernel("Scaler", domain=ML, host=True, foldable=False)
def scaler(x: Array, *, offset: Table = None, scale: Table = None) -> Array:
    y = x if x.dtype == np.float64 else x.astype(np.float32, copy=False)
    if offset is not None:
        y = y - offset
    if scale is not None:
        y = y * scale
    return y.astype(np.float32, copy=False)


@kernel("Normalizer", domain=ML, host=True, foldable=False)
def normalizer(x: Array, *, norm: Literal["MAX", "L1", "L2"] = "MAX") -> Array:
    x = x.astype(np.float64)
    if norm == "MAX":
        divisor = np.fmax.reduce(x, axis=-1, keepdims=True, initial=-np.inf)
    else:
        divisor = np.linalg.norm(x, 1 if norm == "L1" else 2, axis=-1, keepdims=True)
    return (x / np.where(divisor == 0, 1, divisor)).astype(np.float32)
