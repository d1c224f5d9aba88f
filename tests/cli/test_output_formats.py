import json
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest

from shapecheck.report.formats import FORMATS

SCHEMA = json.loads((files("shapecheck.report.formats") / "report.schema.json").read_text())


@pytest.fixture
def assorted(model):
    sequence = model("g (float[n, 2] x) => (y) { y = SplitToSequence(x) }")
    return [*map(model, ["encoder", "clash", "frozen", "unknown"]), sequence, "missing.onnx"]


def test_json_follows_its_schema_and_the_manual(command, assorted):
    reports = command(*assorted, "--format", "json").json
    manual = (Path(__file__).parents[2] / "docs/command.md").read_text("utf-8")
    for report in reports:
        jsonschema.validate(report, SCHEMA)
        assert report.keys() == SCHEMA["properties"].keys() and all(f"`{key}`" in manual for key in report)
    encoder, clash, _, unknown, sequence, missing = reports
    assert encoder["tensors"]["hidden"] == {"dtype": "float32", "shape": ["batch", "seq", 16]}
    assert [(r["condition"], r["node"]) for r in encoder["requirements"]] == [("seq <= 512", "add_positions")]
    assert [operand["tensor"] for operand in clash["diagnostics"][0]["operands"]] == ["x", "w"]
    assert unknown["tensors"]["y"]["declared"] and unknown["unresolved"] == ["t"]
    assert sequence["tensors"]["y"]["kind"] == "sequence" and sequence["tensors"]["y"]["length"] == "n"
    assert (missing["ok"], missing["status"], missing["failure"]) == (False, 2, "no such file")


def test_json_filter_keeps_the_interface(command, model):
    (report,) = command(model("encoder"), "--format=json", "--filter=wide", "--supports=seq=1..9").json
    assert list(report["tensors"]) == ["input_ids", "wide", "hidden", "pooled"]
    assert report["supported"] == {"seq": [1, 9]}


def test_github_annotations(command, model):
    done = command(model("clash", "a,b:c%.onnx"), Path(model("frozen")).absolute(), "gone.onnx", "--format", "github")
    error, warning, unchecked = [line for line in done.out.splitlines() if line.startswith("::")]
    assert error.startswith("::error file=a%2Cb%3Ac%25.onnx,title=shapecheck%3A matmul-mismatch::a,b:c%25.onnx: mul: ")
    assert error.count("%0A") >= 2
    assert warning.startswith("::warning file=frozen.onnx,")
    assert unchecked.startswith("::error file=gone.onnx,") and unchecked.endswith("no such file")
    assert command("frozen.onnx", "--format=github", "--strict").out.startswith("::error ")


def test_sarif_log(command, assorted, model):
    (log,) = command(*assorted, model("stale", "a b.onnx"), "--format", "sarif").json
    (run,) = log["runs"]
    found = [(r["ruleId"], r["level"], r["locations"][0]) for r in run["results"]]
    assert log["version"] == "2.1.0"
    assert [(code, level, place["physicalLocation"]["artifactLocation"]["uri"]) for code, level, place in found] == [
        ("matmul-mismatch", "error", "clash.onnx"),
        ("frozen-axis", "warning", "frozen.onnx"),
        ("unknown-operator", "warning", "unknown.onnx"),
        ("false-declaration", "error", "a%20b.onnx"),
    ]
    assert found[0][2]["logicalLocations"][0]["name"] == "mul"
    assert [rule["id"] for rule in run["tool"]["driver"]["rules"]] == sorted(code for code, _, _ in found)
    (invocation,) = run["invocations"]
    assert not invocation["executionSuccessful"] and len(invocation["toolExecutionNotifications"]) == 1


@pytest.mark.parametrize("words", [*[["--format", name] for name in FORMATS], ["--all"], ["--filter", "nothing"]])
@pytest.mark.parametrize("columns", [None, "40"])
def test_text_from_a_model_stays_text(command, hostile, monkeypatch, words, columns):
    if columns:
        monkeypatch.setenv("COLUMNS", columns)
    done = command(hostile, *words)
    lines = (done.out + done.err).split("\n")
    assert "onerror" in done.out + done.err
    assert all(line.isprintable() and "##[" not in line for line in lines)
    assert sum(line.lstrip().startswith("::") for line in lines) == ("github" in words)


def test_sarif_messages_hold_no_placeholder_or_link(command, hostile):
    message = command(hostile, "--format=sarif").json[0]["runs"][0]["results"][0]["message"]["text"]
    assert "{{0}}" in message and "](" not in message


def test_explain_escapes_too(command, hostile):
    done = command("explain", hostile, "y")
    assert "onerror" in done.out and all(map(str.isprintable, done.out.split("\n")))


@pytest.mark.parametrize("name", FORMATS)
def test_names_that_are_not_utf8(command, model, name):
    path = Path(model("g (float[n] QQ) => (float[n] ZZ) { [QQ] ZZ = Relu(QQ) }"))
    path.write_bytes(path.read_bytes().replace(b"QQ", b"\xff\xfe").replace(b"ZZ", b"\xfd\xfe"))
    done = command(path, "--format", name)
    assert done.status == 0 or done.refused("UTF-8"), done


def test_json_gives_the_limits_of_each_size(command, model):
    encoder, unet, clash = command(*map(model, ["encoder", "unet", "clash"]), "--format=json", "-j1").json
    assert encoder["sizes"]["seq"] == {"min": 1, "max": 512, "step": 1, "exact": True}
    assert unet["sizes"]["height"] == {"min": 4, "max": None, "step": 4, "exact": True}
    assert clash["sizes"] == {}
    (narrowed,) = command("unet.onnx", "--format=json", "--assume=10 <= height <= 99", "--dim=width=8").json
    assert narrowed["sizes"]["height"] == {"min": 12, "max": 96, "step": 4, "exact": True}
    assert "width" not in narrowed["sizes"]


def test_limits_hold_through_other_sizes(command, model):
    path = model("""g (float[past] cache, float[seq] x, float[total] mask) => (y, z)
        <float[8] table = {0, 0, 0, 0, 0, 0, 0, 0}, int64 zero = {0}, int64 one = {1}> {
        all = Concat<axis = 0>(cache, x)  n = Size(all)  places = Range(zero, n, one)
        y = Gather(table, places)  z = Gather(mask, places) }""")
    sizes = command(path, "--format=json", "--assume=seq >= 3").json[0]["sizes"]
    limits = {name: (size["min"], size["max"], size["exact"]) for name, size in sizes.items()}
    assert limits == {"past": (0, 5, False), "seq": (3, 8, False), "total": (3, None, False)}


def test_sarif_fingerprints_are_our_own_and_all_differ(command, model):
    path = model("g (float[n] x) => (y) { [add] y = Add(one, other) }")
    results = command(path, model("clash"), "--format=sarif", "-j1").json[0]["runs"][0]["results"]
    prints = [item for result in results for item in result["partialFingerprints"].items()]
    assert len(set(prints)) == len(results) == 3 and "primaryLocationLineHash" not in dict(prints)


def test_sarif_without_any_model_is_a_log(command, folder):
    done = command(folder, "--format=sarif")
    ((run,),) = [log["runs"] for log in done.json]
    (invocation,) = run["invocations"]
    assert done.refused("found no model") and run["results"] == [] and invocation["exitCode"] == 2
    assert "found no model" in invocation["toolExecutionNotifications"][0]["message"]["text"]


def test_json_has_no_infinity(command, model):
    done = command(model("g (float[1] x) => (float[1] y) { y = Relu (x) }"), "--value", "x=1e999", "--format", "json")
    assert json.loads(done.out, parse_constant=pytest.fail)["ok"]
