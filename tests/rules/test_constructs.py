"""Branches, loops, containers, sparse initializers and local functions."""

import numpy as np
import pytest
from onnx import helper, numpy_helper
from text_models import codes, conditions, parse

from examples import error_of, outputs, solved
from shapecheck import check
from shapecheck.symbolic import substitute

NUMBERS = "<int64 zero = {0}, int64 one = {1}, int64 four = {4}, int64[1] k = {6}, bool yes = {1}>"
SIZE = "dims = Shape (x) n = Gather (dims, zero)"
DOUBLE, KEEP, TOP = "Concat <axis = 0> (x, x)", "Identity (x)", "TopK <axis = 0> (x, k)"


def branching(dims, condition, then, otherwise):
    return f"""(float[{dims}] x, bool flag) => (y) {NUMBERS} {{
      {SIZE} small = Less (n, four)
      y = If ({condition}) <then_branch = t () => (a) {{ {then} }}, else_branch = e () => (b) {{ {otherwise} }}>
    }}"""


@pytest.mark.parametrize(("size", "expected"), [(3, 6), (5, 5)])
def test_a_decided_condition_picks_its_branch(size, expected):
    assert outputs(solved(branching(size, "small", f"a = {DOUBLE}", f"b = {KEEP}"))) == f"float32[{expected}]"


def test_the_branch_that_is_not_taken_may_fail():
    report = solved(branching(3, "small", f"a = {KEEP}", f"b, i = {TOP}"))
    assert (outputs(report), codes(report)) == ("float32[3]", [])


def test_a_symbolic_condition_gives_a_conditional_formula():
    report = solved(branching("m,2", "small", f"a = {DOUBLE}", f"b = {KEEP}"))
    assert outputs(report) == "float32[2 * m if m <= 3 else m, 2]"


def test_a_runtime_condition_keeps_what_the_branches_share():
    assert (
        outputs(solved(branching("m,2", "flag", f"a = {DOUBLE}", f"b = {KEEP}")))
        == "float32[2 * m if flag != 0 else m, 2]"
    )
    assert outputs(solved(branching("m,2,2", "flag", "a = Flatten (x)", f"b = {KEEP}"))) == "float32[...]"


def test_a_requirement_holds_only_under_its_branch():
    report = solved(branching("m", "small", f"a = {KEEP}", f"b, i = {TOP}"))
    (requirement,), (m,) = report.requirements, report.typed.facts["x"].shape
    assert [size for size in range(1, 9) if not substitute(requirement.formula, {m: size})] == [4, 5]


def test_branches_agree_in_their_element_types():
    assert error_of(branching("m", "flag", f"a = {KEEP}", "b = Shape (x)")).code == "dtype-mismatch"


def looping(count, step, going_on="Identity (go)", item="Identity (x)"):
    return f"""(float[m,2] x, float[t] steps, int64 fed) => (last, all) {NUMBERS} {{
      n = Size (steps)
      last, all = Loop ({count}, yes, x) <body = b (int64 i, bool go, state) => (more, next, item) {{
        next = {step} more = {going_on} item = {item}
      }}>
    }}"""


GROW = "Concat <axis = 0> (state, x)"


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (looping("n", "Relu (state)"), "float32[m, 2]; float32[t, m, 2]"),
        (looping("four", GROW), "float32[5 * m, 2]; float32[4, m, 2]"),
        (looping("n", GROW), "float32[m * (t + 1), 2]; float32[t, m, 2]"),
        (looping("n", "Concat <axis = 1> (state, state)"), "float32[m, loop_size]; float32[t, m, 2]"),
        (looping("n", "Relu (state)", "Less (i, four)"), "float32[m, 2]; float32[min(t, 5), m, 2]"),
        (looping('""', GROW, "Less (i, one)"), "float32[3 * m, 2]; float32[2, m, 2]"),
        (
            looping("n", GROW, "Less (i, fed)", "Identity (i)"),
            "float32[m * (min(t, max(fed + 1, 1)) + 1), 2]; int64[min(t, max(fed + 1, 1))]",
        ),
    ],
    ids=["fixed", "grows", "grows symbolically", "doubles", "exits early", "while", "exits at run time"],
)
def test_loop_state_and_trip_count(model, expected):
    assert outputs(solved(model)) == expected


def test_a_loop_body_limits_the_trip_count():
    assert conditions(solved(looping("n", "Relu (state)", item="Gather (x, i)"))) == ["m >= t"]


def test_the_items_of_a_loop_that_never_runs_have_no_shape():
    assert outputs(solved(looping("zero", GROW))) == "float32[m, 2]; float32[...]"
    assert "t >= 1" in map(str, solved(looping("n", GROW), shapes={"x": [3, 2]}).assumptions)


def test_a_loop_without_a_condition_warns_if_its_body_gives_one():
    report = solved(looping("n", GROW, "Less (i, four)").replace("(n, yes, x)", '(n, "", x)'))
    assert (outputs(report), codes(report)) == (
        "float32[m * (trips + 1), 2]; float32[trips, m, 2]",
        ["runtime-differs"],
    )


@pytest.mark.parametrize(("parts", "expected"), [("state, state", "loop_size"), ("x, x", "2 * m")])
def test_a_state_is_not_taken_to_grow_as_it_did_in_the_first_turn(parts, expected):
    report = solved(looping("n", f"Concat <axis = 0> ({parts})"))
    assert str(report.types["last"]) == f"float32[{expected}, 2]"


@pytest.mark.parametrize(("step", "expected"), [("one", "t"), ("four", "4 * t")])
def test_a_counter_in_the_state_has_its_own_step(step, expected):
    report = solved(f"""(float[t] steps) => (y) {NUMBERS} {{
      n = Size (steps)
      last = Loop (n, yes, zero) <body = b (int64 i, bool go, count) => (go, next) {{ next = Add (count, {step}) }}>
      y = Range (zero, last, one)
    }}""")
    assert outputs(report) == f"int64[{expected}]"


def nest(levels, step):
    inner = f"r{levels} = Identity (s{levels})"
    for i in reversed(range(levels)):
        inner = f"""r{i} = Loop (four, yes, s{i}) <body = b{i} (i{i}, go{i}, s{i + 1}) => (go{i}, next{i}) {{
          {inner} next{i} = {step.format(f"r{i + 1}")} }}>"""
    return f"(float[m,2] s0) => (r0) {NUMBERS} {{ {inner} }}"


def test_a_deep_nest_of_loops_is_solved():
    assert outputs(solved(nest(14, "Concat <axis = 0> ({}, s0)"))) == f"float32[{(4**15 - 1) // 3} * m, 2]"


def test_a_deep_nest_without_formulas_keeps_what_does_not_change():
    report = solved(nest(14, "Concat <axis = 0> ({0}, {0})"))
    assert report.ok and report.types["r0"].shape[1] == 2


def test_that_a_loop_runs_is_not_assumed_of_the_data():
    report = solved(f"""(float[m] x) => (found, all) {NUMBERS} {{
      found = NonZero (x) count = Size (found) start = Equal (count, four)
      all = Loop (one, start) <body = b (int64 i, bool go) => (more, item) {{ more = Identity (go) item = Neg (x) }}>
    }}""")
    assert outputs(report) == "int64[1, nonzero]; float32[...]"


def scanning(step, attributes=""):
    return f"""(float[b,4] start, float[t,b,4] x, float[u] z) => (last, all) {{
      last, all = Scan (start, x, z) <num_scan_inputs = 2{attributes}, body = b (state, row, weight) => (next, item) {{
        next = {step} item = Mul (row, weight)
      }}>
    }}"""


def test_scan_stacks_its_items_and_requires_one_length():
    report = solved(scanning("Add (state, row)", ", scan_output_axes = [-1]"))
    assert (outputs(report), conditions(report)) == ("float32[b, 4]; float32[b, 4, t]", ["t == u"])


def test_the_state_of_a_scan_keeps_its_shape():
    assert error_of(scanning("Concat <axis = 1> (state, row)")).code == "shape-mismatch"


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("y = SplitToSequence <keepdims = 0> (x)", "sequence(float32[3], length m)"),
        ("y = SplitToSequence (x, four)", "sequence(float32[?, 3], length (m + 3) // 4)"),
        ("s = SplitToSequence (x) y = SequenceInsert (s, x)", "sequence(float32[?, 3], length m + 1)"),
        ("s = SplitToSequence (x) y = ConcatFromSequence <axis = 1> (s)", "float32[1, 3 * m]"),
        ("s = SequenceConstruct (x, z) y = SequenceAt (s, one)", "float32[5, 3]"),
        ("s = SequenceConstruct (x, z) y = SequenceErase (s)", "sequence(float32[m, 3], length 1)"),
        ("s = SequenceConstruct (x, z) y = ConcatFromSequence <axis = 0> (s)", "float32[m + 5, 3]"),
        ("s = SplitToSequence (x) n = SequenceLength (s) y = Range (one, n, one)", "int64[m - 1]"),
        ("y = SequenceEmpty <dtype = 7> ()", "sequence(int64[...], length 0)"),
        (
            "s = SplitToSequence (x) y = SequenceMap (s) <body = b (a) => (c) { c = Transpose (a) }>",
            "sequence(float32[3, 1], length m)",
        ),
        ("y = Optional (x)", "optional(float32[m, 3])"),
        ("o = Optional (x) y = OptionalGetElement (o)", "float32[m, 3]"),
        ("y = ai.onnx.ml.ZipMap <classlabels_int64s = [1, 2, 3]> (x)", "sequence(map(int64, float32[]), length m)"),
    ],
)
def test_containers(nodes, expected):
    assert outputs(solved(f"(float[m,3] x, float[5,3] z) => (y) {NUMBERS} {{ {nodes} }}")) == expected


@pytest.mark.parametrize(
    ("nodes", "code"),
    [
        ("s = SequenceConstruct (x, x) y = SequenceAt (s, four)", "index-out-of-range"),
        ("s = SequenceConstruct (x) y = SequenceInsert (s, one)", "dtype-mismatch"),
        ("s = SequenceConstruct (x) y = Relu (s)", "dtype-mismatch"),
        ("o = Optional <type = float[2]> () y = OptionalGetElement (o)", "shape-mismatch"),
    ],
)
def test_misused_containers(nodes, code):
    assert error_of(f"(float[m,3] x) => (y) {NUMBERS} {{ {nodes} }}").code == code


def test_a_loop_fills_a_sequence():
    report = solved(f"""(float[m,3] x) => (y) {NUMBERS} {{
      {SIZE} empty = SequenceEmpty ()
      rows = Loop (n, yes, empty) <body = b (int64 i, bool go, kept) => (more, next) {{
        more = Identity (go) row = Gather (x, i) next = SequenceInsert (kept, row)
      }}>
      y = ConcatFromSequence <axis = 1, new_axis = 1> (rows)
    }}""")
    assert outputs(report) == "float32[3, m]"


def test_whether_an_optional_is_present_picks_a_branch():
    nodes = branching("m", "has", f"a = {DOUBLE}", f"b = {KEEP}").replace(
        SIZE, f"{SIZE} o = Optional (x) has = OptionalHasElement (o)"
    )
    assert outputs(solved(nodes)) == "float32[2 * m]"


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ("DictVectorizer <int64_vocabulary = [3, 5]>", "float32[1, 2]"),
        ('CastMap <cast_to = "TO_INT64", map_form = "SPARSE", max_map = 7>', "int64[1, 7]"),
        ("CastMap", "float32[1, entries]"),
    ],
)
def test_maps(node, expected):
    assert outputs(solved(f"(map(int64, float) x) => (y) {{ y = ai.onnx.ml.{node} (x) }}")) == expected


def sparse(name, values, positions, dims):
    arrays = numpy_helper.from_array(np.array(values), name), numpy_helper.from_array(np.array(positions))
    return helper.make_sparse_tensor(*arrays, dims)


def test_sparse_initializers_have_their_dense_shapes_and_values():
    model = parse("(double[m,3] x) => (y, z) { y = MatMul (x, w) z = Pad (y, pads) }")
    model.graph.sparse_initializer.extend([sparse("w", [1.0], [4], [3, 5]), sparse("pads", [2], [3], [4])])
    assert outputs(check(model)) == "float64[m, 5]; float64[m, 7]"


def function(name, signature, body, overload=""):
    return f'<domain: "local", {overload} opset_import: ["" : 18, "local" : 1]> {name} {signature} {{ {body} }}'


TWICE = function("Twice", "<axis: int = 0> (a) => (b)", "b = Concat <axis: int = @axis> (a, a)")


def test_a_function_is_solved_at_each_call_with_its_attributes_or_their_defaults():
    nodes = "p = local.Twice (x) q = local.Twice <axis = 1> (x) r = local.Twice (z)"
    report = solved(f"(float[m,3] x, int32[2] z) => (p, q, r) {{ {nodes} }} {TWICE}")
    assert outputs(report) == "float32[2 * m, 3]; float32[m, 6]; int32[4]"


def test_attributes_pass_through_nested_functions():
    outer = function("Outer", "<along> (a) => (c)", "b = local.Twice <axis: int = @along> (a) c = local.Twice (b)")
    report = solved(f"(float[m,3] x) => (y) {{ y = local.Outer <along = 1> (x) }} {outer} {TWICE}")
    assert outputs(report) == "float32[2 * m, 6]"


def test_overloads_are_separate_functions():
    bodies = {"flip": "b = Transpose (a)", "dims": "b = Shape (a)"}
    functions = [function("F", "(a) => (b)", body, f'overload: "{name}",') for name, body in bodies.items()]
    report = solved("(float[m,3] x) => (p, q) { p = local.F:flip (x) q = local.F:dims (x) }" + "\n".join(functions))
    assert outputs(report) == "float32[3, m]; int64[2]"


def test_a_function_passes_on_its_requirements_and_may_lack_an_optional_input():
    linear = function("Linear", "(a, w, bias) => (b)", "b = Gemm (a, w, bias)")
    report = solved(f"(float[m,k] x, float[4,5] w) => (y) {{ y = local.Linear (x, w) }} {linear}")
    assert (outputs(report), conditions(report)) == ("float32[m, 5]", ["k == 4"])
