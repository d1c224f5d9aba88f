"""`shapecheck diff`: statuses, formats, configuration and stored reports."""

import json
import shutil
from pathlib import Path

import onnx
import pytest

RELEASE = Path(__file__).parents[1] / "stored" / "0.1.0"
FIXED = "g (float[2, 4] x) => (float[2, 4] y) { y = Relu(x) }"


@pytest.fixture
def pair(model):
    return model("good"), model(FIXED, "fixed.onnx")


def test_statuses(command, pair):
    good, fixed = pair
    assert [command("diff", *paths).status for paths in ((good, good), (fixed, good), (good, fixed))] == [0, 0, 1]
    assert command("diff", good, "none.onnx").refused("none.onnx")
    assert command("diff", "none.json", good).refused("none.json")
    assert command("diff", good, fixed, "--dim", "m=2").refused("no symbol 'm'")


def test_the_new_models_configuration_applies(command, pair):
    Path("shapecheck.toml").write_text('strict = true\n[models."fixed.onnx"]\ndims = { n = 2 }\n')
    assert command("diff", *pair).status == command("diff", *pair[::-1]).status == 0
    assert command("diff", *pair, "--no-config").status == 1
    assert command("diff", *pair, "--no-config", "--ignore", "lost-requests").status == 0


def test_strict_fails_on_a_raised_opset(command, model):
    proto = onnx.load(old := model("good"))
    proto.opset_import[0].version += 1
    onnx.save(proto, "new.onnx")
    assert [command("diff", old, "new.onnx", *flags).status for flags in ([], ["--strict"])] == [0, 1]


def test_formats(command, pair):
    (report,) = command("diff", *pair, "--format", "json").json
    (change,) = report["changes"]
    assert (report["status"], change["code"], change["breaking"]) == (1, "lost-requests", True)
    assert change["example"] == {"sizes": {"n": 1}, "shapes": {"x": [1, 4]}, "values": {}}
    assert command("diff", *pair, "--format", "github").out.startswith("::error file=fixed.onnx,title=")
    assert command("diff", *pair[::-1], "--format", "github").out.startswith("::notice file=good.onnx,title=")
    (log,) = command("diff", *pair, "--format", "sarif").json
    assert [result["ruleId"] for result in log["runs"][0]["results"]] == ["lost-requests"]
    (log,) = command("diff", "none.onnx", pair[0], "--format", "sarif").json
    assert log["runs"][0]["invocations"][0]["exitCode"] == 2


@pytest.mark.parametrize("form", ["text", "json", "github", "sarif"])
def test_text_from_a_model_stays_text(command, model, hostile, form):
    proto = onnx.load(hostile)
    proto.graph.node[0].op_type = "Relu"
    del proto.graph.node[0].input[1:]
    proto.graph.output[0].ClearField("type")
    onnx.save(proto, "sound.onnx")
    for paths in ("sound.onnx", model("good")), (model("good"), "sound.onnx"), ("sound.onnx", hostile):
        result = command("diff", *paths, "--format", form)
        assert result.status == 1
        assert not any(part in result.out for part in ("\x1b", "\u202e", "\n::error::a", "##[error]"))


SAVED = {
    "as written": lambda text: text.encode(),
    "with a mark and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "by PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "pretty": lambda text: "\n".join(
        json.dumps(json.loads(line), indent=2, sort_keys=True) for line in text.splitlines()
    ).encode(),
    "as a list": lambda text: json.dumps(list(map(json.loads, text.splitlines()))).encode(),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_a_report_of_several_models_as_people_save_it(command, model, save):
    paths = model("good", "a/m.onnx"), model(FIXED, "b/m.onnx"), model("encoder")
    Path("before.txt").write_bytes(save(command(*paths, "--format", "json").out))
    assert [command("diff", "before.txt", path).status for path in paths] == [0, 0, 0]
    assert command("diff", "before.txt", model(FIXED, "a/m.onnx")).status == 1
    assert command("diff", "before.txt", model("good")).refused("has no reports of good.onnx")


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text[:-40], "cannot read the report"),
        (lambda text: text.replace('"tensors"', '"tensor"'), "it lacks 'tensors'"),
        (lambda text: text.replace('"schema_version": 1', '"schema_version": 2'), "a later shapecheck"),
        (lambda text: text.replace('["n", 4]', '["n", 4.5]'), "4.5 is no size"),
        (lambda text: text.replace('"failure": null', '"failure": "no file"'), "was not checked"),
    ],
)
def test_a_damaged_report_is_refused(command, model, damage, words):
    Path("old.json").write_text(damage(command(model("good"), "--format", "json").out))
    assert command("diff", "old.json", "good.onnx").refused("old.json", words)


def test_a_formula_in_a_report_is_never_run(command, model):
    (report,) = command(model("good"), "--format", "json").json
    report["requirements"] = [{"condition": "open('ran', 'w')"}]
    report["tensors"]["y"]["shape"][0] = "open('ran', 'w')"
    Path("old.json").write_text(json.dumps(report))
    assert (command("diff", "old.json", "good.onnx").status, Path("ran").exists()) == (2, False)


def test_a_report_of_the_first_release(command):
    shutil.copytree(RELEASE, "release")
    assert command("diff", "release/report.json", "release/annotated.onnx", "--no-config").status == 0
    proto = onnx.load("release/annotated.onnx")
    proto.graph.input[0].type.tensor_type.shape.dim[2].dim_value = 8
    onnx.save(proto, "fixed.onnx")
    result = command("diff", "release/report.json", "fixed.onnx")
    assert (result.status, "no longer accepts height other than 8" in result.out) == (1, True)


def test_a_report_without_provisos_passes_only_the_table_that_it_shows(command, model):
    def lookup(rows):
        table = f"float[{rows}] table = {{{','.join('0' * rows)}}}"
        return model(f'g (int64["a + b"] ids) => (float["a + b"] y) <{table}> {{ y = Gather(table, ids) }}')

    (report,) = command(lookup(9), "--format", "json").json
    Path("old.json").write_text(
        json.dumps({k: v for k, v in report.items() if k not in ("provisos", "unchecked", "contract")})
    )
    same = command("diff", "old.json", lookup(9))
    assert (same.status, "not-compared" in same.out) == (0, True)
    assert command("diff", "old.json", lookup(6)).status == 1


def test_a_bad_configuration_still_gives_a_log(command, pair, folder):
    (folder / "shapecheck.toml").write_text("strict = 3")
    done = command("diff", *pair, "--format", "sarif")
    assert done.refused("strict must be") and not done.json[0]["runs"][0]["invocations"][0]["executionSuccessful"]
