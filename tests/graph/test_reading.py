import io
import os
import random
import tracemalloc

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper, numpy_helper
from text_models import codes, parse, run

from shapecheck import ShapecheckError, UnreadableModel, check
from shapecheck.graph import Model, files, wire

LOOKUP = "(int64[n] ids) => (float[?,?] y) { rows = Gather (table, ids)\n y = Reshape (rows, target) }"


def lookup(rows=40_000):
    model = parse(LOOKUP)
    table = np.arange(rows * 32, dtype=np.float32).reshape(rows, 32)
    model.graph.initializer.extend(
        [numpy_helper.from_array(table, "table"), numpy_helper.from_array(np.array([-1, 8]), "target")]
    )
    return model


def save_external(model, path):
    path.parent.mkdir(exist_ok=True)
    onnx.save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    return path


@pytest.mark.parametrize("form", ["path", "bytes", "proto", "external"])
def test_large_weights_are_not_read(form, tmp_path):
    model = lookup()
    onnx.save(model, path := tmp_path / "model.onnx")
    source = {"path": path, "bytes": path.read_bytes(), "proto": model}.get(form) or save_external(model, path)
    check(parse("(float[n] x) => (float[n] y) { y = Relu (x) }"))
    tracemalloc.start()
    report = check(source)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert str(report.types["y"]) == "float32[4 * n, 8]"
    assert peak < 1_000_000 < 40_000 * 32 * 4
    assert report.typed.source.array(report.typed.source.graph.initializers["table"])[-1, -1] == 40_000 * 32 - 1


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="counts descriptors as Linux lists them")
def test_weights_hold_no_file_descriptor(tmp_path):
    model = lookup(8)
    model.graph.initializer.extend(numpy_helper.from_array(np.full(4096, i, np.float32), f"w{i}") for i in range(200))
    onnx.save(model, tmp_path / "model.onnx")
    read, before = Model(tmp_path / "model.onnx"), len(os.listdir("/proc/self/fd"))
    arrays = [read.array(read.graph.initializers[f"w{i}"]) for i in range(200)]
    assert [array[-1] for array in arrays] == list(range(200))
    assert len(os.listdir("/proc/self/fd")) <= before


def test_a_missing_weights_file_does_not_stop_a_check(tmp_path):
    path = save_external(lookup(), tmp_path / "model.onnx")
    (tmp_path / "weights.bin").unlink()
    report = check(path)
    assert report.ok
    assert str(report.types["rows"]) == "float32[n, 32]"


def test_the_symlinked_layout_of_a_model_cache_works(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    save_external(lookup(), blobs / "0a1b")
    (blobs / "weights.bin").rename(blobs / "2c3d")
    snapshot.mkdir()
    (snapshot / "model.onnx").symlink_to("../blobs/0a1b")
    (snapshot / "weights.bin").symlink_to("../blobs/2c3d")
    assert str(check(snapshot / "model.onnx").types["y"]) == "float32[4 * n, 8]"


@pytest.mark.parametrize("location", ["../weights.bin", "absolute", "link.bin"])
def test_external_data_outside_the_folder_is_never_read(location, tmp_path):
    model = onnx.load(save_external(lookup(8), tmp_path / "model.onnx"), load_external_data=False)
    (folder := tmp_path / "inner").mkdir()
    (folder / "link.bin").symlink_to(tmp_path / "weights.bin")
    for tensor in model.graph.initializer:
        tensor.external_data[0].value = str(tmp_path / "weights.bin") if location == "absolute" else location
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    report = check(folder / "model.onnx")
    assert codes(report) == ["bad-tensor"] * 2
    assert "outside the model's folder" in report.errors[0].message
    assert report.typed.facts["target"].value is None


@pytest.mark.parametrize("rows", [8, 40_000])
def test_saving_keeps_weights_and_metadata(rows, tmp_path):
    model = lookup(rows)
    model.doc_string, model.graph.doc_string = "about the model", "about the graph"
    helper.set_model_props(model, {"licence": "MIT"})
    model.graph.value_info.append(helper.make_tensor_value_info("rows", onnx.TensorProto.FLOAT, [1, 1], "stale"))
    onnx.save(model, path := tmp_path / "model.onnx")
    before = model.SerializeToString()
    assert check(model).to_onnx().graph.initializer == model.graph.initializer
    assert model.SerializeToString() == before

    check(path).save(path)
    saved = onnx.load(path)
    assert check(path).diagnostics == []
    assert helper.printable_type(saved.graph.value_info[0].type) == "FLOAT, nx32"
    assert saved.graph.value_info[0].doc_string == "stale"
    assert run(str(path), {"ids": np.array([1])})[0].shape == (4, 8)
    for copy in (saved, model):
        del copy.graph.value_info[:], copy.graph.output[:]
    assert saved == model


def test_external_data_is_valid_from_a_new_folder(tmp_path):
    report = check(save_external(lookup(8), tmp_path / "old" / "model.onnx"))
    (tmp_path / "new").mkdir()
    for _ in range(2):
        report.save(tmp_path / "new" / "typed.onnx")
    assert onnx.load(tmp_path / "new" / "typed.onnx").graph.initializer[0].raw_data[4:8] == np.float32(1).tobytes()


@pytest.mark.parametrize("target", ["new/typed.onnx", "old/weights.bin", "absent/typed.onnx", "new"])
def test_a_failed_save_damages_nothing(target, tmp_path):
    report = check(save_external(lookup(8), tmp_path / "old" / "model.onnx"))
    (tmp_path / "new").mkdir()
    (tmp_path / "new" / "weights.bin").write_bytes(b"another model's")
    (tmp_path / "new" / "typed.onnx").write_bytes(b"earlier")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    with pytest.raises(ShapecheckError, match="cannot write"):
        report.save(tmp_path / target)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_old_ir_versions_load():
    model = parse(
        "(float[n,3] x, float[3] b) => (float[?,?] y) <float[3] b = {1,2,3}> { y = Add <broadcast = 1> (x, b) }"
    )
    model.ir_version = 1
    del model.opset_import[:]
    model.graph.node[0].attribute[0].ClearField("type")
    report = check(model)
    assert (report.inputs, str(report.types["y"]), report.diagnostics) == (["x"], "float32[n, 3]", [])


def scattered_weights(rng):
    """Tensors of every storage form, wherever a model can hold one."""

    def tensor(name):
        dtype = rng.choice([np.float32, np.float16, np.int64, np.uint8, np.float64, np.bool_])
        array = (np.arange(rng.choice([0, 3, 40, 700])) % 7).astype(dtype)
        if rng.random() < 0.5:
            return numpy_helper.from_array(array, name)
        return helper.make_tensor(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape, array.tolist())

    def constants(prefix):
        return [helper.make_node("Constant", [], [f"{prefix}{i}"], value=tensor("")) for i in range(rng.randrange(3))]

    branch = helper.make_graph(constants("inner"), "branch", [], [], [tensor("nested")])
    nodes = [*constants("outer"), helper.make_node("If", ["c"], ["y"], then_branch=branch, else_branch=branch)]
    graph = helper.make_graph(nodes, "g", [], [], [tensor(f"w{i}") for i in range(3)], "d" * rng.randrange(300))
    return helper.make_model(graph, functions=[helper.make_function("local", "f", [], [], constants("f"), [])])


def all_tensors(message):
    for field, value in message.ListFields():
        for item in (value if hasattr(value, "extend") else [value]) if field.message_type else []:
            yield from [item] if isinstance(item, onnx.TensorProto) else all_tensors(item)


@pytest.fixture
def skim_everything(monkeypatch):
    monkeypatch.setattr(files, "SMALL_FILE", 0)
    monkeypatch.setattr(wire, "LARGE", 64)
    monkeypatch.setattr(wire, "_GLIMPSE", 32)
    monkeypatch.setattr(wire, "_WINDOW", 100)


@given(seed=st.integers(0, 2**32))
def test_skimming_agrees_with_protobuf(skim_everything, seed):
    whole = scattered_weights(random.Random(seed))
    model = Model(whole.SerializeToString())
    for ours, theirs in zip(all_tensors(model.file.proto), all_tensors(whole), strict=True):
        np.testing.assert_array_equal(model.array(ours), numpy_helper.to_array(theirs), strict=True)
        ours.CopyFrom(theirs)
    assert model.file.proto == whole


@given(seed=st.integers(0, 2**32))
def test_skimming_damaged_bytes_keeps_what_protobuf_reads(skim_everything, seed):
    rng = random.Random(seed)
    data = bytearray(scattered_weights(rng).SerializeToString())
    for _ in range(rng.randrange(1, 4)):
        data[rng.randrange(len(data))] = rng.randrange(256)
    try:
        ours = Model(bytes(data)).file.proto
        theirs = onnx.load_model_from_string(bytes(data))
    except (UnreadableModel, files.DecodeError):  # protobuf also reads the weights that we step over
        return
    assert [node.output for node in ours.graph.node] == [node.output for node in theirs.graph.node]
    assert [(t.name, t.dims, t.data_type) for t in all_tensors(ours)] == [
        (t.name, t.dims, t.data_type) for t in all_tensors(theirs)
    ]


def test_every_truncation_is_noticed():
    data = lookup(1).SerializeToString()
    graph_end = next(end for number, _, _, end in wire.fields(io.BytesIO(data), 0, len(data)) if number == 7)
    for length in range(1, graph_end + 1):
        with pytest.raises(UnreadableModel, match="truncated"):
            check(data[:length])
