"""A written model has all that the original had, or is refused."""

import os
import tracemalloc
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from stored_models import PLACES, contents, holding, move_out, vector, write

from shapecheck import LimitExceeded, check
from shapecheck.graph import Model, writing
from shapecheck.graph.traversal import all_tensors

pytestmark = pytest.mark.usefixtures("folder")
TEXT = ["onnxtxt", "textproto", "json"]


def weights_of(model):
    return [(t.name, t.data_type, t.dims[:], numpy_helper.to_array(t).tobytes()) for t in all_tensors(model)]


@pytest.mark.parametrize("place", PLACES)
def test_external_data_of_every_tensor_is_carried_along(place):
    for name in ("data", "out"):
        os.mkdir(name)
    Path("data/w.bin").write_bytes(move_out(tensor := vector(), "data/w.bin"))
    check(write(holding(tensor, place))).save("out/m.onnx")
    assert Path("out/data/w.bin").read_bytes() == Path("data/w.bin").read_bytes()


@pytest.mark.parametrize(
    "tensor", [vector(), helper.make_tensor("held", TensorProto.INT64, [9000], range(9000))], ids=["raw", "typed"]
)
@pytest.mark.parametrize("place", PLACES)
def test_skimmed_weights_come_back_wherever_they_stand(place, tensor):
    model = holding(tensor, place, large=True)
    model.MergeFromString(b"\xfa\x07\x03new")  # a field that ONNX does not define
    source = Model(write(model)).file
    assert source.proto.ByteSize() < 10_000
    writing.save(source, source.proto, Path("out.onnx"))
    assert Path("out.onnx").read_bytes() == Path("m.onnx").read_bytes()
    assert writing.with_weights(source, source.proto) == model


def test_skimmed_weights_may_be_moved_renamed_repeated_and_replaced():
    def edited(proto):
        copy = onnx.ModelProto()
        copy.CopyFrom(proto)
        held, ballast = copy.graph.initializer
        for place in ("branch", "function"):
            PLACES[place](copy, held)
        held.name, held.dims[:], ballast.dims[:], ballast.raw_data = "renamed", [2, 1000], [1], bytes(4)
        return copy

    model = holding(vector(), large=True)
    source = Model(write(model)).file
    writing.save(source, edited(source.proto), Path("out.onnx"))
    assert onnx.load("out.onnx") == writing.with_weights(source, edited(source.proto)) == edited(model)


def test_saving_takes_no_memory_for_the_weights():
    report = check(write(holding(numpy_helper.from_array(np.zeros(10_000_000, "f"), "held"))))
    tracemalloc.start()
    report.save("out.onnx")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000_000 < os.path.getsize("out.onnx")


@pytest.mark.parametrize("suffix", ["onnx", *TEXT])
def test_a_model_too_large_for_protobuf_is_refused(suffix, monkeypatch):
    report = check(write(holding(vector(), large=True)))
    monkeypatch.setattr(writing, "MAX_MODEL_BYTES", os.path.getsize("m.onnx") - 100)
    with pytest.raises(LimitExceeded, match="2 GiB"):
        report.save(f"out.{suffix}")
    assert not Path(f"out.{suffix}").exists()


@pytest.mark.parametrize("suffix", TEXT)
@pytest.mark.parametrize("dtype", sorted(set(TensorProto.DataType.values()) - {0, TensorProto.STRING}))
def test_a_text_form_holds_the_weights_or_is_refused(dtype, suffix, command):
    values = np.array([1, 1 / 3, 1e-40, 1.0000001]).astype(helper.tensor_dtype_to_np_dtype(dtype))
    model = holding(numpy_helper.from_array(values, "held"))
    model.ir_version = onnx.IR_VERSION
    write(model)
    status, text = command(f"m.onnx -o out.{suffix}")
    if status == 0:
        assert weights_of(check(f"out.{suffix}").to_onnx()) == weights_of(model)
    else:
        assert (status, suffix) == (2, "onnxtxt") and "cannot hold" in text
        assert dtype not in (TensorProto.INT64, TensorProto.INT32)
        assert not Path(f"out.{suffix}").exists()


@pytest.mark.parametrize("suffix", TEXT)
@pytest.mark.parametrize("place", PLACES)
def test_a_text_form_holds_the_graph_or_is_refused(place, suffix, command):
    write(model := holding(vector(3), place))
    status, text = command(f"m.onnx -o out.{suffix}")
    if status == 0:
        assert weights_of(check(f"out.{suffix}").to_onnx()) == weights_of(model)
    else:
        assert (status, suffix) == (2, "onnxtxt") and "cannot hold" in text
        assert place not in ("initializer", "constant", "function")
        assert not Path(f"out.{suffix}").exists()


def test_a_refused_text_form_copies_no_weights(command, folder):
    model = holding(numpy_helper.from_array(np.ones(2, ml_dtypes.int4), "narrow"), "sparse values")
    Path("w.bin").write_bytes(move_out(tensor := vector(), "w.bin"))
    model.graph.initializer.append(tensor)
    write(model)
    os.mkdir("out")
    before = contents(folder)
    assert command("m.onnx -o out/m.onnxtxt")[0] == 2
    assert contents(folder) == before


@pytest.mark.parametrize("suffix", ["onnxtxt", "textproto"])
@pytest.mark.parametrize("model", ["m.onnx", "out.{}"])
def test_a_file_with_comments_is_not_replaced(model, suffix, command, folder):
    proto = holding(vector(3))
    proto.producer_name = "it's #1"
    write(proto)
    line = f"{model.format(suffix)} -o out.{suffix}"
    assert command(f"m.onnx -o out.{suffix}")[0] == command(line)[0] == 0
    with Path(f"out.{suffix}").open("a") as file:
        file.write("\n# why it is so\n")
    before = contents(folder)
    status, text = command(line)
    assert status == 2 and "comments would be lost" in text
    assert contents(folder) == before


def test_metadata_is_not_lost_with_the_file_that_has_it(command, folder):
    Path("m.onnxtxt").write_text(
        """<ir_version: 10, opset_import: ["" : 18, "local" : 1], doc_string: "model", metadata_props: ["a" : "b"]>
        g (float[n] x) => (float[n] y) { y = local.f (x) }
        <domain: "local", opset_import: ["" : 18], doc_string: "function"> f (x) => (y) { y = Relu (x) }"""
    )
    before = contents(folder)
    if command("m.onnxtxt -o m.onnxtxt")[0] == 0:
        model = check("m.onnxtxt").to_onnx()
        assert (model.doc_string, model.metadata_props[0].value, model.functions[0].doc_string) == (
            "model",
            "b",
            "function",
        )
    else:
        assert contents(folder) == before


def test_a_new_text_file_may_leave_out_what_describes_nodes(command):
    model = holding(vector(3))
    model.graph.node[0].doc_string = "from line 3"
    write(model)
    assert command("m.onnx -o out.onnxtxt")[0] == command("m.onnx -o out.onnxtxt")[0] == 0


def test_a_link_does_not_turn_the_model_into_text(command, folder):
    os.symlink(write(holding(vector(3))), "link.json")
    before = contents(folder)
    assert command("m.onnx -o link.json")[0] == 2
    assert contents(folder) == before
