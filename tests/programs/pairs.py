"""Pairs of small programs, one a changed copy of the other, with `diff`'s verdict held against ONNX Runtime.

Run this file with a first and a last seed for a longer campaign.
"""

import copy
import json
import sys
from collections import Counter
from random import Random

import numpy as np
from generator import program
from onnx import AttributeProto, TensorProto, helper, numpy_helper
from trials import NotLoaded, Trials

import shapecheck
from shapecheck.graph.traversal import all_nodes
from shapecheck.report.formats import json as json_format
from shapecheck.report.outcome import Outcome
from shapecheck.report.view import View

SWAPS = {"Add": "Sub", "Sub": "Add", "Mul": "Add", "Min": "Max", "Max": "Min", "Less": "Greater", "Greater": "Less"}
SWAPS |= {"Floor": "Ceil", "Ceil": "Floor", "Relu": "Neg", "Div": "Mod", "And": "Or", "Or": "And"}


def _nodes(model):
    return [node for holder in (model.graph, *model.functions) for node in all_nodes(holder.node)]


def shift_a_constant(model, random):
    tensors = [a.t for node in _nodes(model) for a in node.attribute if a.type == AttributeProto.TENSOR]
    tensors = [t for t in (*tensors, *model.graph.initializer) if t.data_type == TensorProto.INT64 and all(t.dims)]
    for tensor in random.sample(tensors, min(1, len(tensors))):
        array = numpy_helper.to_array(tensor).copy()
        position = random.randrange(array.size)
        if abs(int(array.flat[position])) < 2**31:
            array.flat[position] += random.choice([-1, 1, 2])
        tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))


def swap_an_operator(model, random):
    nodes = [node for node in _nodes(model) if node.op_type in SWAPS]
    for node in random.sample(nodes, min(1, len(nodes))):
        node.op_type = SWAPS[node.op_type]


def change_a_dim(model, random):
    dims = [dim for value in model.graph.input for dim in value.type.tensor_type.shape.dim if dim.dim_param]
    dim = random.choice(dims)
    if random.random() < 0.3:
        dim.dim_value = 2
    else:
        names = {other.dim_param for other in dims}
        dim.dim_param = random.choice([dims[0].dim_param, "other" if len(names) < 3 else dims[-1].dim_param])


def disguise(model, random):
    """The same function, with other dim names and with no node that has a twin."""
    graph = model.graph
    for value in graph.input:
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param:
                dim.dim_param = f"{dim.dim_param}_again"
    for node in _nodes(model):
        node.input[:] = ["x_again" if name == "x" else name for name in node.input]
    graph.node.insert(0, helper.make_node("Max", ["x", "x"], ["x_again"]))


def pair_of(seed):
    random, old = Random(seed), program(seed)
    new = copy.deepcopy(old)
    edits = random.choice([[shift_a_constant], [shift_a_constant], [swap_an_operator], [change_a_dim], []])
    for edit in edits + [disguise] * (not edits or random.random() < 0.5):
        edit(new, random)
    return (old, new) if random.random() < 0.7 else (new, old)


def _decided_axes(report, name):
    """Those of an output that the data does not decide."""
    fact, origins = report.typed.facts[name], report.typed.symbols.origins
    symbols = [getattr(dim, "symbols", ()) for dim in fact.shape or ()]
    return [axis for axis, own in enumerate(symbols) if all(not origins[x].place or origins[x].is_lost for x in own)]


def broken_request(old, new):
    """A request of the box that runs on the old model, and fails or gives another type on the new one."""
    before, after, report = Trials(old), Trials(new), shapecheck.check(old)
    for trial in before.all:
        if not trial.runs:
            continue
        again = after.run_feeds(trial.sizes, trial.feeds)
        is_alike = again.runs
        for name in report.outputs if again.runs else ():
            was, now = np.asarray(trial.tensors[name]), np.asarray(again.tensors[name])
            is_alike &= was.dtype == now.dtype and was.ndim == now.ndim
            decided = [axis for axis in _decided_axes(report, name) if is_alike and axis < was.ndim]
            # What a loop of no turns stacks has the sizes that the runtime's own inference found.
            if all(size or axis in decided for axis, size in enumerate(was.shape)):
                is_alike &= all(was.shape[axis] == now.shape[axis] for axis in decided)
        if not is_alike and not before.departs(trial) and not after.departs(again):
            return again
    return None


def stored(model):
    return json.loads(json_format.render(Outcome("old.onnx", shapecheck.check(model).typed), View()))


def tally_of(seeds):
    """How often each verdict met each truth, and the pairs that passed although a request breaks."""
    counts, faults = Counter(), []
    for seed in seeds:
        old, new = pair_of(seed)
        try:
            broken = broken_request(old, new)
        except NotLoaded:
            continue
        found = shapecheck.diff(old, new)
        codes = {change.code for change in found.breaking}
        verdict = "passed" if found.ok else "undecided" if codes == {"undecided-change"} else "refused"
        counts["broken" if broken else "whole", verdict] += 1
        if broken and found.ok:
            faults.append(f"seed {seed} passes, but breaks at {broken}")
        elif broken and all(broken.sizes.values()) and broken.keeps_defaults and shapecheck.diff(stored(old), new).ok:
            faults.append(f"seed {seed} passes against the stored report, but breaks at {broken}")
    return counts, faults


if __name__ == "__main__":
    counts, faults = tally_of(range(int(sys.argv[1]), int(sys.argv[2]) + 1))
    print(*[f"{count:5} {' and '.join(key)}" for key, count in sorted(counts.items())], *faults, sep="\n")
