import json

import onnx
import pytest
import sympy
from text_models import codes, conditions, parse

import shapecheck
from shapecheck import ShapecheckError, Solver, Tensor, check
from shapecheck.cli import main
from shapecheck.solver import registry

FRAMES = "(float[batch,samples] x) => (y) { y = com.acme.Frame <size = 4> (x) }"
RULES = """
import shapecheck

@shapecheck.rule("Frame", domain="com.acme")
def frame(s, x, *, size: int):
    s.same_dtype(x, s.output)
    batch, samples = s.rank(x, 2)
    s.require(samples >= size, "a whole frame")
    return [batch, samples // size, size]
"""
pytestmark = pytest.mark.usefixtures("own_registry")


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Makes a module look like an installed plug-in."""

    def install(module, source):
        metadata = tmp_path / "acme-1.0.dist-info"
        metadata.mkdir()
        (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: acme\nVersion: 1.0\n")
        (metadata / "entry_points.txt").write_text(f"[shapecheck.rules]\nacme = {module}\n")
        (tmp_path / f"{module}.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.setattr(registry, "_imported", set())

    return install


def test_rules_from_a_file(tmp_path, capsys):
    onnx.save(parse(FRAMES), model := str(tmp_path / "model.onnx"))
    (rules := tmp_path / "rules.py").write_text(RULES)
    assert codes(check(model)) == ["unknown-operator"]
    assert main([model, "--rules", str(rules), "--no-config", "--format", "json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["tensors"]["y"] == {"dtype": "float32", "shape": ["batch", "samples // 4", 4]}
    assert main(["ops", "com.acme", "--rules", str(rules)]) == 0
    assert capsys.readouterr().out.split()[-4:] == ["Frame", "1", "custom", "-"]


def test_rules_from_a_plug_in(install):
    install("acme_rules", RULES)
    report = check(parse(FRAMES))
    assert (codes(report), conditions(report)) == ([], ["samples >= 4"])


def test_a_broken_plug_in_is_named(install):
    install("broken_rules", "raise ValueError('no')")
    with pytest.raises(ShapecheckError, match="plug-in 'acme'"):
        check(parse(FRAMES))


@pytest.mark.parametrize(
    ("node", "found"),
    [
        ("<size = 2> (x, x)", []),
        ('<size = 2, axes = [0]> (x, "", x)', []),
        ("<size = 2> (x)", ["bad-arity"]),
        ('<size = 2> ("", x)', ["bad-arity"]),
        ("<size = 2> (x, x, x, x)", ["bad-arity"]),
        ("(x, x)", ["bad-attribute"]),
        ("<size = 2.5> (x, x)", ["bad-attribute"]),
        ("<size = 2, axes = 1> (x, x)", ["bad-attribute"]),
        ("<size = 2, axes = [0.5]> (x, x)", ["bad-attribute"]),
    ],
)
def test_a_rule_s_parameters_are_the_operator_s_signature(node, found):
    @shapecheck.rule("Op", domain="com.acme")
    def op(s: Solver, a: Tensor, b: Tensor | None, c: Tensor | None = None, *, size: int, axes: tuple[int, ...] = ()):
        return [size]

    assert codes(check(parse(f"(float[n] x) => (y) {{ y = com.acme.Op {node} }}"))) == found


def test_the_rule_for_the_model_s_opset_is_chosen():
    shapecheck.rule("Op", domain="com.acme", since=2)(lambda s, x: [2])
    shapecheck.rule("Op", domain="com.acme")(lambda s, x: [1])
    model = parse("(float[n] x) => (y) { y = com.acme.Op (x) }")
    for version, size in (1, 1), (2, 2), (3, 2):
        model.opset_import[-1].version = version
        assert check(model).types["y"].shape == (size,)


def test_a_custom_rule_replaces_ours_in_every_later_opset():
    shapecheck.rule("Reshape")(lambda s, x, shape: [7])
    assert check(parse("(float[n] x, int64[1] to) => (y) { y = Reshape (x, to) }")).types["y"].shape == (7,)


def test_a_rule_that_raises_is_reported_as_such():
    shapecheck.rule("Frame", domain="com.acme")(lambda s, x: 1 // 0)
    (error,) = check(parse(FRAMES)).errors
    assert error.code == "internal-error" and "com.acme.Frame" in error.message


def test_ops_lists_the_registry(capsys):
    assert main(["ops", "--format", "json"]) == 0
    listed = {(each["domain"], each["op_type"]): each for each in json.loads(capsys.readouterr().out)["operators"]}
    assert len(listed) == len(registry.all_rules())
    assert (listed["ai.onnx", "Gelu"]["since"], listed["ai.onnx", "Gelu"]["runs"]) == (20, "kernel")
    assert listed["com.microsoft", "BeamSearch"]["runs"] is None
    assert main(["ops", "NoSuch*"]) == 2


def test_a_rule_may_state_sizes_and_conditions_in_sympy():
    @shapecheck.rule("Halve", domain="com.acme")
    def halve(s: Solver, x: Tensor):
        (n,) = map(sympy.sympify, s.rank(x, 1))
        s.require(sympy.Eq(sympy.Mod(n, 2), 0), "an even size")
        return [sympy.floor(n / 2), sympy.Min(n, 8)]

    report = check(parse("(float[n] x) => (float[] y) { y = com.acme.Halve (x) }"))
    assert [r.condition for r in report.requirements] == ["n % 2 == 0"]
    assert [str(dim) for dim in report.typed.facts["y"].shape] == ["n // 2", "min(n, 8)"]
    assert not check(parse("(float[3] x) => (float[] y) { y = com.acme.Halve (x) }")).ok


def test_a_rule_cannot_drop_a_condition_on_what_it_does_not_know():
    @shapecheck.rule("Gate", domain="com.acme")
    def gate(s: Solver, x: Tensor, level: Tensor):
        s.same_dtype(x, s.output)
        s.require(s.scalar(level) >= 1, "a level of 1 or more")
        return x.shape

    on_data = check(parse("(float[n] x, float l) => (float[] y) { y = com.acme.Gate (x, l) }"))
    assert ([p.condition for p in on_data.provisos], on_data.unchecked) == (["a level of 1 or more"], [])
    lost = parse(
        "(float[n] x) => (float[] y) { s = Size (x) f = Cast <to = 1> (s) l = Log (f) y = com.acme.Gate (x, l) }"
    )
    assert (len(check(lost).unchecked), check(lost).provisos) == (1, [])
    assert check(lost, supports={"n": "3..40"}).ok and not check(lost, supports={"n": "2..40"}).ok
