"""Declared types: which false ones are errors, at any depth, and their repair."""

import pytest
from text_models import codes, parse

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
