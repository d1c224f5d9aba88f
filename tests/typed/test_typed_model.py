"""What solving returns: a value that can be compared, stored and walked."""

import pickle

import attrs
import networkx as nx
import pytest
import sympy
from text_models import DECODER, POSITIONS, SKIPS, conditions, parse

from shapecheck import check

NESTED = """(float[n, 2] x, bool flag) => (float[?, ?] y) <int64 three = {3}, bool go = {1}> {
  [choose] y = If (flag) <
    then_branch = a () => (float[?, ?] grown) {
      [repeat] grown = Loop (three, go, x) <body = b (int64 i, bool c, float[?, ?] before) => (bool d, float[?, ?] r) {
        d = Identity (c)
        r = Concat <axis = 0> (before, x)
      }>
    },
    else_branch = e () => (float[?, ?] r) { r = Relu (x) }>
}"""


def type_of(text):
    return check(parse(text)).types["y"]


def test_types_from_two_reports_compare_by_meaning():
    first = type_of("(float[batch, seq] x) => (float[] y) { y = Relu (x) }")
    other_order = type_of("(float[seq] z, float[batch, seq] x) => (float[] y) { y = Add (x, z) }")
    assert first == other_order and hash(first) == hash(other_order)
    assert first != type_of("(float[seq, batch] x) => (float[] y) { y = Relu (x) }")
    assert first != type_of("(double[batch, seq] x) => (double[] y) { y = Relu (x) }")


def test_the_elements_of_a_tensor_are_no_part_of_its_type():
    assert type_of("(float[a, b] x) => (int64[] y) { y = Shape (x) }") == type_of(
        "(int64[2] x) => (int64[] y) { y = Neg (x) }"
    )


def test_different_formulas_for_one_size_are_equal():
    halves = """(float[n] x) => (float[] y)
      <int64[1] z = {0}, int64[1] o = {1}, int64[1] two = {2}, int64[1] e = {2147483647}> {
      even = Slice (x, z, e, z, two)  odd = Slice (x, o, e, z, two)  y = Concat <axis = 0> (even, odd) }"""
    assert type_of(halves) == type_of("(float[n] x) => (float[] y) { y = Relu (x) }")


@pytest.mark.parametrize("text", [POSITIONS, SKIPS, DECODER, NESTED])
def test_types_and_conditions_pickle_without_their_model(text):
    report = check(parse(text))
    parts = report.types, report.requirements, report.provisos, report.unchecked, report.assumptions
    stored = pickle.dumps(parts)
    types, requirements, *others = pickle.loads(stored)
    assert (types, requirements, *others) == (dict(report.types), *parts[1:])
    assert [(r.condition, r.node, r.reason) for r in requirements] == [
        (r.condition, r.node, r.reason) for r in report.requirements
    ]
    assert b"onnx" not in stored


def test_the_typed_model_cannot_be_changed():
    report = check(parse(SKIPS))
    with pytest.raises(attrs.exceptions.FrozenInstanceError):
        report.typed.inputs = ()
    with pytest.raises(nx.NetworkXError):
        report.graph.remove_node(0)
    report.typed.graph.known().learn(report.typed.symbols.find("height") <= 4)
    assert report.typed.graph.known().decide(report.typed.symbols.find("height") <= 4) is None
    assert report.graph is report.typed.graph.network


def test_bodies_are_typed_graphs_of_their_own():
    report = check(parse(NESTED))
    loop = report.graph.nodes[0]["graphs"]["then_branch"].nodes[0]["graphs"]["body"]
    assert str(loop.nodes[1]["types"]["r"]) == "float32[n * (iteration + 2), 2]"
    assert {name: str(report.types[name]) for name in ("y", "grown", "choose > else_branch > r")} == {
        "y": "float32[4 * n if flag != 0 else n, 2]",
        "grown": "float32[4 * n, 2]",
        "choose > else_branch > r": "float32[n, 2]",
    }


SQUEEZE, RESHAPE = "y = Squeeze (x)", "z = Reshape (x, four)"


@pytest.mark.parametrize("nodes", [f"{SQUEEZE} {RESHAPE}", f"{RESHAPE} {SQUEEZE}"])
def test_a_node_learns_from_those_after_it(nodes):
    report = check(parse(f"(float[n] x) => (float[] y, float[] z) <int64[1] four = {{4}}> {{ {nodes} }}"))
    assert (str(report.types["y"]), conditions(report), report.unchecked) == ("float32[4]", ["n == 4"], [])


def test_a_waiting_node_is_visited_again_when_its_symbols_narrow(monkeypatch):
    monkeypatch.setattr("shapecheck.solver.cases.MAX_SPLITS", 0)
    nodes = f"{SQUEEZE} s = Size (y) l = Unsqueeze (s, zero) w = ConstantOfShape (l) {RESHAPE}"
    report = check(parse(f"(float[n] x) => (float[] w) <int64[1] four = {{4}}, int64[1] zero = {{0}}> {{ {nodes} }}"))
    assert ([str(report.types[name]) for name in "yw"], report.unchecked) == (["float32[4]"] * 2, [])


def test_giving_up_is_never_silent(monkeypatch):
    monkeypatch.setattr("shapecheck.solver.cases.MAX_SPLITS", 0)
    report = check(
        parse("(float[n] x) => (float[] z) { [first] y = Squeeze (x) [second] w = Squeeze (x) z = Add (y, w) }")
    )
    assert [item.node for item in report.unchecked] == ["first", "second"]


@pytest.mark.parametrize(
    ("shape", "assume", "sizes"),
    [([196], ["h == w"], (14, 14)), ([200], ["h + w == 30", "h > w"], (20, 10)), ([7], ["h >= 2"], (7, 1))],
)
def test_an_outputs_shape_yields_the_inputs_sizes(shape, assume, sizes):
    model = parse("(float[h, w] x) => (float[] y, float[] z) <int64[1] t = {-1}> { y = Reshape (x, t) z = Relu (x) }")
    report = check(model, shapes={"y": shape}, assume=assume)
    assert report.ok and report.types["z"].shape == sizes


def test_an_outputs_shape_that_no_sizes_give_is_an_error():
    model = parse("(float[h, w] x) => (float[] y) <int64[1] t = {-1}> { y = Reshape (x, t) }")
    report = check(model, shapes={"y": [7]}, assume=["h >= 2", "w >= 2"])
    assert [error.code for error in report.errors] == ["given-shape-mismatch"]


def test_requirements_are_fit_to_compute_with():
    (height, _) = [requirement.expression for requirement in check(parse(SKIPS)).requirements]
    assert height == sympy.Eq(sympy.Mod(sympy.Symbol("height"), 4), 0)
