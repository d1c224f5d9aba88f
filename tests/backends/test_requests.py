"""Programs refuse what pre-flight refuses, and rely only on what they have tested."""

import importlib

import numpy as np
import pytest
from programs import BACKENDS, agreed_source, by_onnxruntime, compiled, model_of, real

import shapecheck
from shapecheck.backends import ExecutionError, TypeMismatch, emit
from shapecheck.contract import samples
from shapecheck.kernels.registry import find

MERGED = """g (float[batch, seq] x, float[batch, past] cache, float[batch, past] more, bool[1] cached)
    => (float[a, b] y) {
    y = If(cached) <then_branch = t () => (float[a, b] u) { u = Concat<axis = 1>(cache, more, x) },
                    else_branch = e () => (float[a, b] v) { v = Neg(x) }>
}"""


def runners(report, tmp_path, monkeypatch):
    """Pre-flight, each kind of program, and an emitted package."""
    monkeypatch.syspath_prepend(tmp_path)
    emit(report.typed, "numpy", tmp_path / tmp_path.name)
    programs = [report.compile(backend, checked=checked) for backend in BACKENDS for checked in (False, True)]
    return [report.preflight, *[x.run for x in (*programs, importlib.import_module(tmp_path.name).Model())]]


def agree(runs, accepted, refused, message):
    for run in runs:
        for feeds in accepted:
            run(feeds)
        for feeds in refused:
            with pytest.raises(shapecheck.ShapeError, match=message):
                run(feeds)


def test_a_stated_assumption(tmp_path, monkeypatch):
    report = shapecheck.check(model_of("g (float[seq] x) => (float[seq] y) { y = Neg(x) }"), assume="seq <= 8")
    agree(runners(report, tmp_path, monkeypatch), [{"x": real(8)}], [{"x": real(9)}], "stated assumption seq <= 8")


def test_a_stated_value(tmp_path, monkeypatch):
    model = model_of("g (float[6] x, int64[2] to) => (float[a, b] y) { y = Reshape(x, to) }")
    runs = runners(shapecheck.check(model, values={"to": [2, 3]}), tmp_path, monkeypatch)
    good, bad = ([{"x": real(6), "to": np.array(to)}] for to in ([2, 3], [3, 2]))
    agree(runs, good, bad, r"stated to be \[2, 3\], not \[3, 2\]")


def test_a_requirement_on_a_small_input(tmp_path, monkeypatch):
    model = model_of("g (float[n] x, int64[1] k) => (float[m] y) { y, places = TopK(x, k) }")
    good, bad = ([{"x": real(4), "k": np.array([k])}] for k in (4, 5))
    agree(runners(shapecheck.check(model), tmp_path, monkeypatch), good, bad, "requires")


def test_outside_the_assumptions():
    text = """g (float[n, 3] x, float[2, m] z) => (float[a, b] y, int64[1] each) {
        rows = Shape<end = 1>(x) t = Concat<axis = 0>(rows, rest) y = Reshape(z, t) each = Div(rest, rows)
    }"""
    report = shapecheck.check(model_of(text, rest=[-1]))
    good, bad = ([{"x": real(n, 3), "z": real(2, 6)}] for n in (4, 0))
    agree([report.preflight, *[report.compile(backend).run for backend in BACKENDS]], good, bad, "Div")


def test_the_meta_device_has_no_elements_to_test():
    model = model_of("g (float[n] x, int64[1] i) => (float[1] y) { y = Gather(x, i) }")
    assert compiled(model, "torch", device="meta").run({"x": real(4), "i": np.array([1])})["y"].shape == (1,)


def test_dummies_for_the_branch_that_is_not_taken(tmp_path, monkeypatch):
    def request(cached, *shapes):
        return dict(zip(["x", "cache", "more"], [real(*shape) for shape in shapes]), cached=np.array([cached]))

    first, later = request(False, (2, 3), (1, 0), (0, 1)), request(True, (2, 1), (2, 3), (2, 3))
    clashes = [request(True, (2, 3), (1, 0), (1, 0)), request(True, (2, 1), (2, 3), (2, 4))]
    agree(runners(shapecheck.check(model_of(MERGED)), tmp_path, monkeypatch), [first, later], clashes, "cache|more")
    agreed_source(model_of(MERGED), first, later)


def test_a_branch_on_the_data_tests_its_own_sizes():
    text = """g (float[n] x) => (float[m] y) {
        sum = ReduceSum<keepdims = 0>(x) c = Greater(sum, zero)
        y = If(c) <then_branch = t () => (float[m] u) { u = Reshape(x, three) },
                   else_branch = e () => (float[m] v) { v = Neg(x) }>
    }"""
    model = model_of(text, zero=np.float32(0), three=[3])
    agreed_source(model, {"x": np.ones(3, np.float32)}, {"x": -np.ones(4, np.float32)})
    with pytest.raises(ExecutionError):
        compiled(model).run({"x": np.ones(4, np.float32)})


def test_a_node_with_an_unchecked_condition_runs_though_only_its_shape_is_needed():
    text = """g (float[n] x) => (int64[1] y) {
        size = Shape(x) real = Cast<to = 1>(size) log = Log(real) side = Cast<to = 7>(log)
        zeros = ConstantOfShape(side) pair = Reshape(zeros, two) y = Shape(pair)
    }"""
    report = shapecheck.check(model_of(text, two=[2]))
    assert report.unchecked
    assert report.compile().run({"x": real(8)})["y"].tolist() == [2]
    with pytest.raises(ExecutionError):
        report.compile().run({"x": real(30)})


LOOP = """g (float[n, 2, 3] x, int64 turns) => (float[m, 2, 3] y, int64[t, 1] counted) {
    y, counted = Loop(turns, , x) <body = b (int64[1] i, bool go, float[k, 2, 3] h)
        => (bool on, float[j, 2, 3] next, int64[1] turn) {
        on = Identity(go) turn = Identity(i) inner = Relu(h)
        flat = Shape<start = 1>(inner) to = Concat<axis = 0>(rest, flat)
        same = Reshape(inner, to) next = Concat<axis = 0>(same, x)
    }>
}"""


def test_a_body_has_its_types_in_every_turn():
    agreed_source(model_of(LOOP, rest=[-1]), *[{"x": real(2, 2, 3), "turns": np.array(turns)} for turns in (0, 3)])


def test_a_checked_program_checks_inner_tensors(monkeypatch):
    relu = find("", "Relu", 18)

    def doubling(x):
        return np.concatenate([x, x])

    monkeypatch.setattr(relu, "function", doubling)
    monkeypatch.setattr(doubling, "__module__", __name__)
    monkeypatch.setitem(globals(), "doubling", doubling)
    with pytest.raises(TypeMismatch, match=r"'inner' is float32\[4, 2, 3\]"):
        compiled(model_of(LOOP, rest=[-1]), checked=True).run({"x": real(2, 2, 3), "turns": np.array(2)})


def test_made_up_inputs_keep_to_the_provisos():
    text = """g (int64[n] ids, bool[seq] is_token) => (float[n] y, float[seq] z) {
        shifted = Sub(ids, first) y = Gather(table, shifted)
        ones = Cast<to = 7>(is_token) places = CumSum(ones, axis) z = Gather(table, places)
    }"""
    model = model_of(text, first=100, table=real(5), axis=0)
    typed = shapecheck.check(model).typed
    for sizes in samples.choose_sizes(typed, 4):
        for filling in samples.FILLINGS:
            feeds = samples.make_feeds(typed, sizes, filling)
            assert len(by_onnxruntime(model, feeds)[1]) == len(feeds["is_token"]) <= 4
