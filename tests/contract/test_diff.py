"""`shapecheck.diff` on pairs that differ in one thing."""

import json

import onnx
import pytest
from text_models import DECODER, POSITIONS, SKIPS, parse, zeros

import shapecheck
from shapecheck import diff
from shapecheck.report.formats.json import render
from shapecheck.report.outcome import Outcome
from shapecheck.report.view import View


def relu(inputs="float[n,4] x", outputs="float[?,?] y", more=""):
    return f"({inputs}) => ({outputs}) {{ y = Relu (x) {more} }}"


def positions(count):
    return POSITIONS.replace(zeros("table", 1, 6, 2), zeros("table", 1, count, 2))


def lookup(rows, dtype="int64"):
    return f"({dtype}[n] ids) => (float[?] y) <{zeros('table', rows)}> {{ y = Gather (table, ids) }}"


def counting(rows, op="Identity"):
    return f"""(bool[n] mask) => (float[?] y) <{zeros("table", rows)}, int64 axis = {{0}}> {{
      ones = Cast <to = 7> (mask)  same = {op} (ones)  places = CumSum (same, axis)  y = Gather (table, places) }}"""


def top(limit):
    return f"(int64[1] k) => (float[?] y) <{zeros('x', limit)}> {{ y, where = TopK (x, k) }}"


def found(op, then="y = Identity (where)"):
    return f"""(float[n] x) => (int64[?,?] y) <int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] five = {{5}}> {{
      v = {op} (x)  where = NonZero (v)  {then} }}"""


def square(op="Identity", power="Sqrt (size)"):
    """Its side is a size that no formula states."""
    return f"""(float[n] x) => (float[?,?] y) <float half = {{0.5}}> {{
      v = {op} (x)  shape = Shape (v)  size = Cast <to = 1> (shape)  root = {power}  side = Cast <to = 7> (root)
      both = Concat <axis = 0> (side, side)  y = Reshape (v, both) }}"""


def rows(target, allowzero=0):
    return f"""(float[n,4] x) => (float[?,?] y) <int64[2] to = {{{target}}}> {{
      y = Reshape <allowzero = {allowzero}> (x, to) }}"""


def preset(value, limit=5):
    return f"""(float[n] x, int64 at) => (float y) <int64 at = {{{value}}}, {zeros("table", limit)}> {{
      y = Gather (table, at) }}"""


def branch(limit):
    return f"""(bool c, float[n] x) => (float y) <int64 at = {{{limit}}}, float none = {{0}}> {{
      y = If (c) <then_branch = t () => (float a) {{ a = Gather (x, at) }},
                  else_branch = e () => (float b) {{ b = Identity (none) }}> }}"""


def through(dtype):
    return f"""(float[n] x) => (float[?] y) {{
      shape = Shape (x)  size = Cast <to = {dtype}> (shape)  back = Cast <to = 7> (size)  y = Reshape (x, back) }}"""


def two(dims, op="Relu (b)"):
    return f"(float[{dims[0]}] a, float[{dims[1]}] b) => (float[?] y, float[?] z) {{ y = Relu (a)  z = {op} }}"


def container(kind):
    return f"({kind} s) => (int64 y) {{ y = SequenceLength (s) }}"


def stored(model, **options):
    """Its JSON report, as it is read back."""
    return json.loads(render(Outcome("old.onnx", shapecheck.check(model, **options).typed), View()))


def said(old, new, **options):
    old, new = (parse(model) if isinstance(model, str) else model for model in (old, new))
    return [f"{change.code}: {change}" for change in diff(old, new, **options).changes]


BREAKS = {
    "a renamed input": (relu(), relu("float[n,4] w", more="x = Identity (w)"), "changed-input: input 'x': removed"),
    "an added input": (relu(), relu("float[n,4] x, float z"), "changed-input: input 'z': new, without a default"),
    "an input's type": (lookup(9), lookup(9, "int32"), "changed-input: input 'ids': int64 is now int32"),
    "an input's rank": (relu(), relu("float[n] x", "float[?] y"), "changed-input: input 'x': float32[n, 4] is now"),
    "a fixed size": (relu(), relu("float[n,5] x"), "changed-input: input 'x': axis 1 was 4, and is now 5"),
    "an open rank": (relu("float[] x", "float[] y"), relu(), "changed-input: input 'x': took any rank"),
    "a frozen size": (relu(), relu("float[1,4] x"), "lost-requests: no longer accepts n other than 1"),
    "merged names": (two("nm"), two("nn"), "lost-requests: no longer accepts sizes that break m == n"),
    "a lost default": (preset(1), preset(1).replace("int64 at = {1}, ", ""), "changed-input: input 'at': no longer"),
    "a removed output": (
        relu(outputs="float[?,?] y, float[?,?] z", more="z = Neg (x)"),
        relu(),
        "changed-output: output 'z': removed",
    ),
    "a renamed output": (
        relu(),
        relu(outputs="float[?,?] z", more="z = Neg (y)"),
        "renamed-output: output 'y': now 'z'",
    ),
    "an output's type": (
        relu(),
        "(float[n,4] x) => (float16[?,?] y) { y = Cast <to = 10> (x) }",
        "changed-output: output 'y': float32 is now float16",
    ),
    "an output's size": (relu(), rows("-1, 2"), "changed-output: output 'y': axis 0 was n, and is now 2 * n"),
    "the other input's size": (two("nm"), two("nm", "Relu (a)"), "changed-output: output 'z': axis 0 was m, and is"),
    "a lower limit": (positions(16), positions(8), "lost-requests: no longer accepts seq = 9..16"),
    "a new stride": (
        "(float[batch,1,height,width] x) => (float[?,?,?,?] y) { y = Concat <axis = 1> (x, x, x) }",
        SKIPS,
        "lost-requests: no longer accepts sizes that break height % 4 == 0",
    ),
    "a smaller vocabulary": (lookup(9), lookup(6), "lost-requests: no longer accepts values that break -6 <= ids < 6"),
    "fewer safe sizes": (counting(9), counting(6), "lost-requests: all data meets -6 <= places < 6 only where n <= 5"),
    "a small integer": (top(9), top(6), "lost-requests: no longer accepts k = 7..9"),
    "a flag's branch": (branch(2), branch(4), "lost-requests: no longer accepts values that break c == 0 or n >= 5"),
    "a count that is fixed": (
        found("Relu"),
        found("Relu", "y = Unsqueeze (five, zero)"),
        "changed-output: output 'y': axis 1 was nonzero, and is now 1",
    ),
    "a count that is cut": (found("Relu"), found("Relu", "y = Slice (where, zero, five, one)"), "undecided-change"),
    "a container's elements": (
        container("seq(float[?])"),
        container("seq(float[3])"),
        "changed-input: input 's': axis 0 was dynamic, and is now 3",
    ),
    "a size past float16": (through(11), through(10), "lost-requests: no longer accepts"),
    "an unchecked size": (square(), square("Relu"), "undecided-change"),
    "errors": (relu(), relu(more="z = MatMul (x, y)").replace("n,4", "3,4"), "lost-requests: the new model does not"),
}


@pytest.mark.parametrize("is_stored", [False, True], ids=["model", "report"])
@pytest.mark.parametrize(("old", "new", "words"), BREAKS.values(), ids=BREAKS)
def test_what_breaks(old, new, words, is_stored):
    old = stored(parse(old)) if is_stored else parse(old)
    assert not diff(old, parse(new)).ok
    assert any(line.startswith(words) for line in said(old, new)), said(old, new)


@pytest.mark.parametrize("text", sorted({old for old, _, _ in BREAKS.values()} | {DECODER}))
def test_a_model_agrees_with_itself_its_report_and_what_is_written_of_it(text):
    model = parse(text)
    assert said(model, model) == said(stored(model), model) == []
    assert diff(model, shapecheck.check(model).to_onnx()).ok


GAINS = {
    "a higher limit": (positions(8), positions(16), "now also accepts seq = 9..16"),
    "a larger vocabulary": (lookup(6), lookup(9), "now also accepts values that break -6 <= ids < 6"),
    "a dynamic size": (relu("float[1,4] x"), relu(), "now also accepts n other than 1"),
    "split names": (two("nn"), two("nm"), "now also accepts sizes that break m == n"),
    "more safe sizes": (counting(6), counting(9), "the data decides -9 <= places < 9"),
    "a default": (preset(1).replace("int64 at = {1}, ", ""), preset(1), "input 'at': now has a default"),
    "an optional input": (relu(), relu("float[n,4] x, optional(float[2]) z"), "input 'z': new, and may be left out"),
    "a last output": (relu(), relu(outputs="float[?,?] y, float[?,?] z", more="z = Neg (x)"), "output 'z': new"),
}


@pytest.mark.parametrize("is_stored", [False, True], ids=["model", "report"])
@pytest.mark.parametrize(("old", "new", "words"), GAINS.values(), ids=GAINS)
def test_what_is_gained_is_reported_and_passes(old, new, words, is_stored):
    (line,) = said(stored(parse(old)) if is_stored else old, new)
    assert line.startswith(f"compatible-change: {words}")


ALIKE = {
    "other names": (positions(8), positions(8).replace("seq", "tokens").replace("positions", "p")),
    "another computation": (relu(), rows("-1, 4")),
    "swapped names": (two("nm", "Concat <axis = 0> (a, b)"), two("mn", "Concat <axis = 0> (b, a)")),
    "another count": (found("Relu"), found("Neg")),
}


@pytest.mark.parametrize(("old", "new"), ALIKE.values(), ids=ALIKE)
def test_what_means_the_same_agrees(old, new):
    assert said(old, new) == said(new, old) == []


def test_retrained_weights_decide_no_size():
    def scaled(weights):
        text = square().replace("[n] x", "[n,2] x").replace("Identity (x)", "MatMul (x, w)")
        return text.replace("<float half", f"<float[2] w = {{{weights}}}, float half")

    assert shapecheck.check(parse(scaled("1, 2"))).unchecked
    assert said(scaled("1, 2"), scaled("3, 4")) == said(stored(parse(scaled("1, 2"))), scaled("3, 4")) == []


def test_the_example_is_a_request_that_only_the_old_model_takes():
    old, new = parse(positions(16)), parse(positions(8))
    (change,) = diff(old, new).breaking
    assert (change.example.sizes, change.example.shapes) == ({"batch": 1, "seq": 9}, {"x": (1, 9, 2)})
    assert [shapecheck.check(model, shapes=change.example.shapes).ok for model in (old, new)] == [True, False]


def test_empty_inputs_count_until_they_are_left_out():
    assert said(relu(), rows("0, -1")) == ["lost-requests: no longer accepts n = 0"]
    assert said(relu(), rows("0, -1"), assume="n >= 1") == []


def test_an_overridden_default_counts():
    assert said(preset(1, 9), preset(1, 5))[0].startswith("lost-requests: no longer accepts at = 5..8")


def test_what_is_unchecked_is_settled_at_each_size_of_a_small_range():
    assert said(square(), square("Relu"), assume="n <= 30") == []
    halved = square("Relu", "Mul (size, half)")
    assert diff(parse(square()), parse(halved)).breaking[0].code == "lost-requests"


@pytest.mark.parametrize("is_stored", [False, True], ids=["model", "report"])
@pytest.mark.parametrize(
    "limit",
    [{"assume": "seq <= 8"}, {"assume": "tokens <= 8"}, {"dims": {"tokens": 8}}, {"shapes": {"x": "b,7,2"}}],
    ids=str,
)
def test_given_sizes_limit_the_requests_in_either_models_names(limit, is_stored):
    old, new = parse(positions(16)), parse(positions(8).replace("seq", "tokens"))
    old = stored(old) if is_stored else old
    assert diff(old, new, **limit).ok
    assert not diff(old, new, dims={"seq": 9}).ok


def test_a_given_value_limits_the_requests():
    assert [diff(parse(branch(2)), parse(branch(4)), values={"c": c}).ok for c in (False, True)] == [True, False]


def test_what_a_report_was_stored_with_limits_the_requests():
    assert diff(stored(parse(positions(16)), assume="seq <= 8"), parse(positions(8))).ok
    assert diff(stored(parse(branch(2)), values={"c": False}), parse(branch(4))).ok


def test_sizes_that_the_old_model_refuses_are_no_reason_to_pass():
    with pytest.raises(shapecheck.UsageError, match="nothing to compare"):
        diff(parse(positions(8)), parse(positions(8)), dims={"seq": 9})


def test_mending_a_broken_model_passes():
    broken = BREAKS["errors"][1]
    assert [line.partition(":")[0] for line in said(broken, relu())] == ["not-compared"]


def exported(*outputs, dynamo=False):
    """Each output is a name and what makes it. The dynamo exporter calls a node after the output that it makes up."""
    nodes = " ".join(f'["node_{name}"] ' * dynamo + f'"{name}" = {how}' for name, how in outputs)
    names = ", ".join(f'"{name}"' for name, _ in outputs)
    model = parse(f"(float[n] a, float[m] b) => ({names}) {{ {nodes} }}")
    model.producer_name = "pytorch"
    return model


UP, DOWN, OTHER = "Relu (a)", "Neg (a)", "Relu (b)"


@pytest.mark.parametrize(
    ("old", "new", "code", "passes"),
    [
        (exported(("12", UP), ("key.3", OTHER)), exported(("relu", UP), ("cat", OTHER)), "made-up-name", True),
        (exported(("relu", UP), dynamo=True), exported(("12", UP)), "made-up-name", True),
        (exported(("12", UP), ("13", OTHER)), exported(("13", UP), ("14", OTHER)), "made-up-name", True),
        (exported(("logits", UP), ("13", OTHER)), exported(("12", UP), ("13", OTHER)), "renamed-output", False),
        (exported(("12", UP)), exported(("13", "Abs (b)")), "changed-output", False),
        (exported(("12", UP), ("13", UP)), exported(("13", UP)), "changed-output", False),
        (exported(("12", UP), ("13", DOWN)), exported(("12", DOWN), ("13", UP)), "moved-output", False),
        (exported(("12", UP), ("13", DOWN)), exported(("13", "Abs (a)"), ("12", "Exp (a)")), "moved-output", False),
        (exported(("y", UP), ("z", DOWN)), exported(("z", DOWN), ("y", UP)), "moved-output", False),
        (exported(("y", UP)), exported(("z", DOWN), ("y", UP)), "moved-output", False),
    ],
)
def test_outputs_go_by_name_if_they_were_given_one_and_else_by_position(old, new, code, passes):
    for before in old, stored(old):
        found = diff(before, new)
        assert (found.changes[0].code, found.ok) == (code, passes)


def test_the_order_of_inputs_and_opsets_are_reported_and_pass():
    swapped = two("nm").replace("float[n] a, float[m] b", "float[m] b, float[n] a")
    assert said(two("nm"), swapped) == ["moved-input: inputs 'b', 'a': now in another order"]
    newer = diff(parse(relu(), 17), parse(relu(), 21))
    assert (newer.ok, list(map(str, newer.changes))) == (
        True,
        ["the runtime must now know opset 21 of ai.onnx (was 17)"],
    )
    assert said(parse(relu(), 21), parse(relu(), 17)) == []


def test_changes_of_one_cause_make_one_line():
    def cache(dtype):
        model = parse(relu())
        for layer in range(60):
            model.graph.input.append(onnx.helper.make_tensor_value_info(f"past.{layer}", dtype, ["n", "past"]))
        return model

    assert said(cache(1), cache(10)) == ["changed-input: inputs 'past.0', 'past.1' and 58 more: float32 is now float16"]


def test_a_second_condition_on_the_data_is_not_excused_by_the_first():
    second = "flipped = Sub (one, ones)  others = CumSum (flipped, axis)  z = Gather (table, others) }"
    both = counting(6).replace("int64 axis", "int64 one = {1}, int64 axis").removesuffix("}") + second
    assert not diff(parse(counting(6)), parse(both)).ok


def test_an_input_of_open_rank_is_compared_at_the_given_shape():
    old, new = relu("float[] x", "float[] y"), rows("2, 4").replace("float[n,4] x", "float[] x")
    assert diff(parse(old), parse(new), shapes={"x": "2,4"}).ok
    assert [diff(parse(old), parse(new), shapes={"x": shape}).ok for shape in ("n,4", "?,4")] == [False, False]


def test_only_vast_sizes_may_stay_undecided():
    def doubled(op):
        return f"""(float[1,1,n] x) => (float[?,?,?] y) <float[3] twice = {{1, 1, 2}}> {{
          v = {op} (x)  up = Resize (v, "", twice)  both = Concat <axis = 2> (x, x)  y = Add (up, both) }}"""

    assert [line.partition(":")[0] for line in said(doubled("Relu"), doubled("Neg"))] == ["not-compared"]
    assert said(doubled("Relu"), doubled("Neg"), assume="n <= 4096") == []


def test_what_simplify_makes_of_a_model_is_the_same_though_no_formula_shows_it():
    old = parse(square("Relu").replace("side = Cast <to = 7> (root)", "r = Mul (root, one)  side = Cast <to = 7> (r)"))
    old.graph.initializer.append(onnx.helper.make_tensor("one", onnx.TensorProto.FLOAT, [], [1]))
    new = shapecheck.check(old).simplify().to_onnx()
    assert len(new.graph.node) < len(old.graph.node) and said(old, new) == []
    assert [line.partition(":")[0] for line in said(stored(old), new)] != []
    next(node for node in new.graph.node if node.op_type == "Relu").op_type = "Neg"
    assert not diff(old, new).ok
