"""Linear models and support vector machines."""

from __future__ import annotations

from shapecheck.solver import Size, Solver, Tensor, dtypes, rule
from shapecheck_rules.ml import DOMAIN, one_list, rows_and_features

Floats = tuple[float, ...]


def class_count(s: Solver, integer_labels: str = "classlabels_ints") -> int:
    """The labels also give the first output its element type."""
    name, labels = one_list(s, integer_labels, "classlabels_strings")
    s.dtype(s.output, dtypes.INT64 if name == integer_labels else dtypes.STRING)
    return len(labels)


def classify(s: Solver, rows: Size, columns: int) -> None:
    labels, scores = s.outputs
    s.equal(labels.shape, [rows])
    s.equal(scores.shape, [rows, columns])


def _weighted_rows(s: Solver, x: Tensor, weights: Floats, count: int) -> Size:
    """The rows of an input that meets `count` vectors of weights."""
    s.valid(count >= 1 and len(weights) % count == 0, "its {} weights to make {} vectors", len(weights), count)
    rows, features = rows_and_features(s, x)
    s.equal(features, len(weights) // count, "counts of features in its input and weights")
    return rows


@rule("LinearClassifier", domain=DOMAIN)
def linear_classifier(s: Solver, x: Tensor, *, coefficients: Floats, intercepts: Floats = ()) -> None:
    classes = class_count(s)
    scored = len(intercepts) or classes
    s.valid(scored <= classes, "no more intercepts ({}) than classes ({})", scored, classes)
    if not intercepts or (scored == 1 and classes != 2):
        s.runtime_refuses("{} intercepts for {} classes", len(intercepts), classes, on_load=True)
    classify(s, _weighted_rows(s, x, coefficients, scored), 2 if (scored, classes) == (1, 2) else scored)


@rule("LinearRegressor", domain=DOMAIN)
def linear_regressor(s: Solver, x: Tensor, *, coefficients: Floats = (), targets: int = 1) -> list[Size]:
    return [_weighted_rows(s, x, coefficients, targets), targets]


def _check_machine(s: Solver) -> None:
    count = len(s.attributes.get("kernel_params", ()))
    s.valid(count in (0, 3), "3 kernel_params, not {}", count)
    for name in "kernel_params", "rho":
        if name not in s.attributes:
            s.runtime_refuses("a node without {}", name, on_load=True)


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
    classes, vectors = class_count(s), sum(vectors_per_class)
    s.valid(len(prob_a) == len(s.attributes.get("prob_b", ())), "as many prob_b as prob_a")
    if vectors:
        pairs = classes * (classes - 1) // 2
        s.valid(len(vectors_per_class) == classes, "vectors_per_class for each of its {} classes", classes)
        s.valid(min(vectors_per_class) >= 0, "vectors_per_class that are not negative")
        s.valid(len(coefficients) >= (classes - 1) * vectors, "{} coefficients", (classes - 1) * vectors)
        s.valid(len(s.attributes.get("rho", ())) >= pairs, "a rho for each of its {} pairs of classes", pairs)
        s.valid(not prob_a or len(prob_a) >= pairs, "a prob_a for each of its {} pairs of classes", pairs)
    _check_machine(s)
    rows = _weighted_rows(s, x, support_vectors, vectors) if vectors else _weighted_rows(s, x, coefficients, classes)
    # Without probabilities, support vectors give a score for each pair of classes.
    classify(s, rows, max(classes * (classes - 1) // 2, 2) if vectors and not prob_a else classes)


@rule("SVMRegressor", domain=DOMAIN)
def svm_regressor(
    s: Solver, x: Tensor, *, coefficients: Floats = (), support_vectors: Floats = (), n_supports: int = 0
) -> list[Size]:
    s.valid(len(coefficients) >= n_supports, "a coefficient for each of its {} support vectors", n_supports)
    _check_machine(s)
    return [_weighted_rows(s, x, support_vectors if n_supports else coefficients, n_supports or 1), 1]
