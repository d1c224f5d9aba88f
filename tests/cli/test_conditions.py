"""Provisos, unchecked conditions and proofs as they are printed, and `--value`."""

from pathlib import Path

import pytest

LOOKUP = """g (int64[seq] ids, float[total] mask) => (y) <float[5] table = {0, 1, 2, 3, 4}> {
    [embed] found = Gather(table, ids)  twice = Concat<axis = 0>(found, found)  y = MatMul(twice, mask)
}"""
ARGUMENTS = """g (float[n] x, int64[2] size, bool flag, float gain, int64 rate) => (y, z, r) <int64[1] zero = {0}> {
    y = ConstantOfShape(size)  count = Unsqueeze(rate, zero)  r = ConstantOfShape(count)
    z = If(flag) <then_branch = p () => (t) { t = Mul(x, gain) },
                  else_branch = q () => (e) { e = Concat<axis = 0>(x, x) }>
}"""


def test_a_proof_comes_with_what_it_rests_on(command, model):
    path, other = model(LOOKUP), model(LOOKUP, "other.onnx")
    shown = [" ".join(line.split()) for line in command(path, "--supports", "seq=1..8").out.splitlines()]
    assert "if 2 * seq == total which sizes without a range have to follow" in shown
    assert any(line.startswith("provided -5 <= ids < 5 embed needs") for line in shown)
    proof = "; proved seq = 1..8, where 2 * seq == total, provided -5 <= ids < 5\n"
    assert command(path, "--supports", "seq=1..8", "--quiet").out.endswith(proof)
    assert command(path, "--supports", "seq=1..8", "--format", "github").out.endswith(proof)
    assert command(path, other, "--supports", "seq=1..8", "--jobs", "1").out.count(proof) == 2


def test_long_lists_are_cut_only_where_all_can_be_asked_for(command, model):
    inputs = ", ".join(f"int64[n] ids{k}" for k in range(9))
    nodes = " ".join(f"y{k} = Gather(table, ids{k})  [odd{k}] z{k} = acme.Odd{k}(y{k})" for k in range(9))
    path = model(f"g ({inputs}) => (y0) <float[2] table = {{0, 1}}> {{ {nodes} }}")
    assert command(path).out.count("and 5 more (--all lists them)") == 2
    for words in ["--all"], ["--format", "html"]:
        out = command(path, *words).out.replace("&lt;", "<")
        assert (
            all(f"-2 <= ids{k} < 2" in out and f"odd{k} " in out.replace("</button>", "") for k in range(9))
            and "lists them" not in out
        )


def shapes(result):
    return [result.json[0]["tensors"][name]["shape"] for name in "yzr"]


def test_values_from_flags_and_from_the_configuration(command, model):
    path = model(ARGUMENTS)
    flags = "--value", "size=1,3", "--value", "flag=true", "--value", "gain=0.5", "--value", "rate=16000"
    assert shapes(command(path, "--format", "json", *flags)) == [[1, 3], ["n"], [16000]]
    Path("shapecheck.toml").write_text('values = { size = [2, 4], flag = false, gain = 1e-3, rate = "8" }')
    assert shapes(command(path, "--format", "json")) == [[2, 4], ["2 * n"], [8]]
    assert shapes(command(path, "--format", "json", "--value", "flag=1")) == [[2, 4], ["n"], [8]]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("rate=fast", "cannot read the value"),
        ("rate=", "cannot read the value"),
        ("rate=1.5", "cannot hold"),
        ("rate=" + "9" * 30, "'rate'"),
        ("flag=2", "cannot hold"),
        ("size=1,2,3", "do not fill"),
        ("size=[1,[2]]", "cannot read the value"),
        ("rat=1", "did you mean 'rate'"),
        ("y=1", "no input 'y'"),
        ("rate", "--value takes NAME=ELEMENTS"),
    ],
)
def test_a_bad_value_is_one_line(command, model, value, cause):
    assert command(model(ARGUMENTS), "--value", value).refused(cause)


@pytest.mark.parametrize(
    "entry", ["rate = {}", "rate = 2020-01-01", "size = [[1], 2]", "rate = nan", "rate = []", 'flag = "no"']
)
def test_a_bad_configured_value_is_one_line(command, model, entry):
    Path("shapecheck.toml").write_text(f"[values]\n{entry}")
    assert command(model(ARGUMENTS)).refused(entry.split()[0], "shapecheck.toml")
