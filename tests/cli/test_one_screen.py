"""The text report says each thing once, in short lines. `--all` and the JSON leave nothing out."""

import re

import attrs
import onnx
import pytest

from shapecheck import check
from shapecheck.report.view import View
from shapecheck.report.wording.abbreviations import Abbreviations
from shapecheck.report.wording.families import folded
from shapecheck.report.wording.implied import huge_bounds_text, implied
from shapecheck.report.wording.sections import sections_of
from shapecheck.symbolic import Symbol
from shapecheck.typed.conditions import Conditions, Requirement

POOLED = """g (float[b, 1, h, w] x, float[1, 1, 9, 9] k) => (y) <float[4] half = {1, 1, 0.5, 0.5}> {
    small = Resize(x, "", half)  [conv] y = Conv(small, k) }"""


def test_what_the_rest_implies_is_left_out_and_huge_bounds_are_folded(command, model):
    path = model(POOLED)
    (assumes,) = [line for line in command(path).lines if line.startswith("assumes")]
    assert re.fullmatch(r"assumes (b >= 1, )?no size is over [\d,]+", assumes) and "h >= 18" in command(path).out
    listed = [assumption["condition"] for assumption in command(path, "--format=json").json[0]["assumptions"]]
    assert len(listed) >= 2 and all(condition in command(path, "--all").out for condition in listed)


def test_a_limit_that_holds_through_another_size_stays(command, model):
    path = model("""g (float[seq] x, float[total] mask) => (y, z)
        <float[8] table = {0, 0, 0, 0, 0, 0, 0, 0}, int64 zero = {0}, int64 one = {1}> {
        n = Size(x)  new = Range(zero, n, one)  y = Gather(mask, new)
        m = Size(mask)  every = Range(zero, m, one)  z = Gather(table, every) }""")
    assert all(limit in command(path).out for limit in ("total <= 8", "seq <= 8"))


def test_counts_of_windows_are_seen_to_be_positive():
    h, w = Symbol("h"), Symbol("w", serial=1)
    rows, columns = ((x + 12 - 4 * (x // 8)) // 16 for x in (h, w))
    candidates = [rows * columns >= -1, rows * columns >= 1, rows * columns >= 2]
    assert implied(candidates[:2], [h >= 4, w >= 4]) == set(candidates[:2])
    assert implied(candidates[2:], [h >= 4, w >= 4]) == implied(candidates[1:2], [h >= 3, w >= 4]) == set()


def test_a_bound_on_a_product_is_not_told_as_one_on_a_size():
    h, w = Symbol("h"), Symbol("w", serial=1)
    assert huge_bounds_text({h <= 10**9: 10**9, w <= 10**8: 10**8}) == "no size is over 100,000,000"
    assert "product of sizes" in huge_bounds_text({h <= 10**9: 10**9, h * w <= 10**8: 10**8})


def test_a_requirement_on_a_flag_is_not_repeated_as_a_proviso(command, model):
    path = model("""g (bool c, float[n] x) => (y) <int64 at = {4}, float none = {0}> {
      y = If(c) <then_branch = t () => (a) { a = Gather(x, at) },
                 else_branch = e () => (b) { b = Identity(none) }> }""")
    assert command(path).out.count("n >= 5") == 1 and "provided" in command(path, "--all").out


def test_refused_sizes_have_no_outputs(command, model):
    assert "outputs" not in command(model("unet"), "--dim=height=30").out
    assert "outputs" in command(model("unet"), "--dim=height=32").out


def test_one_reason_is_given_once(model):
    path = model("g (float[n] x, float[4] z) => (y) { [join] y = Add(x, z) }")
    typed = check(path).typed
    (first, *_), (n,) = typed.conditions.requirements, typed.nonzero
    requirements = Requirement(first.demand, n >= 32), Requirement(first.demand, n % 32 <= 3)
    typed = attrs.evolve(typed, conditions=Conditions(requirements))
    assert [reason.split()[0] for _, reason in sections_of(typed, View())["requires"]] == ["join", "likewise"]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([(f"l2.{k}.key", "f[n]") for k in range(30)], [("l2.{0..29}.key", "f[n]")]),
        ([(f"x{k}", f"float32[n{k}]") for k in range(9)], [("x{0..8}", "float32[n{0..8}]")]),
        ([(f"cat_{k}", "f") for k in (1, 2, 5, 6, 9, 10, 13)], [("cat_{1,2,5,6, and 3 more}", "f")]),
        ([(f"t{k}", f"f[{k % 2}]") for k in range(6)], [("t{0..4..2}", "f[0]"), ("t{1..5..2}", "f[1]")]),
        ([(name, "f") for name in "abcdefghijkl"], [(", ".join("abcdefghijkl"), "f")]),
    ],
)
def test_long_interfaces_are_folded(rows, expected):
    assert folded(rows) == expected


def test_abbreviations_keep_the_meaning():
    part = "(height + 12 - 4 * (height // 8)) // 16"
    formulas = [f"max(4 * ({part}) - 2, 0) * min(4 * ({part}), a) + ({part}) * a - min(a, {part})", f"2 * ({part})"]
    shorten = Abbreviations(formulas, {"height", "a"})
    assert shorten.definitions == {"b": part} and shorten(formulas[1]) == "2 * b"
    for height in range(40):
        sizes = {"height": height, "a": 3}
        assert eval(shorten(formulas[0]), {**sizes, "b": eval(part, sizes)}) == eval(formulas[0], sizes)


def test_long_paths_and_formulas_stay_within_200_columns(command, model):
    path_of = "/encoder/" + "stage.0/block.1/" * 9
    steps = " ".join(f'["{path_of}Resize_{k}"] t{k + 1} = Resize(t{k}, "", scale)' for k in range(12))
    path = model(f"""g (float[1, 1, height, width] t0) => (y) <float[4] scale = {{1, 1, 0.9, 0.9}}> {{
        {steps} ["{path_of}Pool"] y = MaxPool<kernel_shape = [9, 9]>(t12)
        ["{path_of}Add"] z = Add(t12, t11) }}""")
    for words in [], ["--dim=height=20"], ["--supports=height=1..50"]:
        shown = command(path, *words).out.splitlines()
        assert len(shown) <= 40 and max(map(len, shown)) <= 200


def test_each_dim_has_one_spelling_and_is_explained(command, model):
    path = model("g (float[a, ?, c] x) => (y) { y = Concat<axis = 0>(x, x) }")
    proto = onnx.load(path)
    dims = proto.graph.input[0].type.tensor_type.shape.dim
    dims[0].dim_param, dims[2].dim_param = "Dynamic.0", "hidden size"
    onnx.save(proto, path)
    assert command(path).lines[:4] == [
        "inputs x float32[Dynamic_0, x_1, hidden size]",
        "outputs y float32[2 * Dynamic_0, x_1, hidden size]",
        "where Dynamic_0 is the model's 'Dynamic.0'",
        "x_1 is an input's axis that the model leaves unnamed",
    ]


def test_a_dim_named_as_a_formula_goes_by_it(command, model):
    path = model(
        'g (float[past] k, float[seq] x, float["past + seq"] m) => (y) { a = Concat<axis = 0>(k, x)  y = Add(a, m) }'
    )
    out = command(path).out
    assert "past_seq" not in out and "(past + seq)" not in out and "axis 0 of 'm' is past + seq" in out


def test_a_refusal_explains_a_name_that_nobody_chose(command, model):
    path = model("g (float[?] x) => (y) <int64[2] to = {-1, 4}> { y = Reshape(x, to) }")
    assert "note: x_0 is axis 0 of 'x'" in command(path, "--quiet", "--shape", "x=6").out


def test_a_name_that_an_exporter_made_up_is_explained(command, model):
    path = model("g (float[unk__7] x) => (y) <int64[2] to = {-1, 4}> { y = Reshape(x, to) }")
    assert "where unk__7 is an input's axis, with a name that the exporter made up" in command(path).lines
    assert "where unk__7 is axis 0 of 'x'" in command(path, "--shape", "x=6").lines


def test_provisos_name_no_tensor_that_an_exporter_named(command, model):
    nodes = " ".join(
        f'"/f.{k}/ArgMax_output_0" = Cast<to = 7>(x)  [pick{k}] y{k} = Gather(table, "/f.{k}/ArgMax_output_0")'
        for k in range(3)
    )
    path = model(f"g (float[n] x) => (y0) <float[2] table = {{0, 1}}> {{ {nodes} }}")
    expected = "provided -2 <= i < 2 pick0 needs the index i to fall on an axis of size 2 (as do 2 more nodes)"
    assert expected in command(path).lines
    assert len(command(path, "--format=json").json[0]["provisos"]) == 3
