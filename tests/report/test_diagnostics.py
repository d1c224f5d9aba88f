"""The wording of diagnostics and explanations. `UPDATE_SNAPSHOTS=1 pytest` rewrites what is compared."""

import os
from pathlib import Path

import onnx
import pytest
from text_models import POSITIONS, SKIPS, parse, zeros

from shapecheck import check
from shapecheck.cli import main
from shapecheck.typed.codes import CODES

HERE = Path(__file__).parent
ROOT = HERE.parent.parent
FROZEN = "<int64[3] five = {0, 5, 2}, int64[3] seven = {0, 7, 2}>"

CASES = {
    "independent errors without echoes": f"""(int64[batch,seq] ids, float[batch,seq,4] x) => (float[] y, float[] z)
        <{zeros("embed", 2, 3)}, {zeros("w", 2, 1)}> {{
          [lookup] h = Gather (embed, ids)
          active = Relu (h)
          [project] m = MatMul (active, w)
          y = Add (m, h)
          z = Add (x, ids)
        }}""",
    "broadcast": f"(float[n,3,h,w] x) => (float[] y) <{zeros('b', 3, 2, 1, 1)}> {{ [bias] y = Add (x, b) }}",
    "reshape": "(float[b,t,12] x) => (float[] y) <int64[4] to = {0, 0, 3, 5}> { [heads] y = Reshape (x, to) }",
    "index": "(float[n,4] x) => (float[] y) <int64 at = {4}> { [pick] y = Gather <axis = 1> (x, at) }",
    "attribute": "(float[n,4] x) => (float[] y) { [turn] y = Transpose <perm = [0, 0]> (x) }",
    "cycle": "(float[n] x) => (float[] y) { [first] a = Add (x, y)\n [second] y = Relu (a) }",
    "frozen axis": f"(float[b,t,2] x) => (float[] y) {FROZEN} {{ [traced] y = Reshape (x, five) }}",
    "contradiction": f"""(float[b,t,2] x) => (float[] y, float[] z) {FROZEN} {{
          [one] y = Reshape (x, five)
          [other] z = Reshape (x, seven)
        }}""",
    "stale declarations": """(float[n,3] x) => (float[n,8] y) <float[n,8] joined> {
          [join] joined = Concat <axis = 1> (x, x)
          y = Relu (joined)
        }""",
    "inside a function": """(float[n,3] x, float[n,4] z) => (float[] y) { [call] y = local.Stack (x, z) }
        <domain: "local", opset_import: ["" : 18]> Stack (a, b) => (c) { [join] c = Concat <axis = 0> (a, b) }""",
    "inside a branch": """(bool c, float[n,3] x, float[n,4] z) => (float[] y) { [choose] y = If (c) <
          then_branch = a () => (float[] t) { [sum] t = Add (x, z) },
          else_branch = b () => (float[] e) { e = Relu (x) }> }""",
    "refused sizes": (SKIPS, "--shape", "x=1,1,30,32"),
    "unsupported range": (POSITIONS, "--supports", "seq=1..64"),
    "unexpected type": (POSITIONS, "--expect", "y=batch,2*seq,2:float16"),
    "explain a size": (SKIPS, "explain", "quarter"),
    "explain a runtime size": ("(float[n] x) => (int64[] y) { [find] y = NonZero (x) }", "explain", "y"),
    "explain a loss": ("(float[n] x) => (float[] y) { [odd] a = com.acme.Odd (x)\n y = Relu (a) }", "explain", "y"),
}


def assert_matches(path, text):
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text(text)
    assert text == path.read_text()


@pytest.mark.parametrize("name", CASES)
def test_wording(name, tmp_path, monkeypatch, capsys):
    text, *words = CASES[name] if isinstance(CASES[name], tuple) else [CASES[name]]
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("COLUMNS", raising=False)
    onnx.save(parse(text), "model.onnx")
    main(["explain", "model.onnx", words[1]] if "explain" in words else ["model.onnx", "--quiet", *words])
    assert_matches(HERE / "snapshots" / f"{name.replace(' ', '_')}.txt", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("key", "trace"),
    [
        ("pkg.torch.onnx.stack_trace", 'File "net.py", line 3, in forward\n  File "block.py", line 12, in forward'),
        (None, "/env/torch/nn/functional.py(99): relu\nblock.py(12): forward\nnet.py(3): forward"),
        (None, "C:\\env\\torch\\nn\\functional.py(99): relu\r\nblock.py(12): forward\r\nnet.py(3): forward"),
        ("pkg.torch.onnx.stack_trace", 'File "block.py", line 12, in f\n  File "C:\\env\\torch\\nn.py", line 9, in g'),
    ],
)
def test_the_source_line_that_an_exporter_recorded(key, trace):
    model = parse("(float[n] x) => (float[] y) { y = Softmax <axis = 2> (x) }")
    if key:
        model.graph.node[0].metadata_props.add(key=key, value=trace)
    else:
        model.graph.node[0].doc_string = trace
    assert check(model).errors[0].place.node.source == "block.py:12"


def test_the_manual_is_made_from_the_codes():
    page = ROOT / "docs" / "diagnostics.md"
    marker = "| Code | Severity | Meaning |\n|---|---|---|\n"
    rows = [f"| `{name}` | {c.severity} | **{c.summary}.** {c.explanation} |\n" for name, c in CODES.items()]
    assert_matches(page, page.read_text().partition(marker)[0] + marker + "".join(rows))


def branch(body):
    return parse(f"""(bool c, float[2,2] x) => (float[?,?] y) {{
      y = If (c) <then_branch = t () => (float[?,?] a) {{ a = {body} (x) }},
                  else_branch = e () => (float[?,?] b) {{ b = Relu (x) }}> }}""")


@pytest.mark.parametrize("node", ["Transpose <perm = [0, 0]>", "Concat", "Relu <axis = 1>"])
def test_a_fault_that_strikes_at_load_is_an_error_in_any_branch(node):
    assert [error.code for error in check(branch(node)).errors] == ["bad-attribute"]


def test_a_fault_that_strikes_at_run_time_only_closes_its_branch():
    assert [found.code for found in check(branch("Softmax <axis = 5>")).diagnostics] == ["failing-branch"]
