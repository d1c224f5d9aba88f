"""Holds the model that `to_onnx` writes, and the model with its nodes in another order, against the original."""

import copy
from random import Random

import numpy as np
import onnx
from formulas import assumptions_hold, dims_of, symbols_of, value_of
from trials import NotLoaded, session
from verdict_oracle import Fault, preflight, ranges_in

import shapecheck

CHANGED_BY_WRITING, CHANGED_BY_ORDER = "changed by writing", "changed by order"


def faults_of_writing(trials):
    report = shapecheck.check(trials.model)
    if not report.ok:
        return
    written = report.to_onnx()
    known = {(found.code, found.node) for found in report.diagnostics}
    for found in shapecheck.check(written).diagnostics:
        if (found.code, found.node) not in known:
            yield Fault(CHANGED_BY_WRITING, "check", f"{found.code}: {found.message}")
    running = [trial for trial in trials.all if trial.runs]
    for optimizes in (False, True) if running else ():
        question = "optimized" if optimizes else "plain"
        try:
            original = session(trials.model, optimizes)
        except NotLoaded:
            continue
        try:
            rewritten = session(written, optimizes)
        except NotLoaded as error:
            yield Fault(CHANGED_BY_WRITING, "load " + question, str(error)[-300:])
            continue
        for trial in running:
            expected = [trial.tensors[name] for name in report.outputs]
            # The runtime's optimizations have faults of their own, which show on the original too.
            difference = _difference(rewritten, trial, expected)
            if difference and not _difference(original, trial, expected) and not trials.departs(trial):
                yield Fault(CHANGED_BY_WRITING, question, f"{difference} at {trial}")


def _difference(runtime, trial, expected):
    try:
        results = runtime.run(None, trial.feeds)
    except Exception as error:
        return str(error)[-300:]
    for found, array in zip(results, expected):
        if found.shape != array.shape or not np.allclose(found, array, equal_nan=True):
            return f"{found!r} in place of {array!r}"
    return None


def shuffled(model, random):
    """With the nodes of each graph and function in a random order: a valid one, or any."""
    model, is_valid = copy.deepcopy(model), random.random() < 0.5

    def shuffle(graph):
        """Gives the names that the graph reads."""
        reads = []
        for node in graph.node:
            bodies = [attribute.g for attribute in node.attribute if attribute.type == onnx.AttributeProto.GRAPH]
            reads.append({*node.input}.union(*map(shuffle, bodies)))
        pending, order = random.sample(list(zip(graph.node, reads)), len(reads)), []
        while pending:
            unmade = {name for node, _ in pending for name in node.output} if is_valid else set()
            order.append(pending.pop(next(i for i, (_, names) in enumerate(pending) if unmade.isdisjoint(names)))[0])
        del graph.node[:]
        graph.node.extend(order)
        return set().union(*reads)

    for graph in (model.graph, *model.functions):
        shuffle(graph)
    return model


def faults_of_order(trials):
    random = Random(0)
    models = trials.model, shuffled(trials.model, random)
    first, second = reports = [shapecheck.check(model) for model in models]
    if first.runs != second.runs:
        yield Fault(CHANGED_BY_ORDER, "check", str([*first.errors, *second.errors][0].message))
    if not (first.runs and second.runs):
        return
    for trial in trials.all:
        symbols = symbols_of(trial)
        if trial.runs and all([assumptions_hold(report, trial, symbols) for report in reports]):
            for name in trial.tensors:
                a, b = (_meaning(report.types[name], symbols) for report in reports)
                if a != b and not trials.departs(trial):
                    detail = f"{name} is {first.types[name]} or {second.types[name]} at {trial}"
                    yield Fault(CHANGED_BY_ORDER, "types", detail)
                    break
    for group in random.sample(trials.by_size, min(4, len(trials.by_size))):
        a, b = (preflight(report, group[0].shapes) for report in reports)
        if isinstance(a, str) != isinstance(b, str):
            yield Fault(CHANGED_BY_ORDER, "preflight", f"{a} or {b} at {group[0]}")
    ranges = ranges_in(trials.box, random)
    a, b = (shapecheck.check(model, supports=ranges) for model in models)
    if a.supported != b.supported:
        yield Fault(CHANGED_BY_ORDER, "supports", [*a.errors, *b.errors][0].message)


def _meaning(found, symbols):
    """At these sizes. Which of two equal sizes stands for both, and what new symbols are called, may differ."""
    dims = dims_of(str(found)) if found.kind == "tensor" else None
    try:
        return found.kind, found.dtype, dims and [dim and value_of(dim, symbols) for dim in dims]
    except ZeroDivisionError:
        return None
