"""`shapecheck run` and `shapecheck emit`."""

import importlib
import sys

import numpy as np
import onnx
import pytest
import torch
from programs import BACKENDS, by_onnxruntime, model_of, real

from shapecheck.cli import main

TEXT = """g (float[batch, 4, h, 8] x, float[batch, 1] gain) => (float[batch, n] file) {
    c = Conv(x, filters) size = Shape<end = 1>(x) t = Concat<axis = 0>(size, rest)
    flat = Reshape(c, t) file = Mul(flat, gain)
}"""
MODEL = model_of(TEXT, filters=real(2, 4, 3, 3), rest=[-1])
FEEDS = {"x": real(2, 4, 5, 8), "gain": real(2, 1)}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    onnx.save(MODEL, "m.onnx")
    np.save("x.npy", FEEDS["x"])
    np.savez("all.npz", **FEEDS)
    np.savez("gain.npz", gain=FEEDS["gain"])
    yield
    for name in [name for name in sys.modules if name.startswith("emitted")]:
        del sys.modules[name]


@pytest.mark.parametrize("words", ["--input all.npz", "--input x=x.npy --input gain.npz --backend torch --checked"])
def test_run_writes_the_outputs(words, capsys):
    assert main(["run", "m.onnx", "-o", "out.npz", *words.split()]) == 0
    assert capsys.readouterr().out == "file  float32[2, 36]\n"
    with np.load("out.npz") as written:
        np.testing.assert_allclose(written["file"], by_onnxruntime(MODEL, FEEDS)[0], atol=1e-5)


@pytest.mark.parametrize(
    ("words", "shape"), [("--dim batch=3 --dim h=4", "3, 24"), ("--input x=x.npy", "2, 36"), ("", "2, 12")]
)
def test_random_inputs_meet_the_requirements(words, shape, capsys):
    assert main(["run", "m.onnx", "--random", *words.split()]) == 0
    assert f"[{shape}]" in capsys.readouterr().out


def test_sequences_and_narrow_types_pass_through_files():
    text = """g (seq(float[n]) items, bfloat16[1] x) => (seq(float[n]) y, bfloat16[1] z) {
        y = Identity(items) z = Neg(x)
    }"""
    onnx.save(model_of(text, 24), "m.onnx")
    np.savez("in.npz", x=np.float32([4]), **{"items/0": np.float32([1, 2]), "items/1": np.float32([3])})
    assert main(["run", "m.onnx", "--input", "in.npz", "-o", "out.npz"]) == 0
    with np.load("out.npz") as written:
        assert {name: array.tolist() for name, array in written.items()} == {"y/0": [1, 2], "y/1": [3], "z": [-4]}


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("--input x=x.npy", 2, "no value for 'gain'"),
        ("--input x=absent.npy", 2, "cannot read 'absent.npy'"),
        ("--input x=m.onnx", 2, "not a whole .npy"),
        ("--input x.npy", 2, "say which input"),
        ("--input gains=x.npy", 2, "did you mean 'gain'"),
        ("--input all.npz --input gain.npz", 2, "given twice"),
        ("--input all.npz -o all.npz", 2, "would overwrite"),
        ("--input all.npz --device cuda", 2, "use the torch backend"),
        ("--input x=x.npy --input gain=x.npy", 1, "must have rank 2"),
    ],
)
def test_run_names_what_is_wrong(words, status, message, capsys):
    assert main(["run", "m.onnx", *words.split()]) == status
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_emitted_package_runs_without_the_model(backend, tmp_path):
    for _ in range(2):
        assert main(["emit", "m.onnx", "--backend", backend, "-o", "emitted"]) == 0
    (tmp_path / "m.onnx").unlink()
    importlib.invalidate_caches()
    model = importlib.import_module("emitted").Model()
    expected = by_onnxruntime(MODEL, FEEDS)[0]
    np.testing.assert_allclose(model(FEEDS["x"], gain=FEEDS["gain"]), expected, atol=1e-5)
    np.testing.assert_allclose(model.general().run(FEEDS)["file"], expected, atol=1e-5)


def test_the_torch_package_is_a_module(tmp_path):
    main(["emit", "m.onnx", "--backend", "torch", "-o", "emitted"])
    importlib.invalidate_caches()
    model, stored = importlib.import_module("emitted").Model(), (tmp_path / "emitted/weights.bin").read_bytes()
    inputs = [torch.from_numpy(array) for array in FEEDS.values()]
    before = model(*inputs)
    model.load_state_dict({name: 2 * weight for name, weight in model.state_dict().items()})
    torch.testing.assert_close(model(*inputs), 2 * before)
    assert (tmp_path / "emitted/weights.bin").read_bytes() == stored
    assert model.to("meta")(*inputs).device.type == "meta"


def test_emit_leaves_other_folders_alone(tmp_path, capsys):
    assert main(["emit", "m.onnx", "-o", "."]) == 2
    assert "not empty" in capsys.readouterr().err
    assert not (tmp_path / "model.py").exists()


def test_the_seed_may_be_zero():
    assert main(["run", "m.onnx", "--random", "--seed", "0"]) == 0
