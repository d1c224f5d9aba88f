"""Every suggested command works when it is pasted into a shell."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ODD = 'g (float[n, 4] x) => (y) { "{0}" = acme.Odd(x)  y = Relu("{0}") }'
SHAPELESS = 'g (float[] "-in put") => (y) { y = Softmax<axis = 2>("-in put") }'
AWKWARD_PATHS = ["it's a $model.onnx", "./-dash.onnx", "./cost"]


def hints(done):
    return re.findall(r"`(shapecheck [^`]*)`", done.out + done.err)


@pytest.fixture
def paste(command):
    def run(done):
        (hint,) = hints(done)
        return command(*shlex.split(hint)[1:])

    return run


@pytest.mark.parametrize("path", AWKWARD_PATHS)
def test_repairing(command, model, paste, path):
    model("stale", path)
    kept = Path(os.path.splitext(path)[0] + ".typed.onnx")
    kept.write_text("someone's work")
    assert paste(command(path)).status == 0
    assert kept.read_text() == "someone's work" and command(f"./{kept.stem}2.onnx").status == 0


def test_no_repair_is_offered_where_nothing_would_be_written(command, model):
    done = command(model("g (float[n, 4] x, float[5] w) => (float[n, 5] y, z) { y = Relu(x)  z = Add(x, w) }"))
    assert "false-declaration" in done.out and hints(done) == []


@pytest.mark.parametrize("name", ["t", "a b'c;$d", "-t", "onnx::Add_5"])
def test_explaining_an_unknown_and_then_giving_it_a_shape(command, model, paste, name):
    explained = paste(command(model(ODD.replace("{0}", name))))
    assert explained.status == 0 and "there is no rule for acme.Odd" in explained.out
    restored = paste(explained)
    assert restored.status == 0 and "[d0, d1]" in restored.out and hints(restored) == []


def test_the_shape_that_is_offered_has_a_rank_that_works(command, model, paste):
    assert "float32[d0, d1, d2]" in paste(command("explain", model(SHAPELESS), "y")).out


def test_a_hint_repeats_the_flags_that_led_to_it(command, model, paste):
    Path("shapecheck.toml").write_text("no such key = 1")
    done = command(model("good"), "--no-config", "--shape", "x=rows,4", "--dim=rows=7", "--expect", "y=8,4")
    assert "float32[7, 4]" in paste(done).out


def test_listing_the_tensors(command, model, paste):
    assert paste(command("explain", model("good", "a b.onnx"))).status == 0


def test_a_hint_is_not_wrapped_and_a_real_shell_takes_it(command, model, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    (hint,) = hints(command(model("stale", AWKWARD_PATHS[0])))
    pasted = hint.replace("shapecheck", f"{shlex.quote(sys.executable)} -m shapecheck", 1)
    assert "\n" not in hint and subprocess.run(pasted, shell=True, capture_output=True).returncode == 0


@pytest.mark.parametrize("flags", [[], ["--shape", "x=batch,4"]])
def test_unfreezing(command, model, paste, flags):
    fixed = "g (float[2, 4] x) => (float[2, 4] y) <int64[2] s = {2, 4}> { y = Reshape(x, s) }"
    assert paste(command(model(fixed if flags else "frozen", "m.onnx"), *flags)).status == 0
    assert command("m.batched.onnx", "--shape", "x=3,4").status == 0


def test_unfreezing_is_offered_for_the_first_axis_alone(command, model):
    done = command(model("g (float[2, n] x, float[4, 3] w) => (y) { y = MatMul(x, w) }"))
    assert "frozen-axis" in done.out and "unfreeze" not in done.out


def test_a_long_path_is_spelt_once(command, model, paste):
    done = command(model("stale", f"{'deep/' * 20}stale.onnx"))
    assert max(map(len, done.out.splitlines())) <= 200
    assert paste(done).status == 0 and command("stale.typed.onnx").status == 0


@pytest.mark.parametrize(
    "words",
    [
        ["run"],
        ["run", "--input", "a b.npy", "--random"],
        ["cost", "--memory", "1GiB"],
        ["cost", "--memory=1GiB", "--solve=n"],
    ],
)
def test_flags_that_are_offered(command, model, words):
    path = model('g (float[n, "the width"] x, float[m] z) => (y, v) { y = Relu(x)  v = Relu(z) }')
    np.save("a b.npy", np.zeros((2, 3), np.float32))
    (flags,) = re.findall("`(--[^`]*)`", command(*words, path).err)
    others = [word for word in words if word not in ("--input", "a b.npy")]
    assert command(*others, path, *shlex.split(flags)).status == 0


def test_the_nearest_sizes_go_with_the_given_value(command, model):
    path = model("""g (float[1, 1, n] x, int64 rate) => (y) <int64 high = {16000}> { is_high = Equal(rate, high)
        y = If(is_high) <then_branch = t () => (a) <float[1, 1, 8] w = {0, 0, 0, 0, 0, 0, 0, 0}> { a = Conv(x, w) },
                         else_branch = e () => (b) <float[1, 1, 4] v = {0, 0, 0, 0}> { b = Conv(x, v) }> }""")
    for size in 3, 5:
        out = command(path, "--value", "rate=16000", "--dim", f"n={size}").out
        assert f"the model requires n >= 8, but n = {size}" in out and "nearest sizes that work: n = 8\n" in out


@pytest.mark.parametrize("shape", ["1,3,250,256", "1,3,250,255"])
def test_the_nearest_sizes_work(command, model, shape):
    path = model("unet")
    (offer,) = re.findall("nearest sizes that work: (.*)", command(path, "--shape", f"image={shape}").out)
    for choice in offer.split("; or "):
        sizes = dict(zip(["height", "width"], shape.split(",")[2:])) | dict(re.findall(r"(\w+) = (\d+)", choice))
        assert command(path, "--shape", "image=1,3,{height},{width}".format(**sizes)).status == 0
