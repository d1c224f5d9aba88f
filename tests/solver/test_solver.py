from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import pytest
import sympy
from text_models import DECODER, POSITIONS, SKIPS, codes, conditions, parse, zeros

from shapecheck import UsageError, check
from shapecheck.solver import application

LAYERS = f"""(float[] x) => (float[] y) <{zeros("w", 3, 5)}, {zeros("b", 5)}> {{
  turned = Transpose <perm = [1, 0]> (x)
  product = MatMul (turned, w)
  biased = Add (product, b)
  y = Relu (biased)
}}"""


def shape(text, name="y", **options):
    report = check(parse(text), **options)
    assert report.ok, report.diagnostics
    return str(report.types[name])


def test_an_outputs_shape_gives_the_inputs():
    assert shape(LAYERS, "x", shapes={"y": ["n", 5]}) == "float32[3, n]"


def test_a_missing_part_follows_from_the_whole():
    text = "(float[] x, float[2,4] z) => (float[] y) { y = Concat <axis = 1> (x, z) }"
    assert shape(text, "x", shapes={"y": "2,10"}) == "float32[2, 6]"


@pytest.mark.parametrize(
    "nodes", ["size = Size (x)\n y = Range (zero, size, one)", "s = Shape (x)\n y = Concat <axis = 0> (s, a, b)"]
)
def test_values_when_only_the_outputs_size_is_a_number(nodes):
    text = f"(float[n] x, int64[p] a, int64[q] b) => (int64[] y) <int64 zero = {{0}}, int64 one = {{1}}> {{ {nodes} }}"
    assert shape(text, shapes={"y": [4]}) == "int64[4]"


def test_an_outputs_shape_constrains_the_input_symbols():
    report = check(parse("(float[n] x) => (float[] y) { y = Concat <axis = 0> (x, x) }"), shapes={"y": [10]})
    assert conditions(report) == ["n == 5"]
    assert codes(check(report.typed.source.file.proto, shapes={"y": [9]})) == ["given-shape-mismatch"]


def test_a_shape_given_to_one_input_pins_the_others():
    text = "(float[n,2] x, float[n,2] z) => (float[] y) { y = Add (x, z) }"
    assert shape(text, "z", shapes={"x": (7, 2)}) == "float32[7, 2]"
    assert shape(text, shapes={"x": "rows,2"}, dims={"rows": 3}) == "float32[3, 2]"
    assert codes(check(parse(text), shapes={"x": (7, 2), "z": (1, 2)})) == ["given-shape-mismatch"]


def test_assumptions_remove_requirements():
    assert conditions(check(parse(POSITIONS), assume=["seq <= 4"])) == []
    assert conditions(check(parse(POSITIONS), assume=[sympy.Symbol("seq") < 7])) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dims": {"sqe": 1}}, "did you mean 'seq'"),
        ({"shapes": {"xx": [1]}}, "did you mean 'x'"),
        ({"assume": ["sq < 4"]}, "did you mean 'seq'"),
        ({"assume": ["seq < 4", "seq > 5"]}, "cannot hold"),
        ({"dims": {"seq": -3}}, "from 0"),
        ({"shapes": {"x": "1,,2"}}, "missing"),
        ({"shapes": {"x": [1.5, 1, 2]}}, "an integer or a formula"),
    ],
)
def test_mistaken_options_are_named(options, message):
    with pytest.raises(UsageError, match=message):
        check(parse(POSITIONS), **options)


def test_placeholders_are_separate_sizes_and_names_are_not_formulas():
    text = '(float["?",-1] a, float["?",?] b) => (float[] y) { y = Concat <axis = 0> (a, b) }'
    assert shape(text) == "float32[a_0 + b_0, a_1]"
    text = '(float[a] x, float[b] z, float["a + b"] m) => (float[] y, float[] w) { %s }'
    report = check(parse(text % "y = Concat <axis = 0> (x, z)\n w = Concat <axis = 0> (y, m)"))
    assert [str(report.types[name]) for name in "myw"] == [
        "float32[a + b]",
        "float32[(a + b)]",
        "float32[2 * a + 2 * b]",
    ]
    assert [assumption.condition for assumption in report.assumptions] == ["a_b == a + b"]


def test_names_that_clash_inside_formulas_get_a_suffix():
    text = '(float["a b"] x, float[a_b] z, float[lambda] m) => (float[] y) { y = Concat <axis = 0> (x, z, m) }'
    assert shape(text) == "float32[a_b + a_b_2 + lambda_]"


def test_sizes_are_assumed_positive_only_where_it_helps():
    assert check(parse("(float[n] x) => (float[] y) { y = Relu (x) }")).assumptions == []
    assert [str(a) for a in check(parse(DECODER)).assumptions] == ["seq >= 1"]


def test_an_input_with_a_default_is_assumed_to_keep_it():
    text = "(float[6] x, int64[2] to) => (float[] y) <int64[2] to = {2, 3}> { y = Reshape (x, to) }"
    report = check(parse(text))
    assert (report.types["y"].shape, [str(a) for a in report.assumptions]) == ((2, 3), ["'to' keeps its default"])
    assert not isinstance(check(parse(text), shapes={"to": [2]}).types["y"].shape[0], int)


def test_checking_goes_on_past_unknown_operators():
    report = check(
        parse("""(float[n,4] x) => (float[] y) <float[n,made_up] a> {
          a = com.acme.First (x)
          b = Transpose (a)
          c = com.acme.Second (b)
          y = Relu (c)
        }""")
    )
    assert (report.ok, codes(report), report.unresolved) == (True, ["unknown-operator"], ["c", "y"])
    assert "com.acme.First, com.acme.Second" in report.warnings[0].message
    assert (report.types["a"].declared, str(report.types["b"])) == (True, "float32[made_up, n]")


def test_a_newer_opset_is_checked_with_a_warning():
    report = check(parse("(float[n] x) => (float[] y) { a = Relu (x)\n y = Relu <novel = 1> (a) }", opset=999))
    assert (codes(report), str(report.types["a"])) == (["newer-opset", "unknown-operator"], "float32[n]")


def test_a_data_dependent_size_takes_its_declared_name():
    text = "(float[n] x) => (int64[found,1] y) { a = NonZero (x)\n y = Transpose (a) }"
    assert shape(text, "a") == "int64[1, found]"


@pytest.mark.parametrize(
    ("declared", "dims", "expected"),
    [
        ("float[n,6]", {}, []),
        ('float["2*n - n",6]', {}, []),
        ("float[1,6]", {}, ["narrow-declaration"]),
        ("float[1,6]", {"n": 4}, ["narrow-declaration"]),
        ("float[same,same]", {}, ["narrow-declaration"]),
        ("float[n,8]", {}, ["false-declaration"]),
        ("float[n,8]", {"n": 4}, ["false-declaration"]),
        ("float[n]", {}, ["false-declaration"]),
        ("int64[n,6]", {}, ["false-declaration"]),
    ],
)
def test_declared_types_are_claims(declared, dims, expected):
    report = check(parse(f"(float[n,3] x) => ({declared} y) {{ y = Concat <axis = 1> (x, x) }}"), dims=dims)
    assert codes(report) == expected
    assert check(report.to_onnx()).diagnostics == []


SIZE = "s = Shape (x)\n"
SIDE = "f = Cast <to = 1> (s)\n root = Sqrt (f)\n side = Cast <to = 7> (root)\n"


@pytest.mark.parametrize(
    ("constants", "nodes", "expected", "required"),
    [
        ("int64[1] a = {-5}, int64[1] b = {9223372036854775807}", "y = Slice (x, a, b)", "[min(n, 5)]", []),
        (
            "double c = {3}",
            SIZE
            + "f = Cast <to = 11> (s)\n q = Div (f, c)\n r = Ceil (q)\n"
            + "k = Cast <to = 7> (r)\n y = ConstantOfShape (k)",
            "[(n + 2) // 3]",
            [],
        ),
        (
            "int64[1] a = {1}, int64[1] to = {196}",
            "column = Unsqueeze (x, a)\n square = Mul (column, x)\n y = Reshape (square, to)",
            "[196]",
            ["n == 14"],
        ),
        (
            "int64[1] rest = {-1}",
            SIZE + SIDE + "to = Concat <axis = 0> (side, side, rest)\n y = Reshape (x, to)",
            "[side, side, n // (side * side)]",
            [],
        ),
        (
            "int64[1] k = {5}",
            "at = NonZero (x)\n f = Cast <to = 1> (at)\n y, i = TopK (f, k)",
            "[1, 5]",
            ["nonzero >= 5", "n >= 5"],
        ),
        (
            "int64[1] one = {1}, int64[1] zero = {0}, float[1,1] w = {1}",
            SIZE
            + """c = Equal (s, one)
            z = If (c) <then_branch = a () => (float[] p) { p = Squeeze (x, zero) },
                        else_branch = b () => (float[] q) { q = Identity (x) }>
            y = Transpose <perm = [0]> (z)""",
            "[n]",
            ["n != 1"],
        ),
        (
            "int64 zero = {0}, int64 two = {2}, bool go = {1}",
            """s = Size (x)
            k, y = Loop ("", go, zero) <body = b (int64 i, bool c, int64 j) => (bool more, int64 next, float[] r) {
              next = Add (j, two)
              more = Less (next, s)
              r = Gather (x, j)
            }>""",
            "[(n + 1) // 2]",
            [],
        ),
    ],
    ids=["last five", "float64 ceiling", "square", "square root", "enough data", "squeezing If", "strided while"],
)
def test_sizes_that_take_reasoning(constants, nodes, expected, required):
    report = check(parse(f"(float[n] x) => (float[] y) <{constants}> {{ {nodes} }}"))
    assert (str(report.types["y"]), conditions(report), report.ok) == ("float32" + expected, required, True)


def test_types_are_sympy_and_the_graph_is_networkx():
    report = check(parse(SKIPS))
    assert report.types["quarter"].shape[2].subs({"height": 64}) == 16
    assert report.types["y"].shape == (sympy.Symbol("batch"), 3, *sympy.symbols("height width"))
    assert nx.is_directed_acyclic_graph(report.graph)
    assert {name: str(t) for _, _, name, t in report.graph.in_edges(3, data="type", keys=True)} == {
        "up": "float32[batch, 1, height // 2, width // 2]",
        "half": "float32[batch, 1, height // 2, width // 2]",
    }


def test_repeated_layers_share_one_rule_application(monkeypatch):
    applied, apply = [], application.apply
    monkeypatch.setattr(application, "apply", lambda *args: applied.append(args) or apply(*args))
    chain = "\n".join(f"t{i + 1} = Add (t{i}, t0)" for i in range(5000))
    report = check(parse(f"(float[n] t0) => (float[] t5000) {{ {chain} }}"))
    assert (len(applied), report.unresolved) == (1, [])


def test_threads_may_check_at_once():
    def outcome(seed):
        report = check(parse(SKIPS.replace("height", f"h{seed % 4}")))
        return conditions(report), str(report.types["y"])

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(outcome, range(32))) == [outcome(seed) for seed in range(32)]
