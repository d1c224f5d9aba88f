"""Tree ensembles."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import compress, groupby
from operator import lt, not_
from typing import TypeAlias, TypeVar

import numpy as np

from shapecheck.solver import Size, Solver, Tensor, Unknown, codes, rule
from shapecheck.solver.constants import data_of
from shapecheck_rules.ml import DOMAIN, rows_and_features
from shapecheck_rules.ml.predictors import class_count, classify

Id: TypeAlias = tuple[int, int]  # of a node: its tree, and its id there
Key = TypeVar("Key", int, Id)  # or its position

_BRANCH_MEMBER = 6  # the last of TreeEnsemble's modes
_OPTIONAL_COLUMNS = ("nodes_hitrates", "nodes_missing_value_tracks_true")


def _length(s: Solver, name: str) -> int:
    """Of a list, which may be given as a tensor."""
    given = [s.attributes[key] for key in (name, name + "_as_tensor") if key in s.attributes]
    lengths = [len(x) if isinstance(x, tuple) else Tensor(name, s.fact_of(x)).concrete_size for x in given]
    s.valid(sum(map(bool, lengths)) <= 1, "either {0} or {0}_as_tensor", name)
    return sum(lengths)


def _table(s: Solver, prefix: str, *columns: str) -> int:
    """The number of rows in lists that go together."""
    first, *others = [prefix + column for column in columns]
    count = _length(s, first)
    for name in others:
        length = _length(s, name)
        fits = length == count or (not length and name in _OPTIONAL_COLUMNS)
        s.valid(fits, "as many {} ({}) as {} ({})", name, length, first, count)
    return count


def _below(s: Solver, name: str, numbers: Sequence[int], limit: int) -> None:
    s.valid(min(numbers, default=0) >= 0 and max(numbers, default=-1) < limit, "{} from 0 to {}", name, limit - 1)


def _rows(s: Solver, x: Tensor, tested: Sequence[int]) -> Size:
    """Of an input that has every feature on which a tree branches."""
    s.valid(min(tested, default=0) >= 0, "nodes_featureids that are not negative")
    rows, features = rows_and_features(s, x)
    last = max(tested, default=-1)
    s.require(last < features, "the feature {} to be among the {} of its input", last, features)
    if x.rank == 1 and s.version >= 3:
        s.runtime_refuses("an input without a batch axis", on_load=True)
    return rows


def _without_cycles(s: Solver, parents: Sequence[Key], children: Sequence[Key]) -> None:
    if all(map(lt, parents, children)):  # as most converters number the nodes
        return
    order = TopologicalSorter[Key]()
    for parent, child in zip(parents, children):
        order.add(child, parent)
    try:
        order.prepare()
    except CycleError as error:
        s.fail("trees without a cycle, but the node {} is below itself", error.args[1][0], code=codes.BAD_ATTRIBUTE)


def _warn_of_numbering(s: Solver, trees: Sequence[int], children: Sequence[Id]) -> None:
    """ONNX Runtime takes each run of rows with one tree id for a tree, and no id past the number of rows."""
    if len(list(groupby(trees))) > len(set(trees)):
        s.runtime_refuses("a tree whose nodes are not listed together, or misreads it", on_load=True)
    if not all([0 <= node < len(trees) for _, node in children]):
        s.runtime_refuses("a branch to an id that is not from 0 to {}", len(trees) - 1, on_load=True)


def _warn_of_shared_false_branch(s: Solver, nodes: Sequence[Id], below: Mapping[Id, tuple[Id, Id]]) -> None:
    """ONNX Runtime lays a tree out from its first node, false branches first, each of which must be new by then."""
    roots = {node[0]: node for node in reversed(nodes)}
    pending, seen = [(root, False) for root in roots.values()], set[Id]()
    while pending:
        node, is_false_branch = pending.pop()
        if node in seen and is_false_branch:
            return s.runtime_refuses("the false branch {} that another node has led to", node, on_load=True)
        if node not in seen and node in below:
            pending += zip(below[node], (False, True))
        seen.add(node)
    return None


def _warn_of_shared_node(s: Solver, roots: Sequence[int], parents: Sequence[int], children: Sequence[int]) -> None:
    """Trees may share a node, and nodes a leaf."""
    below = defaultdict(list)
    for parent, child in zip(parents, children):
        below[parent].append(child)
    for root in dict.fromkeys(roots):
        pending, seen = [root], set[int]()
        while pending:
            if (node := pending.pop()) in seen:
                return s.runtime_refuses("the node {}, which has two parents in one tree", node, on_load=True)
            seen.add(node)
            pending += below[node]
    return None


def _check_modes(s: Solver) -> None:
    """The members of each set end with a NaN, which the last set may leave off."""
    model, members = s.host.shared.model, s.attributes.get("membership_values")
    if (modes := data_of(model, s.attributes["nodes_modes"])) is None:
        return
    _below(s, "nodes_modes", np.unique(modes).tolist(), _BRANCH_MEMBER + 1)
    count = int((modes == _BRANCH_MEMBER).sum())
    if count and (members := np.empty(0) if members is None else data_of(model, members)) is not None:
        ends = np.flatnonzero(np.isnan(np.append(members, np.nan)))[:count]
        is_complete = len(ends) == count and bool((np.diff(ends, prepend=-1) > 1).all())
        s.valid(is_complete, "membership_values for each of its {} nodes that test for membership", count)


def _forest(s: Solver, votes: str, outputs: int | None) -> list[int]:
    """Checks trees whose nodes are listed by id, and gives the features that they test."""
    _table(s, "nodes_", "nodeids", "treeids", "featureids", "modes", "values", "truenodeids", "falsenodeids")
    _table(s, "nodes_", "nodeids", "hitrates", "missing_value_tracks_true")
    _table(s, votes, "ids", "treeids", "nodeids", "weights")

    def column(name: str) -> tuple[int, ...]:
        return tuple(s.attributes.get(name, ()))

    trees, is_branch = column("nodes_treeids"), [mode != "LEAF" for mode in s.attributes.get("nodes_modes", ())]
    listed = list(zip(trees, column("nodes_nodeids")))
    nodes, branches = set(listed), list(compress(listed, is_branch))
    s.valid(len(nodes) == len(trees), "distinct nodes_nodeids in each tree")
    children: list[Id] = []
    for name in "nodes_truenodeids", "nodes_falsenodeids":
        children += compress(zip(trees, column(name)), is_branch)
        s.valid(nodes.issuperset(children), "{} that are in their trees", name)
    _without_cycles(s, branches * 2, children)
    _warn_of_numbering(s, trees, children)
    if len(set(children)) < len(children):
        _warn_of_shared_false_branch(s, listed, dict(zip(branches, zip(children, children[len(branches) :]))))
    voters = zip(column(votes + "treeids"), column(votes + "nodeids"))
    s.valid(nodes.issuperset(voters), "{}nodeids that are in their trees", votes)
    if outputs is not None:
        _below(s, votes + "ids", column(votes + "ids"), outputs)
    return list(compress(column("nodes_featureids"), is_branch))


def _target_count(s: Solver, n_targets: int | None) -> Size:
    if n_targets is None:
        s.runtime_refuses("a node without n_targets", on_load=True)
        return Unknown()
    s.valid(n_targets >= 1, "n_targets of 1 or more, not {}", n_targets)
    return n_targets


@rule("TreeEnsembleClassifier", domain=DOMAIN)
def tree_classifier(s: Solver, x: Tensor) -> None:
    classes = class_count(s, "classlabels_int64s")
    bases = _length(s, "base_values")
    s.valid(bases in (0, 1, classes), "base_values for {} classes, not {}", classes, bases)
    classify(s, _rows(s, x, _forest(s, "class_", classes)), classes)


@rule("TreeEnsembleRegressor", domain=DOMAIN)
def tree_regressor(s: Solver, x: Tensor, *, n_targets: int | None = None) -> list[Size]:
    targets, bases = _target_count(s, n_targets), _length(s, "base_values")
    s.valid(n_targets is None or bases in (0, n_targets), "base_values for {} targets, not {}", targets, bases)
    return [_rows(s, x, _forest(s, "target_", n_targets)), targets]


@rule("TreeEnsemble", domain=DOMAIN)
def tree_ensemble(s: Solver, x: Tensor, *, n_targets: int | None = None) -> list[Size]:
    """Its nodes and leaves are listed apart, and found by position."""
    targets, given = _target_count(s, n_targets), s.attributes
    branches = [side + part for side in ("true", "false") for part in ("nodeids", "leafs")]
    nodes = _table(s, "nodes_", "featureids", "modes", "splits", "hitrates", "missing_value_tracks_true", *branches)
    leaves = _table(s, "leaf_", "targetids", "weights")
    _below(s, "tree_roots", given["tree_roots"], nodes)
    if n_targets is not None:
        _below(s, "leaf_targetids", given["leaf_targetids"], n_targets)
    parents: list[int] = []
    children: list[int] = []
    for side in "nodes_true", "nodes_false":
        next_ids, is_leaf = given[side + "nodeids"], given[side + "leafs"]
        _below(s, side + "nodeids of leaves", list(compress(next_ids, is_leaf)), leaves)
        parents += compress(range(nodes), map(not_, is_leaf))
        children += compress(next_ids, map(not_, is_leaf))
        _below(s, side + "nodeids of nodes", children, nodes)
    _without_cycles(s, parents, children)
    if len(set(children)) < len(children):
        _warn_of_shared_node(s, given["tree_roots"], parents, children)
    _check_modes(s)
    for name in "nodes_splits", "leaf_weights":
        s.same_dtype(x, Tensor(name, s.fact_of(given[name])))
    return [_rows(s, x, given["nodes_featureids"]), targets]
