"""A random node for each operator of ai.onnx.ml that ONNX Runtime takes tensors for."""

import numpy as np
from drafts import Tied
from random_nodes import makes


def classical(d, op, *inputs, **attributes):
    return d.node(op, *inputs, domain="ai.onnx.ml", **attributes)


def samples(d, features):
    return d.tensor([*d.shape(0, 1), features], exact=True)


@makes("Binarizer Normalizer Scaler Imputer OneHotEncoder")
def features(d, op):
    ones = [1.0] * (count := d.size())
    attributes = {
        "Normalizer": {"norm": "L1"},
        "Scaler": {"scale": ones, "offset": ones},
        "Imputer": {"imputed_value_floats": ones},
        "OneHotEncoder": {"cats_int64s": [0, 1, 2]},
    }
    classical(d, op, samples(d, count), **attributes.get(op, {}))


@makes("ArrayFeatureExtractor")
def array_feature_extractor(d, op):
    classical(d, op, d.tensor(d.shape(1)), d.parameter(d.numbers(d.size(), 0, 3)))


@makes("FeatureVectorizer")
def feature_vectorizer(d, op):
    classical(d, op, samples(d, d.size()), inputdimensions=[d.size()])


@makes("ZipMap")
def zip_map(d, op):
    classical(d, op, samples(d, count := d.size()), classlabels_int64s=list(range(count)))


@makes("LinearClassifier LinearRegressor")
def linear_model(d, op):
    count, scored = Tied(d.size()), d.between(1, 4)
    weights = {"coefficients": [1.0] * count * scored, "intercepts": [0.0] * scored}
    if op == "LinearRegressor":
        classical(d, op, samples(d, count), targets=scored, **weights)
    else:
        classical(d, op, samples(d, count), outputs=2, classlabels_strings=list("abcd"[: max(scored, 2)]), **weights)


@makes("SVMClassifier")
def svm_classifier(d, op):
    count, classes = d.size(), d.between(2, 4)
    pairs = [0.5] * (classes * (classes - 1) // 2)
    model = {"support_vectors": [1.0] * count * classes, "coefficients": [1.0] * classes * (classes - 1), "rho": pairs}
    model |= {"prob_a": pairs, "prob_b": pairs} if d.chance() else {}
    model |= {"vectors_per_class": [1] * classes, "kernel_params": [1.0, 0.0, 1.0]}
    classical(d, op, samples(d, count), outputs=2, classlabels_ints=list(range(classes)), **model)


@makes("TreeEnsembleClassifier TreeEnsembleRegressor")
def tree_ensemble(d, op):
    nodes = {"treeids": [0, 0, 0], "nodeids": [0, 1, 2], "featureids": [d.between(0, 3), 0, 0], "values": [0.5] * 3}
    nodes |= {"modes": ["BRANCH_LEQ", "LEAF", "LEAF"], "truenodeids": [1, 0, 0], "falsenodeids": [2, 0, 0]}
    leaves = {"treeids": [0, 0], "nodeids": [1, 2], "ids": [0, d.between(0, 1)], "weights": [0.2, 0.8]}
    role, count = "class" if op.endswith("Classifier") else "target", d.between(2, 4)
    tree = {f"nodes_{key}": v for key, v in nodes.items()} | {f"{role}_{key}": v for key, v in leaves.items()}
    tree |= {"outputs": 2, "classlabels_int64s": list(range(count))} if role == "class" else {"n_targets": count}
    classical(d, op, d.tensor(d.shape(2, 2), exact=True), **tree)


@makes("SVMRegressor")
def svm_regressor(d, op):
    count, supports = d.size(), d.between(0, 3)
    model = {"support_vectors": [1.0] * count * supports, "coefficients": [1.0] * (supports or count), "rho": [0.0]}
    classical(d, op, samples(d, count), n_supports=supports, kernel_params=[1.0, 0.0, 1.0], **model)


@makes("CategoryMapper LabelEncoder")
def encoder(d, op):
    names = ("cats_int64s", "cats_strings") if op == "CategoryMapper" else ("keys_int64s", "values_strings")
    classical(d, op, d.tensor(d.shape(), np.int64), **dict(zip(names, ([0, 1], ["no", "yes"]))))
