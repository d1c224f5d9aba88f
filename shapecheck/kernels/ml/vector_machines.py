"""Linear models and support vector machines."""

from __future__ import annotations

import itertools
from typing import Literal, TypeAlias

import numpy as np

from shapecheck.kernels.activation import sigmoid
from shapecheck.kernels.arrays import Array, Floats, Ints, namespace, transposed
from shapecheck.kernels.ml.scores import PostTransform, given, samples, transformed, two_classes
from shapecheck.kernels.registry import ML, Table, kernel

KernelType: TypeAlias = Literal["LINEAR", "POLY", "RBF", "SIGMOID"]

# libsvm's, which decide the third digit of a probability.
_LEAST_PROBABILITY = 1e-7
_COUPLING_TOLERANCE = 0.005
_COUPLING_ROUNDS = 100


def _linear_scores(x: Array, coefficients: Array, intercepts: Table) -> Array:
    x = samples(x)
    scores = x @ coefficients.reshape(-1, x.shape[1]).T
    return scores + intercepts if given(intercepts).size else scores


@kernel("LinearRegressor", domain=ML, host=True, foldable=False)
def linear_regressor(
    x: Array, *, coefficients: Table, intercepts: Table = None, post_transform: PostTransform = "NONE", targets: int = 1
) -> Array:
    scores = _linear_scores(x, coefficients.reshape(targets, x.shape[-1]), intercepts)
    return transformed(scores, post_transform)


@kernel("LinearClassifier", domain=ML, host=True, foldable=False)
def linear_classifier(
    x: Array,
    *,
    coefficients: Table,
    classlabels_ints: Table = None,
    classlabels_strings: Table = None,
    intercepts: Table = None,
    multi_class: int = 0,
    post_transform: PostTransform = "NONE",
) -> tuple[Array, Array]:
    labels, scores = given(classlabels_strings, classlabels_ints), _linear_scores(x, coefficients, intercepts)
    if scores.shape[1] > 1:
        return labels[scores.argmax(axis=1)], transformed(scores, post_transform)
    is_second = (scores[:, 0] > 0).astype(np.int64)
    if labels.size == 2:
        return labels[is_second], two_classes(scores, post_transform, is_probability=True)
    winners = is_second.astype(str).astype(object) if labels.dtype == object else is_second
    return winners, transformed(scores, post_transform)


def _similarities(x: Array, support_vectors: Array, kernel_type: KernelType, kernel_params: Floats) -> Array:
    """[sample, support vector], in float64: the distances are differences of large sums."""
    gamma, shift, degree = kernel_params or (0, 0, 0)
    x = samples(x).astype(np.float64)
    vectors = support_vectors.reshape(-1, x.shape[1]).astype(np.float64)
    products = x @ vectors.T
    match kernel_type:
        case "LINEAR":
            return products
        case "POLY":
            return (gamma * products + shift) ** degree
        case "SIGMOID":
            return np.tanh(gamma * products + shift)
        case "RBF":
            vecdot = namespace(x).vecdot
            lengths = vecdot(x, x)[:, None]
            distances = np.where(np.isinf(lengths), np.inf, lengths + vecdot(vectors, vectors) - 2 * products)
            return np.exp(-gamma * distances)


@kernel("SVMRegressor", domain=ML, host=True, foldable=False)
def svm_regressor(
    x: Array,
    *,
    coefficients: Table,
    rho: Table,
    kernel_params: Floats = (),
    kernel_type: KernelType = "LINEAR",
    n_supports: int = 0,
    one_class: int = 0,
    post_transform: PostTransform = "NONE",
    support_vectors: Table = None,
) -> Array:
    features = _similarities(x, support_vectors, kernel_type, kernel_params) if n_supports else samples(x)
    scores = features @ coefficients[: n_supports or None, None] + rho[0]
    return transformed((np.where(scores > 0, 1, -1) if one_class else scores).astype(np.float32), post_transform)


@kernel("SVMClassifier", domain=ML, host=True, foldable=False)
def svm_classifier(
    x: Array,
    *,
    coefficients: Table,
    rho: Table,
    classlabels_ints: Table = None,
    classlabels_strings: Table = None,
    kernel_params: Floats = (),
    kernel_type: KernelType = "LINEAR",
    post_transform: PostTransform = "NONE",
    prob_a: Table = None,
    prob_b: Table = None,
    support_vectors: Table = None,
    vectors_per_class: Ints = (),
) -> tuple[Array, Array]:
    """Each pair of classes has a score and a vote. Without support vectors, it is a linear model."""
    labels = given(classlabels_strings, classlabels_ints)
    if not any(vectors_per_class):
        scores = _linear_scores(x, coefficients, rho[:1])
        return labels[scores.argmax(axis=1)], transformed(scores, post_transform)
    similarities = _similarities(x, support_vectors, kernel_type, kernel_params)
    coefficients = coefficients.reshape(-1, sum(vectors_per_class))
    own = [slice(*edges) for edges in itertools.pairwise(itertools.accumulate(vectors_per_class, initial=0))]
    # [sample, class, rival]: what a class's vectors add to its contest with each of the other classes.
    shares = np.stack([similarities[:, vectors] @ coefficients[:, vectors].T for vectors in own], axis=1)
    earlier, later = np.triu_indices(labels.size, 1)
    scores = (shares[:, earlier, later - 1] + shares[:, later, earlier] + rho[: earlier.size]).astype(np.float32)
    votes = np.zeros((len(scores), labels.size), np.int64)
    np.add.at(votes, (np.arange(len(scores))[:, None], np.where(scores > 0, earlier, later)), 1)
    winners = labels[votes.argmax(axis=1)]
    if given(prob_a).size:
        wins = sigmoid(-(scores * prob_a[: earlier.size] + prob_b[: earlier.size]))
        scores = _coupled(wins.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY), labels.size)
    elif labels.size == 2:
        return winners, two_classes(scores, post_transform, is_probability=post_transform != "NONE")
    return winners, transformed(scores, post_transform)


def _coupled(wins: Array, classes: int) -> Array:
    """Each class's probability, from those that the earlier class of each pair beats the later.

    This is the second method of Wu, Lin and Weng (2004): coordinate descent on p @ Q @ p, where p sums to 1.
    """
    (earlier, later), diagonal = np.triu_indices(classes, 1), np.arange(classes)
    beats = np.zeros((len(wins), classes, classes))
    beats[:, earlier, later], beats[:, later, earlier] = wins, 1 - wins
    quadratic = -beats * transposed(beats)
    quadratic[:, diagonal, diagonal] = np.square(beats).sum(axis=1)
    p = np.full((len(wins), classes), 1 / classes)

    def residuals() -> Array:
        gradient = namespace(p).vecdot(quadratic, p[:, None])
        return namespace(p).vecdot(p, gradient)[:, None] - gradient

    for _ in range(_COUPLING_ROUNDS):
        unsettled = abs(residuals()).max(axis=1) >= _COUPLING_TOLERANCE / classes
        if not unsettled.any():
            break
        for index in range(classes):
            p[:, index] += np.where(unsettled, residuals()[:, index] / quadratic[:, index, index], 0)
            p /= p.sum(axis=1, keepdims=True)
    return p.astype(np.float32)
