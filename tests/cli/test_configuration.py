from pathlib import Path

import pytest


def configure(text, path="shapecheck.toml"):
    Path(path).write_text(text)


def input_shapes(done):
    return {report["model"]: report["tensors"]["x"]["shape"] for report in done.json}


def test_pyproject_applies_from_any_folder(command, model, monkeypatch):
    model("frozen", "models/a.onnx")
    configure("[tool.shapecheck]\nstrict = true", "pyproject.toml")
    assert command("models").status == 1
    assert command("models", "--no-strict").status == command("models", "--no-config").status == 0
    monkeypatch.chdir("models")
    assert command("a.onnx").status == 1


def test_nearest_file_wins_and_the_search_ends_at_the_repository(command, model):
    configure("dims = {n = 1}")
    paths = [model("good", path) for path in ("a.onnx", "own/b.onnx", "other/c.onnx")]
    configure("dims = {n = 2}", "own/shapecheck.toml")
    configure("[tool.ruff]", "other/pyproject.toml")
    assert list(input_shapes(command(*paths, "--format=json")).values()) == [[1, 4], [2, 4], [1, 4]]


def test_search_does_not_leave_the_repository(command, model, monkeypatch):
    configure("strict = true")
    model("frozen", "inner/a.onnx")
    Path("inner/.git").mkdir()
    monkeypatch.chdir("inner")
    assert command("a.onnx").status == 0


def test_globs_and_layers(command, model):
    for path in "a.onnx", "m/a.onnx", "m/b.onnx", "m/deep/c.onnx", "drafts/d.onnx":
        model("good", path)
    configure("""
        exclude = ["drafts"]
        models."m/**/*.onnx".dims.n = 2
        models."m/*.onnx".dims.n = 3
        models."a.onnx".dims.n = 4
    """)
    sizes = {path: shape[0] for path, shape in input_shapes(command(".", "--format=json")).items()}
    assert sizes == {"a.onnx": 4, "m/a.onnx": 4, "m/b.onnx": 3, "m/deep/c.onnx": 2}
    assert input_shapes(command("a.onnx", "--dim", "n=9", "--format=json")) == {"a.onnx": [9, 4]}
    assert command("drafts/d.onnx").status == 0


def test_ranges_and_expectations(command, model):
    path = model("encoder")
    configure('[models."*.onnx"]\nsupports.seq = [1, 600]\nexpect.pooled = "batch,16:float32"')
    assert "unsupported-range" in command(path).out
    for flags in "--supports=seq=1..512", "--dim=seq=8", "--shape=input_ids=2,8":
        assert command(path, flags).status == 0
    assert command(path, "--dim=seq=8", "--expect=pooled=1,16").status == 1
    assert command("cost", path).status == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("strct = true", "did you mean 'strict'"),
        ('strict = "yes"', "true or false"),
        ('ignore = ["frozen-axes"]', "did you mean 'frozen-axis'"),
        ('ignore = "frozen-axis"', "must be like"),
        ('ignore = ["internal-error"]', "cannot be ignored"),
        ("dims.seq = true", "dims.seq must be like"),
        ("dims.sq = 1", "did you mean 'seq'"),
        ('expect.hiden = "1"', "did you mean 'hidden'"),
        ('expect.past.key = "1"', "needs quotes"),
        ('models."encoder.onnx".support.seq = "1..2"', "did you mean 'supports'"),
        ('models."encodr.onnx".strict = true', "did you mean 'encoder.onnx'"),
        ("[models.encoder.onnx]\nstrict = true", "needs quotes"),
        ('models."../*.onnx".strict = true', "inside this file's folder"),
        ("strict = ", "shapecheck.toml: "),
    ],
)
def test_a_mistake_cannot_turn_a_check_off(command, model, text, cause):
    configure(text)
    done = command(model("encoder"))
    assert done.refused(cause, "shapecheck.toml"), done


def test_misspelt_table_and_two_files(command, model):
    configure("[tool.shape-check]\nstrict = true", "pyproject.toml")
    assert command(model("good")).refused("did you mean [tool.shapecheck]")
    configure("[tool.shapecheck]", "pyproject.toml")
    configure("")
    assert command("good.onnx").refused("keep one")


def test_optional_models_may_be_absent(command, model):
    configure('[models."build/*.onnx"]\noptional = true\nstrict = true')
    assert command(model("frozen")).status == 0
    assert command(model("frozen", "build/a.onnx")).status == 1


def test_only_a_named_file_runs_code(command, model):
    Path("rules.py").write_text("open('ran', 'w').close()")
    configure('rules = ["rules.py"]')
    assert command(model("good")).refused("--config") and not Path("ran").exists()
    assert command("good.onnx", "--config", "shapecheck.toml").status == 0 and Path("ran").exists()


def test_encodings(command, model):
    Path("shapecheck.toml").write_text("# é\nstrict = true\n", "utf-8-sig", newline="\r\n")
    assert command(model("frozen")).status == 1
    Path("shapecheck.toml").write_text("strict = true\n", "utf-16")
    assert command("frozen.onnx").refused("not UTF-8")
