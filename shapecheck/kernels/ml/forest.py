"""Decision trees as flat arrays, in which all the samples go down all the trees at once."""

from __future__ import annotations

from typing import Literal, TypeAlias

import numpy as np

from shapecheck.kernels.arrays import Array

Aggregate: TypeAlias = Literal["AVERAGE", "SUM", "MIN", "MAX"]

# Whether each test holds of a feature that is below its threshold, equal to it, above it, or NaN.
TESTS = {
    "BRANCH_LEQ": (True, True, False, False),
    "BRANCH_LT": (True, False, False, False),
    "BRANCH_GTE": (False, True, True, False),
    "BRANCH_GT": (False, False, True, False),
    "BRANCH_EQ": (False, True, False, False),
    "BRANCH_NEQ": (True, False, True, True),
}
_COMBINE: dict[Aggregate, tuple[np.ufunc, float]] = {
    "AVERAGE": (np.add, 0),
    "SUM": (np.add, 0),
    "MIN": (np.minimum, np.inf),
    "MAX": (np.maximum, -np.inf),
}
_VOTES_AT_ONCE = 1 << 20  # bounds the memory that a large batch takes


def children_of(tests: Array, missing_is_true: Array, if_true: Array, if_false: Array) -> Array:
    """[node, outcome of its comparison]: where to go next. A test is a position in TESTS."""
    holds = np.array(list(TESTS.values()))[tests]
    holds[np.flatnonzero(missing_is_true), -1] = True
    return np.where(holds, if_true[:, None], if_false[:, None])


def votes_by_node(nodes: int, voters: Array, targets: Array, weights: Array) -> dict[str, Array]:
    """The leaves' votes, in order of their nodes. A node's are those from its `first_votes` until the next node's."""
    order = np.argsort(voters, kind="stable")
    first_votes = np.searchsorted(voters[order], np.arange(nodes + 1))
    return {"first_votes": first_votes, "targets": targets[order], "weights": weights[order]}


def _leaves(x: Array, roots: Array, features: Array, thresholds: Array, children: Array) -> Array:
    """For each sample, and within it each tree, the node where it ends. A leaf's feature is negative."""
    nodes = np.tile(roots, len(x))
    moving = np.flatnonzero(features[nodes] >= 0)
    for _ in range(len(features) + 1):
        if not moving.size:
            return nodes
        at = nodes[moving]
        seen, threshold = x[moving // len(roots), features[at]], thresholds[at]
        outcomes = np.where(np.isnan(seen), 3, (seen >= threshold).astype(np.int64) + (seen > threshold))
        nodes[moving] = at = children[at, outcomes]
        moving = moving[features[at] >= 0]
    raise ValueError("a tree has a cycle")


def tally(
    x: Array,
    width: int,
    aggregate: Aggregate,
    *,
    roots: Array,
    features: Array,
    thresholds: Array,
    children: Array,
    first_votes: Array,
    targets: Array,
    weights: Array,
) -> tuple[Array, Array]:
    """Each sample's score for each of `width` targets, and whether any leaf voted for it.

    Votes are summed tree by tree in the features' precision, as ONNX Runtime does: a forest's ties turn on that.
    """
    x = np.atleast_2d(x).astype(np.float64 if x.dtype == np.float64 else np.float32, copy=False)
    combine, start = _COMBINE[aggregate]
    scores, voted = np.full(len(x) * width, start, x.dtype), np.zeros(len(x) * width, bool)
    step = max(_VOTES_AT_ONCE // max(len(roots) * width, 1), 1)
    for first in range(0, len(x), step):
        leaves = _leaves(x[first : first + step], roots, features, thresholds, children)
        counts = first_votes[leaves + 1] - first_votes[leaves]
        voters = np.repeat(np.arange(leaves.size), counts)
        votes = np.arange(voters.size) + (first_votes[leaves + 1] - np.cumsum(counts))[voters]
        places = (first + voters // len(roots)) * width + targets[votes]
        combine.at(scores, places, weights[votes].astype(x.dtype, copy=False))
        voted[places] = True
    scores = np.where(voted, scores / len(roots) if aggregate == "AVERAGE" else scores, 0)
    return scores.reshape(len(x), width), voted.reshape(len(x), width)
