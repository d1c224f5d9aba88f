"""The tree ensembles. Each one's attributes are turned into a flat forest once, when the model is compiled."""

from __future__ import annotations

from typing import Literal, get_args

import numpy as np

from shapecheck.kernels.arrays import Array, Setting, widened
from shapecheck.kernels.ml.forest import TESTS, Aggregate, children_of, tally, votes_by_node
from shapecheck.kernels.ml.scores import PostTransform, given, transformed, two_classes
from shapecheck.kernels.registry import ML, Table, kernel

_TEST_NUMBERS = {name: number for number, name in enumerate(TESTS)}
_MEMBER = len(TESTS)  # TreeEnsemble's one further test


def _within(numbers: Array, count: int, what: str) -> Array:
    if outside := numbers[(numbers < 0) | (numbers >= count)][:1].tolist():
        raise ValueError(f"there is no {what} {outside[0]}")
    return numbers


def _named_nodes(
    vote_trees: Array,
    vote_nodes: Array,
    targets: Array,
    weights: Array,
    *,
    nodes_falsenodeids: Table,
    nodes_featureids: Table,
    nodes_modes: Table,
    nodes_nodeids: Table,
    nodes_treeids: Table,
    nodes_truenodeids: Table,
    nodes_hitrates: Table = None,
    nodes_hitrates_as_tensor: Table = None,
    nodes_missing_value_tracks_true: Table = None,
    nodes_values: Table = None,
    nodes_values_as_tensor: Table = None,
) -> dict[str, Array]:
    """The forest of the older operators, which name a node by its tree and a number. A tree starts at its root."""
    if unknown := set(nodes_modes) - {"LEAF", *TESTS}:
        raise ValueError(f"there is no node mode {min(unknown)!r}")
    positions = {name: index for index, name in enumerate(zip(nodes_treeids.tolist(), nodes_nodeids.tolist()))}

    def find(trees: Array, nodes: Array) -> Array:
        try:
            return np.array([positions[name] for name in zip(trees.tolist(), nodes.tolist(), strict=True)], np.int64)
        except KeyError as missing:
            raise ValueError("tree {} has no node {}".format(*missing.args[0])) from None

    is_leaf = nodes_modes == "LEAF"
    _within(nodes_featureids[~is_leaf], 2**31, "feature")
    branches = (
        find(nodes_treeids, np.where(is_leaf, nodes_nodeids, ids)) for ids in (nodes_truenodeids, nodes_falsenodeids)
    )
    tests = np.array([_TEST_NUMBERS.get(mode, 0) for mode in nodes_modes], np.int64)
    return {
        "roots": np.sort(np.unique(nodes_treeids, return_index=True)[1]),
        "features": np.where(is_leaf, -1, nodes_featureids),
        "thresholds": given(nodes_values, nodes_values_as_tensor),
        "children": children_of(tests, given(nodes_missing_value_tracks_true), *branches),
        **votes_by_node(is_leaf.size, find(vote_trees, vote_nodes), targets, weights),
    }


def _base(values: Array, width: int) -> Array:
    return np.pad(values, (0, width - values.size))


def _prepare_regressor(
    *,
    n_targets: int,
    target_ids: Table,
    target_nodeids: Table,
    target_treeids: Table,
    aggregate_function: Aggregate = "SUM",
    base_values: Table = None,
    base_values_as_tensor: Table = None,
    post_transform: PostTransform = "NONE",
    target_weights: Table = None,
    target_weights_as_tensor: Table = None,
    **nodes: Table,
) -> dict[str, Setting]:
    votes = _within(target_ids, n_targets, "target"), given(target_weights, target_weights_as_tensor)
    return {
        "aggregate": aggregate_function,
        "base": _base(given(base_values, base_values_as_tensor), n_targets),
        "post_transform": post_transform,
        **_named_nodes(target_treeids, target_nodeids, *votes, **nodes),
    }


@kernel(
    "TreeEnsembleRegressor", domain=ML, host=True, foldable=False, prepare=_prepare_regressor, passes_to=_named_nodes
)
def tree_regressor(
    x: Array, *, aggregate: Aggregate, base: Array, post_transform: PostTransform, **forest: Array
) -> Array:
    scores, _ = tally(x, base.size, aggregate, **forest)
    return transformed((scores + base).astype(np.float32), post_transform)


def _prepare_classifier(
    *,
    class_ids: Table,
    class_nodeids: Table,
    class_treeids: Table,
    base_values: Table = None,
    base_values_as_tensor: Table = None,
    class_weights: Table = None,
    class_weights_as_tensor: Table = None,
    classlabels_int64s: Table = None,
    classlabels_strings: Table = None,
    post_transform: PostTransform = "NONE",
    **nodes: Table,
) -> dict[str, Setting]:
    labels, base = given(classlabels_strings, classlabels_int64s), given(base_values, base_values_as_tensor)
    weights = given(class_weights, class_weights_as_tensor)
    classes = np.unique(_within(class_ids, labels.size, "class"))
    has_one_score = labels.size == 2 and classes.size == 1 and base.size < 2
    return {
        "labels": labels,
        "base": base,
        "lone_class": classes.item() if has_one_score else None,
        "is_probability": bool((weights >= 0).all()),
        "post_transform": post_transform,
        **_named_nodes(class_treeids, class_nodeids, class_ids, weights, **nodes),
    }


@kernel(
    "TreeEnsembleClassifier", domain=ML, host=True, foldable=False, prepare=_prepare_classifier, passes_to=_named_nodes
)
def tree_classifier(
    x: Array,
    *,
    labels: Array,
    base: Array,
    lone_class: int | None,
    is_probability: bool,
    post_transform: PostTransform,
    **forest: Array,
) -> tuple[Array, Array]:
    """Of two classes, the leaves often vote for a lone one. Whichever it is, the score is the second class's."""
    scores, voted = tally(x, labels.size, "SUM", **forest)
    if lone_class is None:
        scores = scores + _base(base, labels.size)
        voted[:, : base.size] = True
        winners = labels[np.where(voted, scores, -np.inf).argmax(axis=1)]
        return winners, transformed(scores.astype(np.float32), post_transform)
    score = scores[:, lone_class, None] + base.sum()
    winners, score = labels[(score[:, 0] > (0.5 if is_probability else 0)).astype(np.int64)], score.astype(np.float32)
    if lone_class == 0:
        return winners, two_classes(score, post_transform, is_probability=is_probability)
    return winners, transformed(np.pad(score, [(0, 0), (1, 0)]), post_transform)


def _prepare_ensemble(
    *,
    leaf_targetids: Table,
    leaf_weights: Table,
    n_targets: int,
    nodes_falseleafs: Table,
    nodes_falsenodeids: Table,
    nodes_featureids: Table,
    nodes_modes: Table,
    nodes_splits: Table,
    nodes_trueleafs: Table,
    nodes_truenodeids: Table,
    tree_roots: Table,
    aggregate_function: Literal[0, 1, 2, 3] = 1,
    membership_values: Table = None,
    nodes_hitrates: Table = None,
    nodes_missing_value_tracks_true: Table = None,
    post_transform: Literal[0, 1, 2, 3, 4] = 0,
) -> dict[str, Setting]:
    """The leaves follow the inner nodes. After them come the tests for equality that a test for membership becomes."""
    inner, leaves = nodes_modes.size, leaf_weights.size
    if_true, if_false = (
        np.where(
            is_leaf, inner + _within(ids * (is_leaf != 0), leaves, "leaf"), _within(ids * (is_leaf == 0), inner, "node")
        )
        for is_leaf, ids in ((nodes_trueleafs, nodes_truenodeids), (nodes_falseleafs, nodes_falsenodeids))
    )
    is_set = _within(nodes_modes, _MEMBER + 1, "node mode") == _MEMBER
    tests = np.where(is_set, _TEST_NUMBERS["BRANCH_EQ"], nodes_modes)

    # A chain for each set. Its link for the NaN that ends the set equals nothing, and leads to the false branch.
    members = given(membership_values)
    ends_set = np.isnan(members)
    if ends_set.sum() != is_set.sum() or not ends_set[-1:].all():
        raise ValueError(f"membership_values must be {is_set.sum()} sets, each followed by NaN")
    links, owners = inner + leaves + np.arange(members.size), np.flatnonzero(is_set)[np.cumsum(ends_set) - ends_set]
    equality = np.full(members.size, _TEST_NUMBERS["BRANCH_EQ"])
    chains = children_of(equality, given(), if_true[owners], np.where(ends_set, if_false[owners], links + 1))
    branches = children_of(tests, given(nodes_missing_value_tracks_true), if_true, if_false)
    branches[is_set, :-1] = links[np.roll(ends_set, 1), None]

    features = _within(nodes_featureids, 2**31, "feature")
    voters, targets = inner + np.arange(leaves), _within(leaf_targetids, n_targets, "target")
    return {
        "width": n_targets,
        "aggregate": get_args(Aggregate)[aggregate_function],
        "post_transform": get_args(PostTransform)[post_transform],
        "roots": _within(tree_roots, inner, "node"),
        "features": np.concatenate([features, np.full(leaves, -1), features[owners]]),
        "thresholds": np.concatenate([nodes_splits, np.zeros(leaves, nodes_splits.dtype), members]),
        "children": np.concatenate([branches, np.zeros((leaves, branches.shape[1]), np.int64), chains]),
        **votes_by_node(inner + leaves, voters, targets, leaf_weights),
    }


@kernel("TreeEnsemble", domain=ML, host=True, foldable=False, prepare=_prepare_ensemble)
@widened
def tree_ensemble(
    x: Array, *, width: int, aggregate: Aggregate, post_transform: PostTransform, **forest: Array
) -> Array:
    return transformed(tally(x, width, aggregate, **forest)[0], post_transform)
