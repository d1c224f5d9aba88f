"""What users stored with each release still opens whole. The files under stored/ are never edited."""

import json
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest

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
