"""The notations of `--shape`, and globs there and in `--expect`."""

from pathlib import Path

import pytest

import shapecheck

IMAGE = "g (float[n, c, h, w] x) => (y) { y = Relu(x) }"
CACHE = """g (float[b, 4] ids, float[b, p] past0, float[b, q] past1) => (present0, present1, logits) {
    present0 = Concat<axis = 1>(past0, ids)  present1 = Concat<axis = 1>(past1, ids)  logits = Relu(ids)
}"""


def shapes(result, *names):
    return [result.json[0]["tensors"][name]["shape"] for name in names]


@pytest.mark.parametrize("lead", ["x=", ""])
@pytest.mark.parametrize(
    "text", ["1,3,224,224", "1x3x224x224", "(1,3,224,224)", "[1, 3, 224, 224]", "(1 x 3 x 224 x 224)"]
)
def test_notations(command, model, lead, text):
    assert shapes(command(model(IMAGE), "--format=json", "--shape", lead + text), "y") == [[1, 3, 224, 224]]


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("x:1x3x224x224", [1, 3, 224, 224]),
        ("'x':1x3x8x8", [1, 3, 8, 8]),
        ("x=Nx3x8x8", ["N", 3, 8, 8]),
        ("x=1x3xHxW", [1, 3, "H", "W"]),
        ("x=-1x3x0x10", ["n", 3, 0, 10]),
        ("x=(1), idx2, max(idx2, 2), (4)", [1, "idx2", "max(idx2, 2)", 4]),
    ],
)
def test_names_and_crosses(command, model, text, shape):
    assert shapes(command(model(IMAGE), "--format=json", f"--shape={text}"), "y") == [shape]


def test_several_shapes_as_trtexec_writes_them(command, model):
    done = command(model(CACHE), "--format=json", "--shape", "ids:2x4,past0:2x1,past1:2x0")
    assert shapes(done, "present0", "present1") == [[2, 5], [2, 4]]


def test_no_number_is_hexadecimal(command, model):
    path = model("g (float[a, b] x) => (y) { y = Relu(x) }")
    assert shapes(command(path, "--format=json", "--shape", "x=0x10"), "y") == [[0, 10]]
    for words in ["--shape", "x=1,0x10"], ["--dim", "a=0x10"], ["--dim", "a=2*0b11"], ["--expect", "y=a,0x10"]:
        assert command(path, *words).refused("decimal")


def test_a_shape_without_a_name_needs_a_single_input(command, model):
    assert command(model(CACHE), "--shape", "1x4").refused("3 inputs", "'ids'")
    assert command(model(CACHE), "--shape", "ids:1x4,past0").refused("--shape takes")


def test_a_glob_gives_way_to_a_name_and_to_a_later_layer(command, model):
    path = model(CACHE)

    def lengths(*words):
        return [shape[1] for shape in shapes(command(path, "--format=json", *words), "present0", "present1")]

    assert lengths("--shape", "past*=1,3") == [7, 7]
    assert lengths("--shape", "past1=1,0", "--shape", "past*=1,3") == [7, 4]
    Path("shapecheck.toml").write_text('shapes = { "past?" = "1x1", past1 = [1, 2] }')
    assert lengths() == [5, 6]
    assert lengths("--shape", "past*=1,3") == [7, 7]


def test_a_glob_of_expectations(command, model):
    path = model(CACHE)
    assert command(path, "--expect", "present*=b,?:float32").status == 0
    report = shapecheck.check(path, shapes={"past*": [1, "p"]}, expect={"pres*": "1,p+4", "present1": "1,p"})
    assert [error.tensor for error in report.errors] == ["present1"]


@pytest.mark.parametrize("flag", ["--shape", "--expect"])
def test_a_glob_that_matches_nothing_is_refused(command, model, flag):
    assert command(model(CACHE), flag, "cache*=1,2").refused("no tensor like 'cache*'")


def test_a_name_with_brackets_is_no_glob(command, model):
    path = model('g (float[n] "x[0]", float[m] x0) => ("y[0]", y0) { "y[0]" = Relu("x[0]")  y0 = Relu(x0) }')
    done = command(path, "--format=json", "--shape", "x[0]=3", "--expect", "y[0]=3")
    assert done.status == 0 and shapes(done, "y[0]", "y0") == [[3], ["m"]]
