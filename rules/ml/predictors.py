"""Linear models, support vector machines and tree ensembles."""

from __future__ import annotations

from typing import Any

from shapecheck.solver import Solver, Tensor, Unknown, dtypes, rule
from shapecheck_rules.ml import DOMAIN, one_list, rows_and_features

Floats = tuple[float, ...]


def _class_count(s: Solver, integer_labels: str = "classlabels_ints") -> int:
    """The labels also give the first output its element type."""
    name, labels = one_list(s, integer_labels, "classlabels_strings")
    s.dtype(s.output, dtypes.INT64 if name == integer_labels else dtypes.STRING)
    return len(labels)


def _classify(s: Solver, rows: Any, columns: int) -> None:
    labels, scores = s.outputs
    s.equal(labels.shape, [rows])
    s.equal(scores.shape, [rows, columns])


def _weighted_rows(s: Solver, x: Tensor, weights: Floats, count: int) -> Any:
    """The rows of an input that meets `count` vectors of weights."""
    s.valid(count >= 1 and len(weights) % count == 0, "its {} weights to make {} vectors", len(weights), count)
    rows, features = rows_and_features(s, x)
    s.equal(features, len(weights) // count, "counts of features in its input and weights")
    return rows


@rule("LinearClassifier", domain=DOMAIN)
def linear_classifier(s: Solver, x: Tensor, *, coefficients: Floats, intercepts: Floats = ()) -> None:
    classes = _class_count(s)
    scored = len(intercepts) or classes
    _classify(s, _weighted_rows(s, x, coefficients, scored), 2 if (scored, classes) == (1, 2) else scored)


@rule("LinearRegressor", domain=DOMAIN)
def linear_regressor(s: Solver, x: Tensor, *, coefficients: Floats = (), targets: int = 1) -> list[Any]:
    return [_weighted_rows(s, x, coefficients, targets), targets]


@rule("SVMClassifier", domain=DOMAIN)
def svm_classifier(
    s: Solver,
    x: Tensor,
    *,
    coefficients: Floats = (),
    support_vectors: Floats = (),
    vectors_per_class: tuple[int, ...] = (),
    prob_a: Floats = (),
) -> None:
    classes, vectors = _class_count(s), sum(vectors_per_class)
    rows = _weighted_rows(s, x, support_vectors, vectors) if vectors else _weighted_rows(s, x, coefficients, classes)
    # Without probabilities, support vectors give a score for each pair of classes.
    _classify(s, rows, max(classes * (classes - 1) // 2, 2) if vectors and not prob_a else classes)


@rule("SVMRegressor", domain=DOMAIN)
def svm_regressor(
    s: Solver, x: Tensor, *, coefficients: Floats = (), support_vectors: Floats = (), n_supports: int = 0
) -> list[Any]:
    return [_weighted_rows(s, x, support_vectors if n_supports else coefficients, n_supports or 1), 1]


def _tree_rows(s: Solver, x: Tensor) -> Any:
    """The rows of an input that has every feature on which a tree branches."""
    rows, features = rows_and_features(s, x)
    tested, modes = s.attributes.get("nodes_featureids", ()), s.attributes.get("nodes_modes")
    if isinstance(modes, tuple):
        tested = [feature for feature, mode in zip(tested, modes) if mode != "LEAF"]
    last = max(tested, default=-1)
    s.require(last < features, "the feature {} to be among the {} of its input", last, features)
    return rows


@rule("TreeEnsembleClassifier", domain=DOMAIN)
def tree_classifier(s: Solver, x: Tensor) -> None:
    _classify(s, _tree_rows(s, x), _class_count(s, "classlabels_int64s"))


@rule("TreeEnsemble", "TreeEnsembleRegressor", domain=DOMAIN)
def tree_regressor(s: Solver, x: Tensor, *, n_targets: int | None = None) -> list[Any]:
    return [_tree_rows(s, x), Unknown() if n_targets is None else n_targets]
