"""ai.onnx.ml against ONNX Runtime, over its attributes; and against the specification where the runtime is not it."""

import importlib
import itertools

import numpy as np
import pytest
from single_nodes import Node, f32, i32, i64, operator_of, real, reseed, rng, texts, whole

import shapecheck

TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]
TESTS = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
AGGREGATES = ["AVERAGE", "SUM", "MIN", "MAX"]
NUMBER_TYPES = [np.float32, np.float64, np.int32, np.int64]
reseed()
CASES = []


def ml(op_type, *inputs, **attributes):
    return Node(f"ai.onnx.ml.{op_type}", *inputs, **attributes)


def case(op_type, *inputs, **attributes):
    CASES.append(ml(op_type, *inputs, **attributes))


def numbers(count):
    return real(count).tolist()


def labels(count, suffix="ints"):
    names = [7, 4, 9, 2, 5][:count]
    return {f"classlabels_{suffix}": names} if rng.integers(2) else {"classlabels_strings": list(map(str, names))}


def few_values(dtype=np.float32):
    """Features that often equal a threshold, and are sometimes missing."""
    x = whole(3, 40, 3, dtype=dtype)
    return np.where(rng.random(x.shape) < 0.15, dtype(np.nan), x) if x.dtype.kind == "f" else x


def forest(kind, voted, low=-0.3, trees=3):
    """Trees of three branches and four leaves, each of which votes for these targets."""
    leaves = [(tree, node, target) for tree in range(trees) for node in range(3, 7) for target in voted]
    return {
        "nodes_treeids": [tree for tree in range(trees) for _ in range(7)],
        "nodes_nodeids": list(range(7)) * trees,
        "nodes_modes": [str(rng.choice(TESTS)) if node < 3 else "LEAF" for _ in range(trees) for node in range(7)],
        "nodes_featureids": whole(3, 7 * trees).tolist(),
        "nodes_values": whole(3, 7 * trees, dtype=float).tolist(),
        "nodes_missing_value_tracks_true": whole(2, 7 * trees).tolist(),
        "nodes_truenodeids": [2, 3, 6, 0, 0, 0, 0] * trees,
        "nodes_falsenodeids": [1, 4, 5, 0, 0, 0, 0] * trees,
        **dict(zip([f"{kind}_treeids", f"{kind}_nodeids", f"{kind}_ids"], zip(*leaves))),
        f"{kind}_weights": rng.uniform(low, 0.3, len(leaves)).tolist(),
    }


def ensemble(dtype):
    """Two trees of two branches, the second of which tests membership."""
    return {
        "tree_roots": [0, 2],
        "nodes_modes": np.array([rng.integers(6), 6, rng.integers(6), 6], np.uint8),
        "nodes_featureids": [0, 1, 2, 0],
        "nodes_splits": np.ones(4, dtype),
        "nodes_missing_value_tracks_true": whole(2, 4).tolist(),
        "membership_values": np.array([0, 2, np.nan, 1, np.nan], dtype),
        "nodes_truenodeids": [1, 1, 3, 4],
        "nodes_trueleafs": [0, 1, 1, 1],
        "nodes_falsenodeids": [0, 2, 3, 5],
        "nodes_falseleafs": [1, 1, 0, 1],
        "leaf_targetids": [0, 1, 2, 1, 0, 2],
        "leaf_weights": rng.uniform(0.1, 0.4, 6).astype(dtype),
        "n_targets": 3,
    }


def machine(classes, kernel_type):
    counts = [2, 1, 3, 2, 1][:classes]
    return {
        "kernel_type": kernel_type,
        "kernel_params": [0.3, 0.5, 3.0],
        "vectors_per_class": counts,
        "support_vectors": numbers(3 * sum(counts)),
        "coefficients": numbers((classes - 1) * sum(counts)),
        "rho": numbers(classes * (classes - 1) // 2),
        **labels(classes),
    }


for transform in TRANSFORMS:
    options = {"post_transform": transform}
    classes = {"outputs": 2, **options}
    for aggregate, base in itertools.product(AGGREGATES, ({}, {"base_values": [0.3, 0.0, 0.4]})):
        trees = forest("target", [0, 2], low=0.05)
        case(
            "TreeEnsembleRegressor", few_values(), n_targets=3, aggregate_function=aggregate, **trees, **base, **options
        )
    for aggregate, dtype in itertools.product(range(4), (np.float32, np.float64)):
        if transform not in ("SOFTMAX", "LOGISTIC"):  # the runtime takes the number of each for the other
            coded = {"aggregate_function": aggregate, "post_transform": TRANSFORMS.index(transform)}
            case("TreeEnsemble", few_values(dtype), version=5, **ensemble(dtype), **coded)
    for voted, base in itertools.product(([0, 1, 2], [0, 2]), ({}, {"base_values": [0.3, 0.1, 0.2]})):
        case("TreeEnsembleClassifier", few_values(), **forest("class", voted), **labels(3, "int64s"), **base, **classes)
    case("LinearRegressor", real(9, 3) / 9, coefficients=numbers(6), intercepts=[0.5, 0.4], targets=2, **options)
    case("LinearClassifier", real(9, 3) / 9, coefficients=numbers(9), intercepts=[0.5] * 3, **labels(3), **classes)
    case("SVMClassifier", real(9, 3), **machine(4, "RBF"), **classes)
    case("SVMClassifier", real(9, 3), **machine(3, "RBF"), prob_a=numbers(3), prob_b=numbers(3), **classes)
    case("TreeEnsembleClassifier", few_values(), **forest("class", [1]), **labels(2, "int64s"), **classes)
    if transform != "PROBIT":  # there the runtime leaves the second column unwritten
        for low, base in itertools.product((0, -0.3), ({}, {"base_values": [0.1]})):
            case(
                "TreeEnsembleClassifier",
                few_values(),
                **forest("class", [0], low),
                **labels(2, "int64s"),
                **base,
                **classes,
            )
        case("LinearClassifier", real(9, 3), coefficients=numbers(3), intercepts=[0.1], **labels(2), **classes)
        case("SVMClassifier", real(9, 3), **machine(2, "LINEAR"), **classes)
for kernel_type in ("LINEAR", "POLY", "RBF", "SIGMOID"):
    for count in (2, 3, 5):
        pairs = count * (count - 1) // 2
        case("SVMClassifier", real(20, 3), outputs=2, **machine(count, kernel_type))
        probabilities = {"prob_a": numbers(pairs), "prob_b": numbers(pairs)}
        case("SVMClassifier", real(20, 3), outputs=2, **machine(count, kernel_type), **probabilities)
    for one_class in (0, 1):
        vectors = {"support_vectors": numbers(12), "coefficients": numbers(4), "n_supports": 4, "rho": [0.2]}
        options = {"kernel_type": kernel_type, "kernel_params": [0.3, 0.5, 2.0], "one_class": one_class}
        case("SVMRegressor", real(9, 3), **vectors, **options)
linear = {"rho": [0.2], "kernel_params": [0.0] * 3}
case("SVMRegressor", real(9, 3), coefficients=numbers(3), **linear)
case("SVMClassifier", real(9, 3), coefficients=numbers(9), outputs=2, **labels(3), **linear)
case("LinearRegressor", real(9, 3), coefficients=numbers(3))
case("LinearClassifier", real(3), coefficients=numbers(6), intercepts=numbers(2), multi_class=1, outputs=2, **labels(2))
case("TreeEnsembleClassifier", few_values()[:0], outputs=2, **forest("class", [0, 1, 2]), **labels(3, "int64s"))
# Half of a hundred trees vote for the second class, so rounding picks the label.
tie = forest("class", [0], trees=100) | {"class_weights": [0.01] * 200 + [0.0] * 200}
case("TreeEnsembleClassifier", few_values(), outputs=2, **tie, **labels(2, "int64s"))

for dtype in NUMBER_TYPES:
    x = whole(4, 6, 3, dtype=dtype, low=-3)
    case("TreeEnsembleClassifier", few_values(dtype), outputs=2, **forest("class", [0, 1, 2]), **labels(3, "int64s"))
    case("LinearClassifier", x, coefficients=numbers(9), intercepts=numbers(3), outputs=2, **labels(3))
    case("SVMClassifier", x, outputs=2, **machine(3, "RBF"))
    case("Scaler", x, offset=numbers(3), scale=numbers(3))
    case("Scaler", x[0], offset=[1.5], scale=[0.5])
    case("FeatureVectorizer", x, x[:, :1], x, inputdimensions=[2, 2, 3])
    for norm in ("MAX", "L1", "L2"):
        case("Normalizer", np.concatenate([x, x * 0, -abs(x) - 1]), norm=norm)
        case("Normalizer", x[0], norm=norm)
    for indices in (i64([2, 0]), i64([[1], [1]]), i64(1)):
        case("ArrayFeatureExtractor", x, indices)
        case("ArrayFeatureExtractor", x[0], indices)
case("ArrayFeatureExtractor", texts([[["a", "b"], ["c", "d"]]]), i64([1]))
case("Binarizer", f32([[0.5, 0.6, -np.inf]]), threshold=0.5)
for imputed, replaced in itertools.product(([9.0], [7.0, 8.0, 9.0]), (np.nan, 1.0)):
    case("Imputer", few_values(), imputed_value_floats=imputed, replaced_value_float=replaced)
case("Imputer", few_values(np.int64), imputed_value_int64s=[7, 8, 9], replaced_value_int64=2)
for x in (i64([[0, 5], [1, 9]]), f32([1.5, -0.5, 2]), i64([[[5]]])):
    case("OneHotEncoder", x, cats_int64s=[5, 0, 1])
case("OneHotEncoder", texts([["b"], ["z"]]), cats_strings=["a", "b"])
COLUMNS = {"floats": f32([0.1, 2, 3]), "int64s": i64([4, 5, 6]), "strings": texts(["a", "é", ""])}
for (key_kind, keys), (value_kind, values), opset in itertools.product(COLUMNS.items(), COLUMNS.items(), (2, 4)):
    table = {f"keys_{key_kind}": keys[:2].tolist(), f"values_{value_kind}": values[:2].tolist()}
    case("LabelEncoder", keys[None, ::-1], version=opset, **table)
    case("LabelEncoder", keys, version=opset, **table, **{f"default_{value_kind[:-1]}": values.item(2)})
case("LabelEncoder", i64([1]), keys_int64s=[1, 1], values_int64s=[3, 4])
case("LabelEncoder", f32([np.nan, 1]), version=4, keys_floats=[np.nan], values_int64s=[3])
tensors = {"keys_tensor": np.array([0.1]), "values_tensor": i64([3]), "default_tensor": i64([8])}
case("LabelEncoder", np.array([0.1, 1]), version=4, **tensors)
for x in (texts(["b", "z"]), i64([1, 5])):
    case("LabelEncoder", x, version=1, classes_strings=["a", "b"], default_int64=7, default_string="?")
    case("CategoryMapper", x, cats_strings=["a", "b"], cats_int64s=[5, 6])
case("DictVectorizer", {"c": np.float32(2), "z": np.float32(1)}, string_vocabulary=["a", "c"])
case("DictVectorizer", {4: np.float32(2)}, int64_vocabulary=[4, 1])


@pytest.mark.parametrize("node", CASES, ids=operator_of)
def test_agrees_with_onnxruntime(node):
    is_probit = any(
        a.name == "post_transform" and (a.s == b"PROBIT" or a.i == 4) for a in node.model.graph.node[0].attribute
    )
    node.assert_agrees(atol=1e-3 if is_probit else 2e-5)  # near 0.5, the runtime's probit loses its digits


@pytest.mark.parametrize(("ours", "theirs"), [(1, 2), (2, 1)])
def test_a_tree_ensemble_numbers_its_transforms_as_specified(ours, theirs):
    x, trees = few_values(), ensemble(np.float32)
    (wanted,) = ml("TreeEnsemble", x, version=5, post_transform=theirs, **trees).by_onnxruntime()
    (y,) = ml("TreeEnsemble", x, version=5, post_transform=ours, **trees).run()
    np.testing.assert_allclose(y, wanted, rtol=1e-5)
    assert np.allclose(y.sum(axis=1), 1) == (TRANSFORMS[ours] == "SOFTMAX")


@pytest.mark.parametrize(("value", "absent", "dtype"), [(0.1, 0, np.float64), (2**60 + 1, 0, np.int64)])
def test_a_vectorized_map_keeps_its_type(value, absent, dtype):
    (y,) = ml("DictVectorizer", {"c": value}, string_vocabulary=["a", "c"]).run()
    np.testing.assert_array_equal(y, np.array([[absent, value]], dtype), strict=True)


REGRESSORS = {
    "LinearRegressor": {"coefficients": numbers(3)},
    "SVMRegressor": {"coefficients": numbers(3), **linear},
    "TreeEnsembleRegressor": {"n_targets": 1, **forest("target", [0])},
}


@pytest.mark.parametrize("op_type", REGRESSORS)
def test_a_single_target_is_transformed_too(op_type):
    x = real(5, 3)
    (plain,) = ml(op_type, x, **REGRESSORS[op_type]).by_onnxruntime()
    (y,) = ml(op_type, x, post_transform="LOGISTIC", **REGRESSORS[op_type]).run()
    np.testing.assert_allclose(y, 1 / (1 + np.exp(-plain)), rtol=1e-5)


def test_of_two_classes_with_a_score_each_the_higher_wins():
    node = ml(
        "TreeEnsembleClassifier", few_values(), outputs=2, classlabels_int64s=[7, 4], **forest("class", [0, 1], 0)
    )
    winners, scores = node.run()
    np.testing.assert_allclose(scores, node.by_onnxruntime()[1], rtol=1e-5)
    assert winners.tolist() == [[7, 4][index] for index in scores.argmax(axis=1)]


def test_of_a_repeated_key_the_last_counts_since_opset_4():
    assert ml("LabelEncoder", i64([1]), version=4, keys_int64s=[1, 1], values_int64s=[3, 4]).run()[0].tolist() == [4]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes_truenodeids": [8] * 7}, "nodes_truenodeids that are in their trees"),
        ({"nodes_modes": ["BRANCH_ODD"] * 7}, "BRANCH_ODD"),
        ({"nodes_truenodeids": [1, 0, 0, 0, 0, 0, 0], "nodes_falsenodeids": [1, 0, 0, 0, 0, 0, 0]}, "cycle"),
    ],
)
def test_a_broken_tree_is_refused(change, message):
    with pytest.raises(shapecheck.ShapecheckError, match=message):
        ml("TreeEnsembleRegressor", few_values(), n_targets=1, **forest("target", [0], trees=1) | change).run()


def test_an_unknown_category_can_be_an_error():
    with pytest.raises(shapecheck.ShapecheckError, match="9 is not one of the categories"):
        ml("OneHotEncoder", i32([1, 9]), cats_int64s=[1], zeros=0).run()


@pytest.mark.parametrize("backend", ["numpy", "torch"])
def test_an_emitted_forest_is_weights_and_not_source(backend, tmp_path, monkeypatch):
    trees = forest("class", [0, 1, 2], trees=200)
    node = ml("TreeEnsembleClassifier", few_values(), outputs=2, classlabels_strings=["a", "b", "c"], **trees)
    shapecheck.backends.emit(shapecheck.check(node.model).typed, backend, tmp_path / f"forest_{backend}")
    assert (tmp_path / f"forest_{backend}" / "model.py").stat().st_size < 2000
    monkeypatch.syspath_prepend(tmp_path)
    winners, _ = importlib.import_module(f"forest_{backend}").Model()(**node.feeds)
    assert winners.tolist() == node.by_onnxruntime()[0].tolist()
