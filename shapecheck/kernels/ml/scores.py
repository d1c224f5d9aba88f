"""What the classifiers and regressors share."""

from __future__ import annotations

from typing import Literal, TypeAlias

import numpy as np

from shapecheck.kernels.activation import sigmoid, softmax
from shapecheck.kernels.arrays import Array
from shapecheck.kernels.registry import Table

PostTransform: TypeAlias = Literal["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]

_TAKEN_FOR_ZERO = 1e-7
_WINITZKI = 0.147  # of the approximate inverse of erf that ONNX Runtime and onnx.reference both use


def given(*alternatives: Table) -> Array:
    """The one that a node has, of attributes that stand for each other. Empty if it has none."""
    return next((table for table in alternatives if table is not None and table.size), np.empty(0, np.float32))


def samples(x: Array) -> Array:
    """[sample, feature]. A vector is one sample."""
    return np.atleast_2d(x).astype(np.float32, copy=False)


def transformed(scores: Array, post_transform: PostTransform) -> Array:
    match post_transform:
        case "NONE":
            return scores
        case "LOGISTIC":
            return sigmoid(scores)
        case "SOFTMAX":
            return softmax(scores)
        case "SOFTMAX_ZERO":
            return softmax(np.where(abs(scores) <= _TAKEN_FOR_ZERO, -np.inf, scores))
        case "PROBIT":
            return _probit(scores.astype(np.float64)).astype(scores.dtype)


def _probit(probability: Array) -> Array:
    centered = 2 * probability - 1
    logarithm = np.log((1 - centered) * (1 + centered))
    middle = 2 / (np.pi * _WINITZKI) + logarithm / 2
    return np.copysign(np.sqrt(2 * (np.sqrt(middle * middle - logarithm / _WINITZKI) - middle)), centered)


def two_classes(score: Array, post_transform: PostTransform, *, is_probability: bool) -> Array:
    """The scores of two classes, from a column with the second's. A softmax leaves a lone score as it is."""
    first = 1 - score if is_probability and post_transform != "LOGISTIC" else -score
    both = np.concatenate([first, score], axis=1)
    return both if post_transform.startswith("SOFTMAX") else transformed(both, post_transform)
