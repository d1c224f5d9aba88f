"""One cause gives one message, which names it."""

import pytest
from text_models import SKIPS, codes, conditions, parse, zeros

from shapecheck import check

LAYERS = range(12)


def test_a_size_past_the_limit_of_every_layer():
    nodes = " ".join(f"[layer{k}] y{k} = Gather (table, places)" for k in LAYERS)
    model = parse(f"""(float[seq] x) => (float[] y0) <{zeros("table", 8)}, int64 zero = {{0}}, int64 one = {{1}}> {{
        count = Size (x)  places = Range (zero, count, one)  {nodes} }}""")
    (error,) = check(model, dims={"seq": 9}).diagnostics
    assert (error.node, error.message) == ("layer0", "the model requires seq <= 8, but seq = 9")
    assert [place.node.name for place in error.also_at] == [f"layer{k}" for k in LAYERS[1:]]


def test_layers_that_fail_in_the_same_words():
    nodes = " ".join(f"[layer{k}] y{k} = MatMul (x, w)" for k in LAYERS)
    (error,) = check(parse(f"(float[n,4] x, float[5,2] w) => (float[] y0) {{ {nodes} }}")).diagnostics
    assert len(error.also_at) == 11 and error.notes[-1].endswith("layer1, layer2 and 9 more")


def modern(opset, extra=""):
    nodes = " ".join(f"u{k} = Unsqueeze (x, axes)  h{k} = HardSwish (x)  r{k} = Relu (ids)" for k in LAYERS)
    text = f"(float[n] x, int32[n] ids) => (float[] u0) <int64[1] axes = {{0}}> {{ {nodes} {extra} }}"
    return check(parse(text, opset))


def test_a_lowered_opset():
    (error,) = modern(11).diagnostics
    assert error.code == "missing-opset"
    assert error.message == "the model imports opset 11, but 36 nodes are written for opset 14 or later"
    assert modern(14).ok


def test_a_fault_that_no_opset_mends_keeps_its_own_message():
    assert [error.node for error in modern(11, "[typo] t = Softmax <axsi = 0> (x)").errors][1:] == ["typo"]


def test_a_raised_opset():
    (error,) = check(parse("(float[n,2] x) => (float[] y) { y = ReduceMean <axes = [1]> (x) }", 18)).diagnostics
    assert error.code == "bad-attribute" and "the model imports opset 18, but fits opsets 1 to 17" in error.notes


def test_a_raised_opset_that_the_schema_allows():
    halves = "(float[n,4] x) => (float[] a) { a, b = Split <axis = 1> (x)  c, d = Split <axis = 1> (x) }"
    (error,) = check(parse(halves, 18)).diagnostics
    assert error.message == "the model imports opset 18, but 2 nodes are written for opsets 1 to 17"
    assert check(parse(halves, 17)).ok


def test_a_clash_in_every_opset_is_not_blamed_on_one():
    (error,) = check(parse("(float[n,4] x, float[5] w) => (float[] y) { y = Add (x, w) }")).diagnostics
    assert error.notes == ()


@pytest.mark.parametrize("node", ["{0} (x, half)", "com.microsoft.{1} (x)"])
def test_one_cause_at_unlike_operators(node):
    kinds = [("Add", "Gelu"), ("Mul", "FastGelu"), ("Div", "QuickGelu")]
    nodes = " ".join(f"y{k} = {node.format(*kind)}" for k, kind in enumerate(kinds))
    model = parse(f"(float[n] x, float16[n] half) => (float[] y0) {{ {nodes} }}")
    del model.opset_import[1:]
    (error,) = check(model).diagnostics
    assert len(error.also_at) == 2


def test_a_refused_size_is_blamed_on_the_first_node_to_fail():
    report = check(parse(SKIPS), dims={"height": 30})
    (error,) = report.diagnostics
    assert error.node == "inner" and "(16 and 15)" in error.notes[0]
    assert [operand.origin.split()[0] for operand in error.operands] == ["16", "15"]
    assert conditions(report) == conditions(check(parse(SKIPS))) == ["height % 4 == 0", "width % 4 == 0"]


def test_two_refused_sizes_are_one_error():
    (error,) = check(parse(SKIPS), shapes={"x": "1x1x30x29"}).diagnostics
    assert error.message == "the model requires height % 4 == 0 and width % 4 == 0, but height = 30, width = 29"


def test_the_nearest_size_of_a_condition_without_a_solved_form():
    model = parse("""(float[1,1,h,w] x) => (float[] y) <float side = {64}, int64[2] ones = {1, 1}> {
        shape = Shape <start = 2> (x)  sizes = Cast <to = 1> (shape)  longest = ReduceMax (sizes)
        scale = Div (side, longest)  scaled = Mul (sizes, scale)  whole = Cast <to = 7> (scaled)
        target = Concat <axis = 0> (ones, whole)  y = Resize (x, "", "", target) }""")
    assert check(model, dims={"h": 1, "w": 130}).errors[0].notes[-1] == "nearest sizes that work: h = 3; or w = 64"


def test_the_nearest_size_is_one_at_which_all_data_runs():
    model = parse(f"""(bool[n] mask) => (float[] y) <{zeros("table", 8)}, int64 zero = {{0}}, int64 one = {{1}}> {{
        count = Size (mask)  every = Range (zero, count, one)  plain = Gather (table, every)
        ones = Cast <to = 7> (mask)  places = CumSum (ones, zero)  y = Gather (table, places) }}""")
    (error,) = check(model, dims={"n": 20}).errors
    assert "requires n <= 8" in error.message and error.notes[-1] == "nearest sizes that work: n = 7"


def test_a_pattern_of_sizes_is_blamed_on_the_node_that_makes_it():
    report = check(
        parse("""(float[1,1,n] x, float[1,1,8] w) => (float[] y) <int64[1] eight = {8}> {
          size = Shape <start = 2> (x)  rows = Div (size, eight)  kept = Mul (rows, eight)
          blank = ConstantOfShape (kept)  [tiled] sum = Add (x, blank)  [later] y = Conv (x, w) }""")
    )
    assert {r.condition: r.node for r in report.requirements}["n % 8 == 0"] == "tiled"


def test_the_other_requirements_use_the_callers_names():
    assert conditions(check(parse(SKIPS), shapes={"x": "1,1,30,W"})) == ["height % 4 == 0", "W % 4 == 0"]


def test_nothing_is_said_of_sizes_that_an_error_has_lost():
    report = check(
        parse("""(float[n,4] x, float[5] w, float[6] z) => (float[1,1] y)
        <int64[1] first = {0}, int64[1] rest = {-1}> {
          [wrong] sum = Add (x, w)  shape = Shape (sum)  rows = Gather (shape, first)
          to = Concat <axis = 0> (rows, rest)  y = Reshape (z, to) }""")
    )
    assert codes(report) == ["broadcast-mismatch"] and conditions(report) == []


def test_an_index_that_passes_an_error_adds_no_fault_of_our_own():
    report = check(
        parse("""(float[n,4] x, float[5] w, float[9] table) => (float[] y) <int64[1] k = {2}, int64 one = {1}> {
          sum = Add (x, w)  best, at = TopK (sum, k)  next = Add (at, one)  y = Gather (table, next) }""")
    )
    assert codes(report) == ["broadcast-mismatch"]


def test_a_range_fails_once_for_a_size_at_a_node():
    model = parse("""(float[n] x, float[n] z) => (float[] y)
        <int64[1] four = {4}, int64[1] zero = {0}, int64[1] most = {16}> {
          size = Shape (x)  rows = Div (size, four)  kept = Mul (rows, four)  end = Min (kept, most)
          whole = Slice (x, zero, end)  [dot] y = MatMul (whole, z) }""")
    assert sorted(conditions(check(model))) == ["n % 4 == 0", "n <= 16"]
    assert codes(check(model, supports={"n": "1..64"})) == ["unsupported-range"]


def test_a_frozen_axis_shows_where_both_sizes_come_from():
    (warning,) = check(
        parse("""(float[b,seq,8] q, float[b,seq,8] k) => (float[] y) {
          [turn] kt = Transpose <perm = [0, 1, 2]> (k)  [score] y = MatMul (q, kt) }""")
    ).diagnostics
    assert warning.code == "frozen-axis" and "wrong Transpose" in warning.notes[-1]
    assert [(operand.type, operand.origin) for operand in warning.operands] == [
        ("float32[b, seq, 8]", "8 from input 'q', axis 2"),
        ("float32[b, seq, 8]", "seq from input 'k', axis 1, through turn"),
    ]


@pytest.mark.parametrize(
    ("read", "ending"),
    [("input_id", "; did you mean the unused input 'input_ids'?"), ("mas", "'mas'"), ("pixels", "'pixels'")],
)
def test_an_undefined_tensor_suggests_an_unused_input(read, ending):
    (error,) = check(parse(f"(float[n] input_ids, float[n] mask) => (float[] y) {{ y = Add ({read}, mask) }}")).errors
    assert error.message.endswith(ending)


def test_a_renamed_output_suggests_the_result_that_nothing_reads():
    (error,) = check(parse("(float[n] x) => (float[] logits) { h = Relu (x)  scores = Neg (h) }")).errors
    assert error.message == "nothing defines 'logits'; did you mean 'scores', the one result that nothing reads?"


def test_given_shapes_that_clash_through_a_name():
    model = parse("(float[n,3] a, float[n,3] b) => (float[] y) { y = Concat <axis = 0> (a, b) }")
    (error,) = check(model, shapes={"a": [2, 3], "b": "4x3"}).errors
    assert error.message.endswith("axis 0 of 'a' and axis 0 of 'b' share the dim name 'n', but are given 2 and 4")
    assert "dim name" not in check(model, shapes={"a": [2, 4]}).errors[0].message


def test_a_node_that_clashes_through_a_name():
    def notes(operand):
        text = f"""(float[n] a, float[n] b, float[1] end) => (float[] y) {{
            longer = Concat <axis = 0> (a, end)  y = MatMul (longer, {operand}) }}"""
        return check(parse(text)).errors[0].notes

    assert notes("b")[0] == "axis 0 of 'a' and axis 0 of 'b' share the dim name 'n'"
    assert notes("a") == ()


def test_an_output_that_clashes_through_a_name():
    (error,) = check(parse("(float[n] x) => (float[n] y) { y = Concat <axis = 0> (x, x) }")).errors
    assert "axis 0 of 'x' and axis 0 of 'y' share the dim name 'n'" in error.notes


def test_a_containers_type_is_told_whole():
    model = parse("(float[n,2] x) => (float[n,2] y) { y = ai.onnx.ml.ZipMap <classlabels_int64s = [0, 1]> (x) }")
    model.opset_import.add(domain="ai.onnx.ml", version=3)
    assert check(model).errors[0].message.endswith("is sequence(map(int64, float32)), not float32")


def test_a_stated_assumption_makes_a_declaration_narrow_as_a_given_size_does():
    model = parse("(float[n] x) => (float[3] y) { y = Relu (x) }")
    assert codes(check(model, assume="n >= 5")) == codes(check(model, dims={"n": 5})) == ["narrow-declaration"]
