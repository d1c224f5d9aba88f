import re
import shlex
from pathlib import Path

import pytest

MANIFEST = (Path(__file__).parents[2] / ".pre-commit-hooks.yaml").read_text()
HOOKS = {hook["id"]: hook for text in MANIFEST.split("\n\n") if (hook := dict(re.findall(r"(\w+): (.*)", text)))}


@pytest.mark.parametrize(
    ("hook", "triggers"),
    [("shapecheck", ["a.onnx", "b.ONNXTXT"]), ("shapecheck-all", ["a.onnx", "b.ONNXTXT", "c.json", "pyproject.toml"])],
)
def test_hook_runs_on_the_right_files(command, model, hook, triggers):
    files = ["a.onnx", "b.ONNXTXT", "a.onnx.data", "c.json", "pyproject.toml", "train.py"]
    assert [file for file in files if re.search(HOOKS[hook]["files"], file)] == triggers
    words = shlex.split(HOOKS[hook]["entry"])[1:] + ["a.onnx"] * ("pass_filenames" not in HOOKS[hook])
    for graph, status in ("good", 0), ("clash", 1):
        model(graph, "a.onnx")
        assert command(*words).status == status
