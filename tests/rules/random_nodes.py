"""A random node for each operator that moves or combines tensors. Each is valid unless its draft spoils it."""

from math import prod

import numpy as np
from onnx import TensorProto, numpy_helper

MAKERS = {}
INT64_MAX = 2**63 - 1


def makes(op_types):
    def register(function):
        MAKERS.update(dict.fromkeys(op_types.split(), function))
        return function

    return register


@makes("Abs Ceil Erf Exp Gelu HardSwish Identity IsNaN Mish Neg Relu Round Sigmoid Sign Size NonZero Tanh")
def unary(d, op):
    d.node(op, d.tensor(d.shape()))


@makes("Add Sub Mul Div Pow Equal Less GreaterOrEqual Max Min Sum Mean And Or Xor BitwiseAnd Mod Where")
def broadcasting(d, op):
    dtype = bool if op in ("And", "Or", "Xor") else np.int32 if op in ("Equal", "BitwiseAnd", "Mod") else np.float32
    shape, count = d.shape(), d.between(1, 3) if op in ("Max", "Min", "Sum", "Mean") else 2
    same = op in ("Max", "Min", "Sum", "Mean") and d.opset < 8
    operands = [d.tensor(shape if same else d.broadcastable(shape), dtype, 1) for _ in range(count)]
    d.node(op, *[d.tensor(d.broadcastable(shape), bool)] * (op == "Where"), *operands)


@makes("Cast")
def cast(d, op):
    d.node(op, d.tensor(d.shape()), to=d.pick([TensorProto.INT32, TensorProto.BOOL, TensorProto.FLOAT16]))


@makes("CastLike Clip")
def with_scalar(d, op):
    other = d.tensor(d.pick([[], [], [1], [2]]), np.int32 if op == "CastLike" else np.float32)
    d.node(op, d.tensor(d.shape()), d.since(11, other))


@makes("Shape")
def shape_of(d, op):
    start, end = (d.since(15, d.maybe(d.between(-5, 5))) for _ in range(2))
    d.node(op, d.tensor(d.shape()), start=start, end=end)


@makes("Softmax LogSoftmax Hardmax LpNormalization Flatten")
def along_axis(d, op):
    d.node(op, d.tensor(shape := d.shape(1), exact=True), axis=d.axis(len(shape)))


@makes("ArgMax ArgMin")
def arg_extreme(d, op):
    d.node(op, d.tensor(shape := d.shape(1), exact=True), axis=d.axis(len(shape)), keepdims=d.between(0, 1))


@makes("CumSum")
def cumulative(d, op):
    d.node(op, d.tensor(shape := d.shape(1)), d.parameter(d.axis(len(shape))))


@makes("ReduceSum ReduceMax ReduceMean ReduceProd ReduceL2 ReduceLogSumExp")
def reduction(d, op):
    shape, since = d.shape(), 13 if op == "ReduceSum" else 18
    options = {"keepdims": d.between(0, 1), "noop_with_empty_axes": d.since(since, d.between(0, 1))}
    d.node_with(since, op, d.tensor(shape), as_inputs={"axes": d.maybe(d.axes(len(shape)))}, **options)


@makes("TopK")
def top_k(d, op):
    x, axis = d.tensor(shape := d.shape(1)), d.axis(len(shape))
    k = d.between(1, shape[axis % len(shape)] + 1)
    d.node_with(10, op, x, outputs=2, axis=axis, as_inputs={"k": [k] if d.opset >= 10 else k})


@makes("Reshape")
def reshape(d, op):
    shape, target = d.shape(), []
    for size in shape:
        if target and d.chance():
            target[-1] *= size
        else:
            target += [2, size // 2] if size % 2 == 0 and d.chance() else [size]
    target = [0 if shape[axis : axis + 1] == [size] and d.chance(0.3) else size for axis, size in enumerate(target)]
    if target and d.chance():
        target[d.between(0, len(target) - 1)] = -1
    d.node(op, d.tensor(shape), d.parameter([d.spoilt(n) for n in target]), allowzero=d.since(14, d.maybe(1)))


@makes("Squeeze")
def squeeze(d, op):
    axes = d.axes(len(shape := d.shape(1)))
    for axis in axes:
        shape[axis] = 1
    d.node_with(13, op, d.tensor(shape), as_inputs={"axes": d.maybe(axes)})


@makes("Unsqueeze")
def unsqueeze(d, op):
    axes = d.axes(rank := d.between(1, 5))
    d.node_with(13, op, d.tensor(d.numbers(rank - len(axes), 1, 6)), as_inputs={"axes": axes})


@makes("Transpose")
def transpose(d, op):
    d.node(op, d.tensor(shape := d.shape()), perm=d.maybe(d.rng.sample(range(len(shape)), len(shape))))


@makes("Expand")
def expand(d, op):
    d.node(op, d.tensor(d.broadcastable(shape := d.shape())), d.parameter(d.broadcastable(shape)))


@makes("Tile")
def tile(d, op):
    d.node(op, d.tensor(shape := d.shape(1)), d.parameter(d.numbers(len(shape), 0, 3)))


@makes("ConstantOfShape")
def constant_of_shape(d, op):
    d.node(op, d.parameter(d.numbers(d.between(0, 3), -1, 6)), value=d.maybe(numpy_helper.from_array(np.array([7]))))


@makes("Range")
def range_(d, op):
    dtype, scale = d.pick([(np.int64, 1), (np.int32, 1), (np.float32, 0.1), (np.float64, 0.3)])
    d.node(op, *[d.parameter(d.between(*ends) * scale, dtype) for ends in [(-4, 8), (-4, 12), (-3, 3)]])


def resized(shape, axis, size):
    return [size if other == axis % len(shape) else old for other, old in enumerate(shape)]


@makes("Concat")
def concat(d, op):
    axis = d.axis(len(shape := d.shape(1)))
    d.node(op, *[d.tensor(resized(shape, axis, d.size())) for _ in range(d.between(1, 3))], axis=axis)


@makes("Split")
def split(d, op):
    axis, sizes = d.axis(len(shape := d.shape(1))), d.numbers(d.between(1, 3), 0, 3)
    x, given = d.tensor(resized(shape, axis, max(sum(sizes), 1))), d.maybe(sizes)
    count = None if given else d.since(18, len(sizes))
    d.node_with(13, op, x, outputs=len(sizes), axis=axis, num_outputs=count, as_inputs={"split": given})


@makes("Slice")
def slice_(d, op):
    axes = d.axes(len(shape := d.shape(1)))
    starts, ends = ([d.pick([d.between(-8, 8)] * 4 + [INT64_MAX, -INT64_MAX]) for _ in axes] for _ in range(2))
    steps = d.since(10, d.maybe([d.spoilt(d.pick([1, 1, 2, 3, -1, -2])) for _ in axes]))
    d.node_with(10, op, d.tensor(shape), as_inputs={"starts": starts, "ends": ends, "axes": axes, "steps": steps})


@makes("Pad")
def pad(d, op):
    shape, mode = d.shape(1), d.pick(["constant", "edge", "reflect", "wrap"][: 4 if d.opset >= 19 else 3])
    axes = d.since(18, d.maybe(d.axes(len(shape))))
    pads = d.numbers(2 * len(axes or shape), -2 if mode == "constant" else 0, 3)
    d.node_with(11, op, d.tensor(shape), mode=mode, as_inputs={"pads": pads, "value": None, "axes": axes})


@makes("CenterCropPad")
def center_crop_pad(d, op):
    axes = d.maybe(d.axes(len(shape := d.shape(1))))
    d.node(op, d.tensor(shape, exact=True), d.parameter(d.numbers(len(axes or shape), 1, 8)), axes=axes)


@makes("Gather")
def gather(d, op):
    indices = np.reshape(d.numbers(prod(picked := d.shape(0, 2)), -3, 2), picked)
    d.node(op, d.tensor(shape := d.shape(1)), d.parameter(indices), axis=d.axis(len(shape)))


@makes("GatherElements Scatter ScatterElements")
def elements(d, op):
    axis = d.axis(len(shape := d.shape(1)))
    picked = resized([d.between(1, size) for size in shape], axis, d.size())
    updates = d.tensor(picked) if op.startswith("Scatter") else None
    d.node(op, d.tensor(shape), d.tensor(picked, np.int64, 0), updates, axis=axis)


@makes("GatherND")
def gather_nd(d, op):
    batch, rest = list(map(d.tied, d.shape(0, 2 if d.opset >= 12 else 0))), d.shape(1, 3)
    indices = d.tensor([*batch, *d.shape(0, 2), d.between(1, len(rest))], np.int64, 0, exact=True)
    d.node(op, d.tensor(batch + rest, exact=True), indices, batch_dims=d.since(12, len(batch)))


@makes("ScatterND")
def scatter_nd(d, op):
    shape, count = d.shape(1), d.shape(0, 2)
    depth = d.between(1, len(shape))
    d.node(op, d.tensor(shape), d.tensor([*count, depth], np.int64, 0), d.tensor(count + shape[depth:]))


@makes("Compress")
def compress(d, op):
    shape, flags = d.shape(1), d.numbers(d.size(), 0, 1)
    condition = d.constant(flags, bool) if d.chance() else d.tensor([len(flags)], bool, exact=True)
    d.node(op, d.tensor(shape, exact=True), condition, axis=d.maybe(d.axis(len(shape))))


@makes("Unique")
def unique(d, op):
    d.least_size = 1
    d.node(op, d.tensor(shape := d.shape(1), exact=True), outputs=d.between(1, 4), axis=d.maybe(d.axis(len(shape))))


@makes("OneHot")
def one_hot(d, op):
    indices, depth = d.tensor(shape := d.shape(1), np.int64, exact=True), d.parameter(d.pick([d.between(0, 5), [3]]))
    d.node(op, indices, depth, d.tensor([2]), axis=d.axis(len(shape) + 1))


@makes("ReverseSequence")
def reverse_sequence(d, op):
    d.least_size = 1
    shape, axis = d.shape(2), d.between(0, 1)
    d.node(
        op, d.tensor(shape, exact=True), d.parameter(d.numbers(shape[axis], 0, 3)), batch_axis=axis, time_axis=1 - axis
    )


@makes("Trilu EyeLike Det")
def matrix(d, op):
    d.node(op, d.tensor([*d.shape(0, 1), *[d.size()] * 2]))


@makes("MatMul")
def matmul(d, op):
    batch, inner = d.shape(0, 2), d.size()
    left, right = [*d.broadcastable(batch), d.size(), inner], [*d.broadcastable(batch), inner, d.size()]
    d.node(op, *[d.tensor([inner] if d.chance(0.2) else shape) for shape in (left, right)])


@makes("Gemm")
def gemm(d, op):
    (m, k, n), (a, b) = d.numbers(3, 1, 6), d.numbers(2, 0, 1)
    left, right = d.tensor([k, m] if a else [m, k], exact=True), d.tensor([n, k] if b else [k, n])
    d.node(op, left, right, d.tensor(d.broadcastable([m, n])), transA=a, transB=b)


@makes("Einsum")
def einsum(d, op):
    sizes, batch = {label: d.size() for label in "ijkl"}, d.shape(0, 2) if d.chance() else None
    terms = ["".join(d.pick("ijkl") for _ in range(d.between(1, 3))) for _ in range(d.between(1, 3))]
    labels, dots = sorted(set("".join(terms))), "" if batch is None else "..."
    result = "->" + dots + "".join(d.rng.sample(labels, d.between(0, len(labels)))) if d.chance(0.7) else ""
    operands = [d.tensor([*(batch or []), *[sizes[label] for label in term]]) for term in terms]
    d.node(op, *operands, equation=", ".join(dots + term for term in terms) + result)


@makes("RandomNormalLike RandomUniformLike Bernoulli")
def random_like(d, op):
    d.node(op, d.tensor(d.shape()), dtype=d.maybe(TensorProto.DOUBLE))


@makes("Multinomial")
def multinomial(d, op):
    d.least_size = 1
    d.node(op, d.tensor(d.shape(2, 2), exact=True), sample_size=d.size(), dtype=d.maybe(TensorProto.INT64))


@makes("SplitToSequence")
def split_to_sequence(d, op):
    axis, sizes = d.axis(len(shape := d.shape(1))), d.numbers(d.between(1, 3), 1, 3)
    x, given = d.tensor(resized(shape, axis, sum(sizes))), d.pick([None, d.between(1, 3), sizes])
    sequence = d.node(op, x, given and d.parameter(given), axis=axis, keepdims=d.between(0, 1))
    d.node("SequenceLength", sequence)
    d.node("SequenceAt", sequence, d.parameter(d.between(-3, 2)))


@makes("ConcatFromSequence")
def concat_from_sequence(d, op):
    axis, stacked = d.axis(len(shape := d.shape(1))), d.between(0, 1)
    first, *rest = [d.tensor(shape if stacked else resized(shape, axis, d.size())) for _ in range(d.between(2, 3))]
    sequence = d.node(
        "SequenceInsert", d.node("SequenceConstruct", *rest), first, d.maybe(d.constant(d.between(-3, 3)))
    )
    if d.chance():
        sequence = d.node("SequenceErase", sequence, d.maybe(d.constant(d.between(-3, 3))))
    d.node(op, sequence, axis=axis, new_axis=stacked)


@makes("StringNormalizer")
def string_normalizer(d, op):
    d.node(op, d.tensor([*[1] * d.between(0, 1), d.size()], object), stopwords=d.maybe(["0", "1"]), locale="C")


@makes("StringSplit")
def string_split(d, op):
    d.node(op, d.tensor(d.shape(), object, "a b c"), outputs=2, maxsplit=d.maybe(d.between(1, 3)))


@makes("TfIdfVectorizer")
def tf_idf(d, op):
    grams = {"min_gram_length": 1, "max_gram_length": 1, "max_skip_count": 0, "ngram_counts": [0], "mode": "TF"}
    d.node(op, d.tensor(d.shape(1, 3), np.int64), pool_int64s=[1, 2], ngram_indexes=[0, d.size()], **grams)
