"""`unfreeze` gives each sample the result that it had, or refuses."""

import numpy as np
import pytest
from frozen_models import assert_each_sample_keeps_its_result, floats, graph, ints
from text_models import run

import shapecheck


def mendable(b):
    """Models at a batch of `b`, by name."""
    x, image = f"float[{b},4,6] x", f"float[{b},2,4,4] x"
    return {
        "heads": graph(
            x,
            """a = Reshape(x, s) t = Transpose<perm=[0,2,1,3]>(a) m = Reshape(t, merged) k = Transpose<perm=[0,2,1]>(m)
            p = MatMul(m, k) masked = Add(p, mask) q = Softmax(masked) y = Reshape(q, back)""",
            ints(s=[b, 4, 2, 3], merged=[2 * b, 4, 3], back=[b, 2, 4, 4]),
            floats("mask", 2, 4, 4, repeats=b),
        ),
        "sequence first": graph(
            x,
            """t = Transpose<perm=[1,0,2]>(x) rows = Reshape(t, flat) h = Gemm(rows, w) u = Reshape(h, heads)
            v = Transpose<perm=[1,0,2]>(u) p = Softmax<axis=2>(v) q = Softmax<axis=1>(p) y = Reshape(q, back)""",
            ints(flat=[4 * b, 6], heads=[4, 2 * b, 3], back=[b, 24]),
            floats("w", 6, 6),
        ),
        "class token": graph(x, "y = Concat<axis=1>(token, x)", floats("token", 1, 1, 6, repeats=b)),
        "expanded token": graph(
            x, "t = Expand(token, s) y = Concat<axis=1>(t, x)", floats("token", 1, 1, 6), ints(s=[b, 1, 6])
        ),
        "expand": graph(x, "u = Unsqueeze(x, a) y = Expand(u, s)", ints(a=[1], s=[b, 2, 4, 6])),
        "resize": graph(image, 'y = Resize<mode="linear">(x, "", "", s)', ints(s=[b, 2, 8, 6])),
        "slice": graph(x, "y = Slice(x, s, e)", ints(s=[0, 1], e=[b, 3])),
        "old slice": graph(x, f"y = Slice<starts=[0,1], ends=[{b},3]>(x)", opset=9),
        "squeeze": graph(f"float[{b},1,6] x", "s = Squeeze(x) y = Reshape(s, t)", ints(t=[b, 3, 2])),
        "stacked": graph(
            x, "n = Neg(x) c = Concat<axis=0>(x, n) e = Exp(c) p, q = Split(e, s) y = Sub(p, q)", ints(s=[b, b])
        ),
        "second half": graph(x, "n = Neg(x) c = Concat<axis=0>(x, n) y = Slice(c, s, e)", ints(s=[b], e=[2 * b])),
        "grid": graph(f"float[{b},2,3] x", "y = AffineGrid(x, s)", ints(s=[b, 1, 3, 4]), opset=20),
        "determinant": graph(f"float[{b},2,3,3] x", "y = Det(x)"),
        "attention": graph(
            f"float[{b},2,4,3] x", "y = Attention(x, x, x, mask)", floats("mask", 1, 2, 4, 4, repeats=b), opset=23
        ),
        "batch size as a number": graph(x, "s = Shape<end=1>(x) n = Cast<to=1>(s) y = Div(x, n)"),
        "initial state": graph(
            x,
            """t = Transpose<perm=[1,0,2]>(x) h = Transpose<perm=[1,0,2]>(h0)
            all, last = RNN<hidden_size=2>(t, w, r, "", "", h) y = Transpose<perm=[1,0,2]>(last)""",
            floats("w", 1, 2, 6),
            floats("r", 1, 2, 2),
            floats("h0", 1, 1, 2, repeats=b),
        ),
        "own rows": graph(
            x,
            "f = Reshape(x, s) y = Gather(f, i)",
            ints(s=[4 * b, 6], i=[4 * sample + 3 for sample in range(b)]),
        ),
        "numbered samples": graph(
            x,
            "y = GatherND(x, i)",
            f"int64[{b},2] i = {{{','.join(f'{sample},2' for sample in range(b))}}}",
        ),
        "scatter": graph(
            x,
            "y = ScatterND(x, i, u)",
            f"int64[{b},2] i = {{{','.join(f'{sample},2' for sample in range(b))}}}",
            floats("u", 1, 6, repeats=b),
        ),
        "einsum": graph(x, 'y = Einsum<equation="bij,bkj->bik">(x, x)'),
        "space to batch": graph(
            image,
            """t = Transpose<perm=[1,0,2,3]>(x) d = SpaceToDepth<blocksize=2>(t) s = Softmax(d)
            e = DepthToSpace<blocksize=2>(s) y = Transpose<perm=[1,0,2,3]>(e)""",
        ),
        "constant output": graph(x, "y = Relu(x)", floats("z", 1, 3, repeats=b), output="float y, float z"),
        "loop": graph(
            x,
            """last, all = Loop<body = turn (int64 i, bool go, float[?,?] h)
              => (bool on, float[?,?] next, float[?,?] kept) {
              on = Identity(go) row = Gather<axis=1>(x, i) sum = Add(row, h) next = Tanh(sum) kept = Reshape(next, s)
            }>(n, "", h0) y = Transpose<perm=[1,0,2]>(all)""",
            "int64 n = {4}",
            ints(s=[b, 6]),
            floats("h0", 1, 6, repeats=b),
        ),
        "scan": graph(
            x,
            """last, y = Scan<num_scan_inputs=1, scan_input_axes=[1], scan_output_axes=[1],
              body = turn (float[?,?] h, float[?,?] row) => (float[?,?] next, float[?,?] kept) {
              next = Add(row, h) kept = Neg(next) }>(h0, x)""",
            floats("h0", 1, 6, repeats=b),
        ),
        "sequence": graph(
            x, "s = SplitToSequence<axis=1, keepdims=0>(x) y = ConcatFromSequence<axis=2, new_axis=1>(s)"
        ),
        "dynamic length": graph(
            f"float[{b},seq,6] x",
            """n = Shape<start=1, end=2>(x) s = Concat<axis=0>(lead, n, tail) h = Reshape(x, s)
            whole = Shape(h) ones = ConstantOfShape<value=float[1]{1}>(whole) y = Concat<axis=3>(h, ones)""",
            ints(lead=[b], tail=[2, 3]),
        ),
        "dynamic rows": graph(
            f"float[{b},seq,6] x",
            "s = Shape(x) r = Reshape(x, flat) h = Gemm(r, w) y = Reshape(h, s)",
            ints(flat=[-1, 6]),
            floats("w", 6, 6),
        ),
        "branch on a size": graph(
            f"float[{b},seq,6] x",
            """n = Shape<start=1, end=2>(x) long = Greater(n, two) y = If<
              then_branch = t () => (float[?,?] a) { m = ReduceMax(x, one) a = Reshape(m, s) },
              else_branch = e () => (float[?,?] c) { c = Identity(rest) }>(long)""",
            ints(two=[2], one=[1], s=[b, 6]),
            floats("rest", 1, 6, repeats=b),
        ),
    }


@pytest.mark.parametrize("frozen", [1, 2])
@pytest.mark.parametrize("name", mendable(1))
def test_each_sample_keeps_its_result(name, frozen):
    model = mendable(frozen)[name]
    result = shapecheck.unfreeze(model)
    assert not result.diagnostics
    assert str(result.types["y"]).startswith("float32[batch, ")
    for length in (2, 5) if "seq" in str(result.types["x"]) else (0,):
        assert_each_sample_keeps_its_result(model, result.to_onnx(), frozen, sizes={"seq": length})


def mixing(b):
    """The node `bad` mixes samples."""
    x, rows = f"float[{b},4,6] x", f"float[{b},6] x"
    return {
        "mean": graph(x, "[bad] m = ReduceMean(x, a) y = Sub(x, m)", ints(a=[0])),
        "mean of all": graph(x, "[bad] m = ReduceMax(x) y = Div(x, m)"),
        "mean after a reshape": graph(
            x, "r = Reshape(x, s) [bad] m = ReduceMean(r, a) y = Sub(r, m)", ints(a=[0], s=[b, 24])
        ),
        "merged softmax": graph(x, "r = Reshape(x, s) [bad] y = Softmax<axis=0>(r)", ints(s=[4 * b, 6])),
        "old softmax": graph(x, "[bad] y = Softmax<axis=0>(x)", opset=11),
        "moved softmax": graph(x, "t = Transpose<perm=[1,2,0]>(x) [bad] y = Softmax(t)"),
        "cumulative sum": graph(x, "[bad] y = CumSum(x, a)", "int64 a = {0}"),
        "similarities": graph(rows, "t = Transpose(x) [bad] y = MatMul(x, t)"),
        "covariance": graph(rows, "[bad] y = Gemm<transA=1>(x, x)"),
        "einsum": graph(rows, '[bad] y = Einsum<equation="bi,ci->bc">(x, x)'),
        "first sample": graph(x, "[bad] f = Gather(x, i) y = Sub(x, f)", "int64 i = {0}"),
        "pad": graph(rows, "[bad] y = Pad(x, p)", ints(p=[1, 0, 0, 0])),
        "flip": graph(x, "[bad] y = Slice(x, s, e, a, s)", ints(s=[-1], e=[-9], a=[0])),
        "top": graph(rows, "[bad] y, i = TopK<axis=0>(x, k)", ints(k=[1])),
        "one scale": graph(x, "[bad] q, s, z = DynamicQuantizeLinear(x) y = DequantizeLinear(q, s, z)"),
        "training": graph(x, "[bad] y, m, v = BatchNormalization<training_mode=1>(x, c, c, c, c)", floats("c", 4)),
        "batch as time": graph(x, "[bad] y = RNN<hidden_size=2>(x, w, r)", floats("w", 1, 2, 6), floats("r", 1, 2, 2)),
        "batch as channels": graph(x, "u = Unsqueeze(x, a) [bad] y = Conv(u, w)", ints(a=[0]), floats("w", 1, b, 1, 1)),
        "one more sample": graph(rows, "[bad] y = Concat<axis=0>(x, c)", floats("c", 1, 6)),
        "pooling indices": graph(x, "[bad] y, i = MaxPool<kernel_shape=[2]>(x)", output="float y, int64 i"),
        "same noise": graph(x, "[bad] n = RandomNormal<shape=[1,4,6]>() y = Add(x, n)"),
        "same dropout": graph(x, '[bad] d = Dropout(c, "", t) y = Add(x, d)', floats("c", 6), "bool t = {1}"),
        "unknown operator": graph(x, "[bad] y = com.acme.Odd(x)"),
        "interleaved": graph(x, "[bad] y = Concat<axis=0>(x, x)"),
        "sizes as a result": graph(x, "[bad] s = Shape(x) y = Cast<to=1>(s)"),
    }


@pytest.mark.parametrize("frozen", [1, 2])
@pytest.mark.parametrize("name", mixing(1))
def test_what_mixes_samples_is_refused(name, frozen):
    with pytest.raises(shapecheck.CannotUnfreeze) as refusal:
        shapecheck.unfreeze(mixing(frozen)[name])
    assert refusal.value.node == "bad" or (name == "sizes as a result" and "made of sizes" in str(refusal.value))


@pytest.mark.parametrize(
    "model",
    [
        graph("float[2,6] x", "[bad] y = Add(x, c)", floats("c", 2, 6)),
        graph("float[2,6] x", "d = Neg(c) [bad] y = Concat<axis=1>(x, d)", floats("c", 2, 6)),
        graph("float[2,6] x", "[bad] y = Reshape(x, s)", ints(s=[3, 4])),
        graph("float[2,6] x", "[bad] y = Slice(x, s, e)", ints(s=[0], e=[1])),
        graph("float[2,6] x", "[bad] y = GatherND(x, i)", "int64[2,2] i = {1,0,0,0}"),
        graph("float[2,6] x", "[bad] y = GatherND(x, i)", "int64[2,2] i = {0,0,1,1}"),
        graph("float[2,6] x", "f = Reshape(x, s) [bad] y = Gather(f, i)", ints(s=[12], i=[0, 1])),
        graph("float[2,2] x", "t = Transpose(x) [bad] y = Add(x, t)"),
        graph("float[1,6] x", "[bad] y = Add(x, c)", floats("c", 3, 6)),
        graph(
            "float[1,4,6] x",
            """t = Transpose<perm=[1,0,2]>(x) [bad] s = SplitToSequence<keepdims=0>(t, n)
            item = SequenceAt(s, n) y = Softmax<axis=0>(item)""",
            "int64 n = {1}",
        ),
        graph("float[1,6] x", "[bad] s = Squeeze(x) y = Relu(s)"),
        graph(
            "float[1,1] x",
            "c = Cast<to=9>(x) [bad] y = If<then_branch = t () => (float[1,1] a) { a = Neg(x) }, "
            "else_branch = e () => (float[1,1] b) { b = Abs(x) }>(c)",
        ),
    ],
)
def test_what_depends_on_the_place_in_the_batch_is_refused(model):
    with pytest.raises(shapecheck.CannotUnfreeze) as refusal:
        shapecheck.unfreeze(model)
    assert refusal.value.node == "bad"


def test_a_reshape_that_stands_for_a_transpose():
    model = graph(
        "float[1,4,6] x",
        "t = Reshape(x, first) h = RNN<hidden_size=2>(t, w, r) y = Reshape(h, back)",
        ints(first=[4, 1, 6], back=[1, 4, 2]),
        floats("w", 1, 2, 6),
        floats("r", 1, 2, 2),
    )
    assert_each_sample_keeps_its_result(model, shapecheck.unfreeze(model).to_onnx(), 1)


def test_indices_of_each_sample_into_its_own_rows():
    model = graph("float[1,4,6] x, int64[1] i", "f = Reshape(x, s) y = Gather(f, i)", ints(s=[4, 6]))
    assert_each_sample_keeps_its_result(model, shapecheck.unfreeze(model).to_onnx(), 1)


def rows_and_back(inputs, target):
    """Where `seq` is 0, the first Reshape takes it to mean a copy of the batch size."""
    body = f"""n = Shape<start=1, end=2>(x) rows = Concat<axis=0>(n, rest) h = Reshape(x, rows)
        back = Concat<axis=0>({target}) y = Reshape(h, back)"""
    return graph(inputs, body, ints(one=[1], rest=[-1], six=[6]))


@pytest.mark.parametrize("target", ["one, n, six", "one, rest"])
def test_a_result_that_may_fail_on_an_empty_input_is_refused(target):
    model = rows_and_back("float[1,seq,6] x", target)
    assert run(model, {"x": np.zeros((1, 0, 6), "f")}) is not None
    with pytest.raises(shapecheck.CannotUnfreeze, match="--assume 'seq >= 1'"):
        shapecheck.unfreeze(model)
    result = shapecheck.unfreeze(model, assume="seq >= 1")
    assert_each_sample_keeps_its_result(model, result.to_onnx(), 1, sizes={"seq": 2})


@pytest.mark.parametrize("length", [0, 2])
def test_a_plan_for_sizes_that_are_not_0_may_hold_at_0_too(length):
    model = rows_and_back("float[1,seq,width] x", "one, rest")
    result = shapecheck.unfreeze(model).to_onnx()
    assert_each_sample_keeps_its_result(model, result, 1, sizes={"seq": length, "width": 4})


def test_an_empty_input_that_the_original_refuses_is_no_obstacle():
    model = rows_and_back("float[1,seq,6] x", "one, n, rest")
    assert run(model, {"x": np.zeros((1, 0, 6), "f")}) is None
    assert_each_sample_keeps_its_result(model, shapecheck.unfreeze(model).to_onnx(), 1, sizes={"seq": 2})


def test_the_batch_is_where_a_shape_names_it():
    model = graph("float[4,2,8] x", "y = Reshape(x, s)", ints(s=[4, 2, 2, 4]))
    result = shapecheck.unfreeze(model, shapes={"x": "4,n,8"})
    assert str(result.types["y"]) == "float32[4, n, 2, 4]"
    assert_each_sample_keeps_its_result(model, result.to_onnx(), 2, 1, 1)


def test_an_input_may_be_the_same_for_all_samples():
    model = graph("float[1,3] x, float[3] scale", "y = Mul(x, scale)")
    with pytest.raises(shapecheck.CannotUnfreeze, match="1 in 'x' but 3 in 'scale'"):
        shapecheck.unfreeze(model)
    result = shapecheck.unfreeze(model, shapes={"x": "batch,3", "scale": "3"})
    assert [str(result.types[name]) for name in ("scale", "y")] == ["float32[3]", "float32[batch, 3]"]


@pytest.mark.parametrize(("shape", "target", "axis"), [("n,6", [2, 3, 2], 0), ("6,n", [3, 2, 2], 1)])
def test_an_axis_that_is_declared_dynamic_but_frozen(shape, target, axis):
    model = graph(f"float[{shape}] x", "y = Reshape(x, s)", ints(s=target))
    assert [diagnostic.code for diagnostic in shapecheck.check(model).diagnostics] == ["frozen-axis"]
    result = shapecheck.unfreeze(model)
    assert not result.diagnostics and not result.requirements
    assert_each_sample_keeps_its_result(model, result.to_onnx(), 2, axis, 2 * axis)


def test_a_batch_that_is_not_frozen_needs_its_size():
    model = graph("float[n,2,3] x", "y = Reshape(x, s)", ints(s=[1, -1]))
    with pytest.raises(shapecheck.CannotUnfreeze, match="--dim n=1"):
        shapecheck.unfreeze(model)
    assert str(shapecheck.unfreeze(model, dims={"n": 1}).types["y"]) == "float32[n, 6]"
