"""Tensors inside branches, bodies and calls, in each thing that the command does."""

import json
import re
from html import unescape
from importlib.resources import files

import jsonschema
import onnx
import pytest

import shapecheck
from shapecheck.solver import freezing

NESTED = """g (float[n, 4] x, int64 m, bool flag) => (y) {
    [repeat] y = Loop(m, , x) <body = b (int64 i, bool c, float[] s) => (c, grown) <float[1] gain = {2}> {
        [pick] part = If(flag) <then_branch = p () => (t) { [scale] t = Mul(x, gain) },
                                else_branch = q () => (t) { [call] t = acme.Flip(x) }>
        [grow] grown = Concat<axis = 0>(s, part)
    }>
}
<domain: "acme", opset_import: ["" : 21]> Flip (a) => (b) { [turn] wide = Transpose(a)  [back] b = Transpose(wide) }"""
LOST = """g (float[n, 4] x, bool flag) => (y) {
    [pick] z = If(flag) <then_branch = p () => (t) { [odd] u = acme.Odd(x)  t = Relu(u) },
                         else_branch = q () => (e) { e = Relu(x) }>
    [call] y = acme.Keep(z)
}
<domain: "acme", opset_import: ["" : 21]> Keep (a) => (b) { kept = Relu(a)  b = Neg(kept) }"""


def test_all_lists_each_body_under_its_path(command, model):
    shown = command(model(NESTED), "--all").lines
    start = shown.index("inside repeat > body, where m >= 1 and m >= iteration + 1")
    assert shown[start + 1 : start + 7] == [
        "i int64[] = iteration (input)",
        "c bool[] (input)",
        "s float32[n * (iteration + 1), 4] (input)",
        "gain float32[1] (weight)",
        "part float32[n, 4]",
        "grown float32[n * (iteration + 2), 4]",
    ]
    assert "repeat > body > pick > else_branch, where flag == 0" in shown
    assert "repeat > body > pick > else_branch > call > body" in shown
    assert any(line.endswith("iteration counts the turns of repeat, from 0") for line in shown)
    assert shown[-1] == "ok: 7 of 7 tensors resolved"


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("t", ["t", "t"]),
        ("wi*", ["wide"]),
        ("* > call > body > *", ["a", "wide", "b"]),
        ("repeat > body > gain", ["gain"]),
    ],
)
def test_filter_takes_own_and_full_names(command, model, pattern, names):
    assert re.findall(r"^ {12}(\w+) +float", command(model(NESTED), "--filter", pattern).out, re.MULTILINE) == names
    (report,) = command("model.onnx", "--filter", pattern, "--format", "json").json
    assert [x["inside"]["name"] for x in report["tensors"].values() if "inside" in x] == names


def test_only_the_declared_one_of_two_namesakes_is_marked(command, model):
    text = """g (float[n] x) => (float[n] y) { z = acme.Same(x)  y = acme.Odd(z) }
        <domain: "acme", opset_import: ["" : 21]> Same (a) => (y) { y = Relu(a) }"""
    assert [line for line in command(model(text), "--filter", "y").lines if "y float" in line] == [
        "outputs y float32[n] (declared)",
        "y float32[n]",
    ]


def test_json_says_where_a_tensor_lives(command, model):
    (report,) = command(model(NESTED), "--format", "json").json
    jsonschema.validate(report, json.loads((files("shapecheck.report.formats") / "report.schema.json").read_text()))
    path = [{"node": "repeat", "graph": "body"}, {"node": "pick", "graph": "then_branch"}]
    assert report["tensors"]["repeat > body > pick > then_branch > t"]["inside"] == {"name": "t", "path": path}
    assert report["tensors"]["wide"]["shape"] == [4, "n"] and "inside" not in report["tensors"]["y"]


def test_expect(command, model):
    path = model(NESTED)
    for wish in "wide=4,n", "t=n,4", "repeat > body > grown=n*(iteration+2),4":
        assert command(path, "--expect", wish).status == 0
    result = command(path, "--quiet", "--expect", "t=n,5")
    assert result.status == 1 and "error[unexpected-type] repeat > pick > scale: " in result.out
    assert result.out.count("unexpected-type") == 2
    assert command(path, "--expect", "wido=1").refused("did you mean 'wide'")


def test_expect_knows_the_condition_of_the_branch(command, model):
    text = """g (float[n] x, float[k] z) => (y) { a = Size(x)  b = Size(z)  c = Equal(a, b)
        y = If(c) <then_branch = p () => (t) { t = Relu(x) }, else_branch = q () => (e) { e = Relu(x) }> }"""
    assert [command(model(text), "--expect", f"{name}={size}").status for name in "te" for size in "nk"] == [0, 0, 0, 1]


def test_explain_follows_a_size_out_of_its_bodies(command, model):
    shown = command("explain", model(NESTED), "wide").lines
    assert shown[:4] == [
        "wide float32[4, n]",
        "made by repeat > pick > call > turn (Transpose)",
        "only where m >= 1 and m >= iteration + 1, and flag == 0",
        "axis 0: 4 from input 'x', axis 1, through turn",
    ]
    assert command("explain", "model.onnx", "t").out.count("made by") == 2
    assert "an input of repeat > body" in command("explain", "model.onnx", "repeat > body > s").out


@pytest.mark.parametrize("name", ["y", "z", "t", "kept"])
def test_explain_finds_a_loss_inside_a_body(command, model, name):
    assert "knowledge is lost at pick > odd: there is no rule for acme.Odd" in command("explain", model(LOST), name).out


def test_explain_finds_a_loss_in_the_state_of_a_loop(command, model):
    text = """g (float[n] x, int64 m) => (y) <int64[1] zero = {0}> {
        [repeat] y = Loop(m, , x) <body = b (int64 i, bool c, float[] s) => (c, t) {
            u = Relu(s)  [step] t = STEP }> }"""
    assert (
        "lost at repeat > step: there is no rule"
        in command("explain", model(text.replace("STEP", "acme.Odd(u)")), "y").out
    )
    deeper = model(text.replace("STEP", "Unsqueeze(u, zero)"))
    assert "lost at repeat > body: no one shape of 's'" in command("explain", deeper, "y").out


def test_the_verdict_counts_what_only_a_body_has_lost(command, model):
    shown = command(model(LOST.replace("Relu(u)", "Relu(x)"))).lines
    assert "unknown u `shapecheck explain model.onnx u` says why" in shown and "6 of 7 tensors resolved" in shown[-1]


def test_html_has_the_types_inside_bodies(command, model):
    page = command(model(NESTED), "--format", "html").out
    data = json.loads(unescape(re.search('class="data">(.*?)</div>', page)[1]))
    homes = {name: data["graphs"][home]["path"] for name, _, home, *_ in data["tensors"]}
    assert (homes["wide"], homes["gain"]) == ("repeat > body > pick > else_branch > call > body", "repeat > body")
    page = command("model.onnx", "--format", "html", "--expect", "b=1").out
    drawing = page[page.index("<figure") : page.index("</figure>")]
    assert "float32[4, n]" in drawing and ">turn<" in drawing


@pytest.mark.parametrize("words", [["--all"], ["--format", "json"], ["--format", "html"], ["explain"], ["cost"]])
def test_names_inside_bodies_stay_text(command, model, words):
    hostile = "\x1b[31m\n::error::a ##[error]b <img src=x>"
    proto = onnx.load(
        model(NESTED.replace("Mul(x, gain)", "MatMul(x, w)").replace("bool flag", "bool flag, float[4, 4] w"))
    )
    loop = proto.graph.node[0]
    loop.name = loop.attribute[0].g.node[0].name = hostile
    loop.attribute[0].g.node[0].output[0] = loop.attribute[0].g.node[1].input[1] = hostile
    onnx.save(proto, "model.onnx")
    result = command(*words, "model.onnx", *["t"] * (words == ["explain"]))
    assert result.status == 0 and "[31m" in result.out
    assert not re.search(r"\x1b|^\s*::|##\[" + "|<img" * ("html" in words), result.out, re.MULTILINE)


def test_a_flat_graph_gets_no_typed_nodes(command, model, monkeypatch):
    monkeypatch.setattr(freezing, "TypedNode", None)
    assert [command(model("encoder"), *words).status for words in ([], ["--all"], ["--format", "json"])] == [0, 0, 0]


def test_calls_that_multiply_are_counted_but_listed_once(model):
    head = '<domain: "acme", opset_import: ["" : 21, "acme" : 1]>'
    levels = [f"{head} F{k} (a) => (b) {{ [one] t = acme.F{k + 1}(a)  [two] b = acme.F{k + 1}(t) }}" for k in range(14)]
    last = f"{head} F14 (a) => (b) {{ b = Relu(a) }}"
    typed = shapecheck.check(model("g (float[n] x) => (y) { [top] y = acme.F0(x) }" + "".join(levels) + last)).typed
    assert typed.count(lambda graph: len(graph.computed)) == 3 * 2**14 - 1 and len(typed.inner) < 100
    assert typed.locate("top > body > " + "two > body > " * 14 + "b").fact == typed.graph.facts["y"]
