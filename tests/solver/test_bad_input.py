"""Files from anyone: each gets its cause named, and none is obeyed."""

import io
import random
import subprocess
import sys
import zipfile

import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_damage import damaged
from onnx import helper
from text_models import ANCHORS, DECODER, POSITIONS, SKIPS, codes, conditions, parse, zeros

from shapecheck import LimitExceeded, ShapecheckError, UnreadableModel, check, rule
from shapecheck.symbolic import FormulaError, parse_condition, parse_formula


def archive():
    with zipfile.ZipFile(data := io.BytesIO(), "w") as file:
        file.writestr("archive/data.pkl", b"\x80\x02")
    return data.getvalue()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no such file"),
        (b"", "empty"),
        (parse(SKIPS).SerializeToString()[:-90], "truncated"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "Git LFS pointer"),
        (b'\x3c\0\0\0\0\0\0\0{"w":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}}', "safetensors"),
        (archive(), "PyTorch"),
        (b"\x80\x02\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19.", "PyTorch"),
        (b"\x14\0\0\0ORTM" + bytes(40), r"\.ort format"),
        (b"<html>404</html>", "not an ONNX model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_files(content, cause, tmp_path):
    if content is not None:
        (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(UnreadableModel, match=cause):
        check(tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("nodes", "code"),
    [
        ("a = Add (x, y)\n y = Relu (a)", "cycle"),
        ("y = Relu (y)", "cycle"),
        ("y = Relu (nowhere)", "undefined-tensor"),
        ("a = Relu (x)", "undefined-tensor"),
        ("y = Relu (x)\n y = Neg (x)", "duplicate-tensor"),
        ("y = Softmax <axis = 3> (x)", "bad-attribute"),
        ("y = MaxPool <kernel_shape = [1], strides = [0]> (x)", "bad-attribute"),
        ("y = Concat (x, x)", "bad-attribute"),
        ("y = Concat <axis = 1.0> (x, x)", "bad-attribute"),
        ("y = Relu (x, x)", "bad-arity"),
        ("y = Gelu (x)", "missing-opset"),
    ],
)
def test_faults_of_the_model(nodes, code):
    assert codes(check(parse(f"(float[1,n,3] x) => (float[] y) {{ {nodes} }}"))) == [code]


@pytest.mark.parametrize("field", ["raw_data", "float_data"])
def test_an_initializer_whose_bytes_do_not_match_its_dims(field):
    model = parse("(float[3] x) => (float[] y) { y = Add (x, w) }")
    model.graph.initializer.add(name="w", data_type=1, dims=[3], **{field: bytes(8) if field == "raw_data" else [1, 2]})
    assert codes(check(model.SerializeToString())) == ["bad-tensor"]


def functions(bodies):
    text = "(float[n] x) => (float[] y) { y = local.f0 (x) }"
    header = '<domain: "local", opset_import: ["" : 18, "local" : 1]>'
    return parse(text + "".join(f"\n{header} f{i} (a) => (b) {{ {body} }}" for i, body in enumerate(bodies)))


def test_a_recursive_function():
    assert "recursive-function" in codes(check(functions(["b = local.f1 (a)", "b = local.f0 (a)"])))


def nested_loops(depth):
    """Built in place, since protobuf would not parse them."""
    model = parse("(bool c, int64 n, float[k] x) => (float[] y) { y = Identity (x) }")
    graph = model.graph
    for level in range(depth):
        node = graph.node[0]
        node.op_type, node.input[:] = "Loop", ["n", "c", node.input[0]]
        graph = node.attribute.add(name="body", type=onnx.AttributeProto.GRAPH).g
        graph.input.extend(onnx.ValueInfoProto(name=f"{name}{level}") for name in "icx")
        graph.output.extend(onnx.ValueInfoProto(name=f"{name}{level}") for name in "cy")
        graph.node.append(helper.make_node("Identity", [f"x{level}"], [f"y{level}"]))
    return model


def past_limits():
    doubling = [f"t = local.f{i + 1} (a)\n b = local.f{i + 1} (t)" for i in range(40)]
    yield functions([*doubling, "b = Concat <axis = 0> (a, a)"])
    yield functions([*[f"b = local.f{i + 1} (a)" for i in range(2000)], "b = Relu (a)"])
    yield nested_loops(2000)
    yield parse(f"(float[{','.join('1' * 100)}] x) => (float[] y) {{ y = Relu (x) }}")
    yield parse("(int64[1000] s) => (float[] y) { y = ConstantOfShape (s) }")


HUGE = """(float[2] x) => (float[] a, int64[] b, float[] c, int64[] d)
<int64[1] many = {1000000000000}, int64 zero = {0}, int64 limit = {1000000000000}, int64 one = {1}> {
  a = ConstantOfShape (many)
  b = Range (zero, limit, one)
  c = Tile (x, many)
  d = Expand (one, many)
  e = NonZero (d)
}"""


def refuse_and_type_under_a_cap():
    for model in past_limits():
        with pytest.raises(LimitExceeded):
            check(model)
    report = check(parse(HUGE))
    assert [report.types[name].shape for name in "abcd"] == [(10**12,), (10**12,), (2 * 10**12,), (10**12,)]


@pytest.mark.skipif(sys.platform != "linux", reason="caps resources as Linux does")
def test_limits_hold_under_a_cap_on_memory_and_time():
    caps = "r.setrlimit(r.RLIMIT_DATA, (2**31,) * 2); r.setrlimit(r.RLIMIT_CPU, (60,) * 2)"
    code = f"import resource as r, sys; {caps}; sys.path[:] = {sys.path}; import {__name__} as t"
    done = subprocess.run([sys.executable, "-c", f"{code}; t.refuse_and_type_under_a_cap()"], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def test_deeply_nested_text_is_refused(tmp_path):
    (path := tmp_path / "deep.onnxtxt").write_text("g (" + "seq(" * 100_000)
    with pytest.raises(LimitExceeded):
        check(path)


@pytest.mark.parametrize("name", ["__import__('os')._exit(1)", "9**9**9**9", "n**n**n", "(n+1)**16**16", "\x1b[2J"])
def test_dim_names_are_only_names(name):
    model = parse("(float[n,m] x) => (float[m,m] y) { y = Relu (x) }")
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_param = name
    model.graph.output[0].type.tensor_type.shape.dim[0].dim_param = name + " "
    report = check(model)
    assert (report.ok, str(report.types["y"])) == (True, f"float32[n, {name}]")
    assert report.preflight({"x": (2, 3)})["y"].shape == (2, 3)


def test_formulas_do_not_grow_exponentially():
    step = "s{0} = Mul (t{0}, t{0})\n q{0} = Div (s{0}, three)\n t{1} = Add (q{0}, t{0})"
    chain = "\n".join(step.format(i, i + 1) for i in range(60))
    text = (
        f"(float[n] x) => (float[] y) <int64 three = {{3}}> {{ t0 = Shape (x)\n {chain}\n y = ConstantOfShape (t60) }}"
    )
    assert len(str(check(parse(text)).types["y"])) < 2000


def test_a_fault_in_a_rule_is_ours_and_no_pass():
    rule("Faulty", domain="com.acme")(lambda s, x: 1 // 0)
    report = check(parse("(float[n] x) => (float[] y) { [here] y = com.acme.Faulty (x) }"))
    assert (report.ok, codes(report), report.errors[0].node) == (False, ["internal-error"], "here")


@pytest.mark.parametrize("name", ["m.onnxtxt", "M.ONNXTXT", "modèle final.textproto", "m.JSON"])
def test_text_as_windows_saves_it(name, tmp_path):
    onnx.save(parse(POSITIONS), clean := tmp_path / name.lower())
    (saved := tmp_path / f"saved {name}").write_bytes(b"\xef\xbb\xbf" + clean.read_bytes().replace(b"\n", b"\r\n"))
    assert conditions(check(saved)) == conditions(check(clean)) == ["seq <= 6"]


BRANCHING = f"""(float[n,4] x, int64 count, bool go) => (float[] y) <{zeros("row", 1, 4)}> {{
  grown = Loop (count, go, x) <body = step (int64 i, bool c, float[] rows) => (bool c, float[] more) {{
    more = Concat <axis = 0> (rows, row)
  }}>
  y = If (go) <then_branch = a () => (float[] t) {{ t = Relu (grown) }},
    else_branch = b () => (float[] e) {{ e = Neg (x) }}>
}}"""
MODELS = [parse(text) for text in (POSITIONS, SKIPS, DECODER, ANCHORS, BRANCHING)]


@given(st.integers(0, 2**32))
def test_damaged_models_never_crash(seed):
    rng = random.Random(seed)
    for model in MODELS:
        try:
            report = check(damaged(model, rng))
        except ShapecheckError:
            continue
        assert "internal-error" not in codes(report)
        assert all(str(found) for found in report.types.values())
        assert not report.runs or report.to_onnx().HasField("graph")


TOKENS = "a b 0 1 2 16 0.5 1e400 + - * // % ** / ( ) , min max floor ceil float32 if else and or not < == . [ ' é"


@given(st.lists(st.sampled_from(TOKENS.split()), max_size=12).map(" ".join) | st.text(max_size=12))
def test_any_text_is_a_formula_or_a_clear_error(text):
    for read in (parse_formula, parse_condition):
        try:
            found = read(text)
        except FormulaError as error:
            assert "cannot read the formula" in str(error)
        else:
            assert str(read(str(found)))
