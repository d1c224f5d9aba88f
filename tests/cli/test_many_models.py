import os
import sys
from pathlib import Path

import pytest


def test_order_is_stable_and_a_bad_file_stops_nothing(command, model):
    for index in range(70):
        model("clash" if index == 40 else "good", f"zoo/{index % 3}/{index:02}.onnx")
    Path("zoo/0/00.onnx").write_bytes(b"")
    serial, parallel = (command("zoo", "--jobs", jobs) for jobs in (1, 3))
    assert serial == parallel and serial.refused("00.onnx: the file is empty")
    assert serial.out.endswith("70 models: 68 passed, 1 failed, 1 could not be checked\n")
    names = [report["model"] for report in command("zoo", "--format", "json").json]
    assert names == sorted(names) and len(names) == 70


def test_named_files_keep_their_order_and_are_checked_once(command, model):
    done = command(model("good", "b.onnx"), "--format", "json", model("clash", "a.onnx"), "./b.onnx", ".")
    assert done.status == 1 and [report["model"] for report in done.json] == ["b.onnx", "a.onnx"]


def test_folder_search_takes_models_in_every_form_and_nothing_else(command, model):
    names = ["UPPER.ONNX", "a.json", "b.onnxtxt", "c.textproto", "d é.onnx"]
    for name in [*names, ".cache/e.onnx", "env/f.onnx", "node_modules/g.onnx"]:
        model("good", name)
    Path("env/pyvenv.cfg").touch()
    Path("config.json").write_text('{"hidden_size": 4, "ir_version": 10}')
    Path("config.pbtxt").write_text('name: "served"\nplatform: "onnxruntime_onnx"\n')
    done = command(".", "--format", "json")
    assert done.status == 0 and [report["model"] for report in done.json] == names


def test_text_model_with_a_bom_and_crlf(command, model):
    path = Path(model("good", "m.onnxtxt"))
    clean = command(path)
    path.write_text(path.read_text(), "utf-8-sig", newline="\r\n")
    assert command(path) == clean


def test_finding_no_model_is_not_a_pass(command, model):
    Path("empty").mkdir()
    assert command("empty").refused("found no model in empty")
    assert command(model("good"), "empty").refused("found no model in empty")
    assert command().refused("MODEL")


@pytest.mark.skipif(sys.platform != "linux", reason="only a forked worker inherits the patch")
def test_worker_that_dies_is_blamed_on_its_model(command, model, monkeypatch):
    from shapecheck.report.check import check

    for index in range(8):
        model("good", f"{index}.onnx")
    monkeypatch.setattr(
        "shapecheck.report.check.check", lambda path, **options: os._exit(9) if path == "3.onnx" else check(path)
    )
    done = command(".", "--jobs", 2, "--format", "json")
    assert done.refused("3.onnx", "died") and [report["status"] for report in done.json] == [0, 0, 0, 2, 0, 0, 0, 0]
