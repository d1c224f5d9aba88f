"""Data that does not match its tensor is an error, wherever it lies."""

import os
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from stored_models import PLACES, holding, move_out, vector, write

from shapecheck import check

pytestmark = pytest.mark.usefixtures("folder")


def errors(model):
    return {error.code for error in check(write(model)).errors}


def external(location="w.bin", **entries):
    Path("w.bin").write_bytes(move_out(tensor := vector(), location, **entries))
    return tensor


@pytest.mark.parametrize("place", PLACES)
def test_a_short_weights_file_is_an_error_and_an_absent_one_is_not(place, command):
    model = holding(external(), place)
    assert errors(model) == set()
    os.truncate("w.bin", 15_999)
    assert errors(model) == {"bad-tensor"}
    status, text = command("m.onnx")
    assert status == 1 and "'w.bin' is too short" in " ".join(text.split())
    os.remove("w.bin")
    assert errors(model) == set()


def test_each_tensor_of_a_file_is_held_to_its_own_place():
    model = holding(external())
    move_out(second := vector(), "w.bin", offset="8")
    second.name = "second"
    model.graph.initializer.append(second)
    assert ["second" in error.message for error in check(write(model)).errors] == [True]


@pytest.mark.parametrize("is_present", [True, False])
@pytest.mark.parametrize("key", ["offset", "length"])
@pytest.mark.parametrize("number", ["-8", "abc", "", "1.5", "1e3", "0x10", "\u0660", str(2**63), "9" * 5000], ids=len)
def test_a_malformed_offset_or_length_is_an_error(key, number, is_present):
    assert errors(holding(external("w.bin" if is_present else "absent.bin", **{key: number}))) == {"bad-tensor"}


def test_a_folder_is_no_weights_file():
    os.mkdir("d")
    assert errors(holding(external("d"))) == {"bad-tensor"}


def test_a_git_lfs_pointer_stands_for_absent_weights():
    model = holding(external())
    Path("w.bin").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 16000\n")
    assert errors(model) == set()


def test_a_location_may_pass_through_a_subfolder():
    for name in ("d", "out"):
        os.mkdir(name)
    assert errors(holding(external("d/../w.bin"))) == set()
    check("m.onnx").save("out/m.onnx")
    assert Path("out/d/../w.bin").read_bytes() == Path("w.bin").read_bytes()
    assert errors(holding(external("d/../../w.bin"))) == {"bad-tensor"}
    os.symlink("/", "away")
    assert errors(holding(external("away/../w.bin"))) == {"bad-tensor"}


@pytest.mark.parametrize("surplus", [-1, 0, 1])
@pytest.mark.parametrize("kind", ["FLOAT", "DOUBLE", "INT32", "INT64", "UINT64", "FLOAT16", "STRING", "COMPLEX64"])
def test_values_are_counted_in_a_large_file(kind, surplus):
    dtype = getattr(TensorProto, kind)
    values = [b"abc"] * 9000 if kind == "STRING" else list(range(9000))
    model = holding(good := helper.make_tensor("good", dtype, [9000], values), large=True)
    model.graph.initializer.append(good)
    tensor = model.graph.initializer[-1]
    tensor.name, tensor.dims[0] = "held", 9000 - surplus
    model.graph.initializer.append(tensor)  # the same dims as the last, and the right number of values
    model.graph.initializer[-1].CopyFrom(helper.make_tensor("like", dtype, tensor.dims, values[:1] * tensor.dims[0]))
    model.graph.initializer.reverse()
    assert ["'held'" in error.message for error in check(write(model)).errors] == [True] * abs(surplus)


@pytest.mark.parametrize("place", PLACES)
def test_values_are_counted_in_every_place(place):
    tensor = helper.make_tensor("held", TensorProto.INT64, [9000], range(9000))
    assert errors(holding(tensor, place, large=True)) == set()
    del tensor.int64_data[-1]
    assert errors(holding(tensor, place, large=True)) == {"bad-tensor"}


def test_values_in_the_wrong_field_do_not_count():
    tensor = TensorProto(name="held", data_type=TensorProto.FLOAT, dims=[9000], int32_data=range(9000))
    assert errors(holding(tensor, large=True)) == {"bad-tensor"}


def test_a_sparse_tensor_needs_an_index_for_each_value():
    model = holding(vector(), "sparse values")
    model.graph.sparse_initializer[0].indices.CopyFrom(numpy_helper.from_array(np.arange(5)))
    assert errors(model) == {"bad-tensor"}
