"""What users stored with each release still opens whole. The files under stored/ are never edited."""

import importlib.util
import json
import sys
from importlib.resources import files
from pathlib import Path

import jsonschema
import numpy as np
import pytest

import shapecheck
from shapecheck.cli import main

RELEASES = sorted((Path(__file__).parent / "stored").iterdir())
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def test_configuration_and_annotated_model(release, monkeypatch):
    monkeypatch.chdir(release)
    assert main(["annotated.onnx", "--config", "shapecheck.toml"]) == 0


def test_json_report(release, monkeypatch, capsys):
    monkeypatch.chdir(release)
    stored = json.loads(Path("report.json").read_text())
    jsonschema.validate(
        stored, json.loads(files("shapecheck.report.formats").joinpath("report.schema.json").read_text())
    )
    main(["annotated.onnx", "--no-config", "--format", "json"])
    current = json.loads(capsys.readouterr().out)
    assert stored.keys() <= current.keys()
    assert (current["tensors"], current["diagnostics"]) == (stored["tensors"], [])


@pytest.mark.parametrize("package", ["emitted_numpy", "emitted_torch"])
def test_emitted_package(release, package, monkeypatch):
    """Attention, a convolution, an If and a Loop. Each run's file has its inputs, and ONNX Runtime's outputs."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    spec = importlib.util.spec_from_file_location(f"{package}_{len(sys.modules)}", release / package / "__init__.py")
    monkeypatch.setitem(sys.modules, spec.name, module := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(module)
    model = module.Model()
    for name in "run_0.npz", "run_1.npz":
        with np.load(release / name) as stored:
            feeds = {name: stored[name] for name in model.INPUTS}
            for results in model.run(feeds), model.general().run(feeds):
                assert results.keys() == stored.keys() - feeds.keys()
                for output, result in results.items():
                    np.testing.assert_allclose(result, stored[output], rtol=1e-4, atol=1e-5, strict=True)
    with pytest.raises(shapecheck.ShapeError, match="requires seq <= 12, but seq = 13"):
        model.run(feeds | {"ids": np.zeros((2, 13), np.int64)})
    with pytest.raises(shapecheck.ShapeError, match=r"must be \[1, 2, 6, 6\]"):
        model.run(feeds | {"ids": np.zeros((1, 3), np.int64)})
