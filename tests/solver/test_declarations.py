"""Declared types: which false ones are errors, at any depth, and their repair."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from text_models import codes, parse, run

from shapecheck import check
from shapecheck.solver import witnesses

HALVED = """(float[1,1,h] x) => (float[1,1,{output}] y) <float[3] up = {{1, 1, 2}}, {inner}> {{
  p = MaxPool <kernel_shape = [1], strides = [2]> (x)
  r = Resize (p, "", up)
  one = Constant <value = int64[1] {{1}}> ()
  y = Relu (r)
}}"""


@pytest.mark.parametrize("dims", [{}, {"h": 7}])
@pytest.mark.parametrize(
    ("output", "inner", "expected"),
    [
        ("?", 'float[1,1,"2*floor(h/2 - 1/2) + 2"] r', []),
        ("?", 'float[1,1,"h + 2"] r', ["harmless-declaration"]),
        ("?", "int64 one", ["harmless-declaration"]),
        ('"floor(2.0*((h - 1)//2) + 1)"', 'int64 one, float[1,1,"h + 9"] p', ["harmless-declaration"]),
    ],
)
def test_what_no_runtime_acts_on_makes_one_warning(output, inner, expected, dims):
    report = check(parse(HALVED.format(output=output, inner=inner)), dims=dims)
    assert codes(report) == expected
    assert check(report.to_onnx()).diagnostics == []


@pytest.mark.parametrize("inner", ["float[1,2,?] r", "float[1,?] r", "double[1,1,?] r", "int32 one", "int64[2] one"])
def test_numbers_ranks_and_element_types_are_errors_inside_too(inner):
    assert codes(check(parse(HALVED.format(output="?", inner=inner)))) == ["false-declaration"]


@pytest.mark.parametrize(("output", "inner"), [('"2*n + 1"', "?"), ("n", "?"), ("?", "n")])
def test_a_formula_on_the_interface_and_an_inputs_name_anywhere_are_errors(output, inner):
    text = f"(float[n] x) => (float[{output}] y) <float[{inner}] a> {{ a = Concat <axis = 0> (x, x)\n y = Neg (a) }}"
    assert codes(check(parse(text))) == ["false-declaration"]


def test_sizes_are_searched_for_once_however_many_formulas_are_declared(monkeypatch):
    searches, find_sizes = [], witnesses.find_sizes
    monkeypatch.setattr(witnesses, "find_sizes", lambda *a, **k: searches.append(a) or find_sizes(*a, **k))
    declared = ", ".join(f'float["{i + 1}*n + {i % 2}"] t{i}' for i in range(1, 40))
    nodes = "\n".join(f"t{i + 1} = Concat <axis = 0> (t{i}, t0)" for i in range(40))
    report = check(parse(f"(float[n] t0) => (float[?] t40) <{declared}> {{ {nodes} }}"))
    assert codes(report) == ["harmless-declaration"] and report.warnings[0].notes[0].startswith("19 more")
    assert len(searches) == 4


@pytest.mark.parametrize(("declared", "expected"), [("2*n", []), ("2*n + 1", ["false-declaration"])])
def test_the_output_of_merged_models_may_describe_one_of_them(declared, expected):
    text = f"""(float[n] x, bool[1] flag) => (float["{declared}"] y) {{
      y = If (flag) <then_branch = t () => (float[?] a) {{ a = Concat <axis = 0> (x, x) }},
                     else_branch = e () => (float[?] b) {{ b = Neg (x) }}> }}"""
    assert codes(check(parse(text))) == expected


def repaired(text, expected, node):
    """The model as it is written, once its one fault has been found."""
    report = check(parse(text))
    assert {*codes(report)} == {expected} and node in str(report.diagnostics[0].place)
    model = report.to_onnx()
    assert check(model).diagnostics == []
    onnx.checker.check_model(model, full_check=True)
    return model


GROWING = """(float[1] x, int64 n) => (float[?] y) <int64[1] limit = {{4}}, bool go = {{1}}> {{
  [loop] y = Loop (n, go, x) <body = b (int64 i, bool c, {state} s) => (bool c2, {result} s2) {{
    s2 = Concat <axis = 0> (s, x)
    length = Shape (s2)
    short = Less (length, limit)
    c2 = Squeeze (short)
  }}>
}}"""


@pytest.mark.parametrize(
    ("state", "result"), [("float[1]", "float[2]"), ("float[?]", "float[3]"), ("float16[?]", "float16[?]")]
)
def test_what_a_body_declares_has_to_hold_in_every_turn(state, result):
    model = repaired(GROWING.format(state=state, result=result), "false-declaration", "loop")
    feeds = {"x": np.ones(1, np.float32), "n": np.array(20)}
    assert ort.InferenceSession(model.SerializeToString()).run(None, feeds)[0].shape == (4,)


def test_a_loop_of_one_turn_may_declare_its_first_shape():
    text = GROWING.format(state="float[1]", result="float[2]")
    assert codes(check(parse(text.replace(", int64 n)", ")").replace("<int64[1]", "<int64 n = {1}, int64[1]")))) == []


@pytest.mark.parametrize(("length", "expected"), [(400, []), (398, ["false-declaration"])])
def test_a_last_chunk_may_not_be_shorter_than_declared(length, expected):
    text = f"""(float[{length}] x) => (float y) <int64 n = {{100}}, int64[1] four = {{4}}, float zero = {{0}}> {{
      y = Loop (n, "", zero) <body = b (int64 i, bool c, float s) => (bool c, float s2) <float[4] chunk> {{
        start = Mul (i, four)
        end = Add (start, four)
        chunk = Slice (x, start, end)
        s2 = ReduceSum <keepdims = 0> (chunk)
      }}> }}"""
    assert codes(check(parse(text))) == expected


@pytest.mark.parametrize(
    ("condition", "declared", "expected"),
    [
        ("c", "float16[2] k", "false-declaration"),
        ("c", "float[3] k", "false-declaration"),
        ("no", "float16[2] k", "false-declaration"),
        ("no", "float[3] x", "false-declaration"),
        ("no", "float[3] k", "harmless-declaration"),
    ],
)
def test_branches_are_checked_and_repaired_whether_or_not_they_run(condition, declared, expected):
    text = f"""(float[2] x, bool c) => (float[?] y) <bool no = {{0}}> {{
      [choose] y = If ({condition}) <then_branch = t () => (float[?] a) <{declared}> {{ k = Abs (x) a = Neg (k) }},
                                     else_branch = e () => (float[?] b) {{ b = Neg (x) }}> }}"""
    assert run(repaired(text, expected, "choose"), {"x": np.ones(2, np.float32), "c": np.array(True)})[0][0] == -1


def test_a_function_declares_what_holds_at_every_call():
    function = '<domain: "local", opset_import: ["" : 18]> {} (p) => (q) <{} k> {{ k = Abs (p) q = Neg (k) }}'
    text = "(float[2] x, float[3] z) => (float[?] y, float[?] w) { y = local.F (x) [second] w = local.F (z) }"
    text += function.format("F", "float[2]") + function.format("Unused", "double[2]")
    model = repaired(text, "false-declaration", "second")
    assert [f.value_info[0].type.tensor_type.elem_type for f in model.functions] == [onnx.TensorProto.FLOAT, 0]
