"""Steps that make, cut, join and reshape float tensors."""

from blocks import END, TENSOR, Value, step
from size_steps import FLOAT, mask


def with_axis(b, name, x, axis, label=None):
    """A tensor like x, but for one axis."""
    return Value(name, TENSOR, (*x.dims[:axis], label or b.label(), *x.dims[axis + 1 :]))


def tensor_and_axis(b):
    x = b.tensor()
    return x, x and b.random.randrange(len(x.dims))


@step(TENSOR, 5)
def filled(b):
    sizes = [b.natural(), *[b.choice(1, 2, b.natural()) for _ in range(b.chance(0.3))]]
    if len(sizes) == 1 and b.chance(0.4):
        counted = b.op("Range", b.operand(0, 0, 1), sizes[0], b.operand(1, 1, 2) if b.chance(0.3) else 1)
        return Value(b.op("Cast", counted, to=FLOAT), TENSOR, b.labels(1))
    shape = b.vector(*sizes)
    name = b.op("ConstantOfShape", shape) if b.chance(0.6) else b.op("Expand", b.constant(1, "float"), shape)
    return Value(name, TENSOR, tuple(map(str, sizes)))


@step(TENSOR, 4)
def sliced(b):
    x, axis = tensor_and_axis(b)
    if x:
        stride = b.choice(1, 1, 1, 2, -1, -2)
        start = b.operand(0, 0, 1, -2) if stride > 0 else b.operand(-1, 2, END)
        end = b.operand(END, END, -1, 3) if stride > 0 else b.operand(-END, 0, -3)
        return with_axis(b, b.op("Slice", x, b.vector(start), b.vector(end), [axis], [stride]), x, axis)


@step(TENSOR, 2)
def positions_added(b):
    if x := b.tensor():
        rows = b.op("Slice", b.table(b.choice(2, 3, 4, 6)), [0], b.vector(b.dim(x, -1)))
        return Value(b.op("Add", x, rows), TENSOR, x.dims)


@step(TENSOR, 2)
def padded(b):
    x, axis = tensor_and_axis(b)
    if x:
        mode = b.choice("constant", "constant", "constant", "edge", "reflect", "wrap")
        pads = b.vector(b.choice(0, 1), b.natural() if b.chance(0.5) else b.choice(1, 2, -1))
        return with_axis(b, b.op("Pad", x, pads, '""', [axis], mode=f'"{mode}"'), x, axis)


@step(TENSOR, 1)
def tiled(b):
    x, axis = tensor_and_axis(b)
    if x:
        times = b.op("Min", b.natural(), 3) if b.chance(0.6) else 2
        return with_axis(
            b, b.op("Tile", x, b.vector(*[times if i == axis else 1 for i in range(len(x.dims))])), x, axis
        )


@step(TENSOR, 2)
def split(b):
    x, axis = tensor_and_axis(b)
    if x:
        if b.chance(0.4):
            parts = b.choice(2, 2, 3)
            return with_axis(b, b.choice(*b.node("Split", x, outputs=parts, axis=axis, num_outputs=parts)), x, axis)
        first = b.operand(1, 2)
        lengths = b.vector(first, b.op("Sub", b.dim(x, axis), first) if b.chance(0.9) else b.natural())
        return with_axis(b, b.choice(*b.node("Split", x, lengths, outputs=2, axis=axis)), x, axis)


@step(TENSOR, 3)
def joined(b):
    x, axis = tensor_and_axis(b)
    if x:
        is_risky = b.chance(0.2)

        def fits(y):
            if y.dims is None or len(y.dims) != len(x.dims):
                return False
            return is_risky or all([i == axis or mine == its for i, (mine, its) in enumerate(zip(x.dims, y.dims))])

        return with_axis(b, b.op("Concat", x, b.pick(TENSOR, fits), axis=axis), x, axis)


@step(TENSOR, 3)
def broadcast(b):
    x, y = b.pick(TENSOR), b.pick(TENSOR)
    if x.dims is None or y.dims is None:
        return Value(b.op("Add", x, y), TENSOR, None)
    if len(x.dims) == len(y.dims) == 1 and b.chance(0.5):
        return Value(b.op("Add", b.op("Unsqueeze", x, [1]), y), TENSOR, x.dims + y.dims)
    dims = max(x.dims, y.dims, key=len)
    return Value(b.op("Add", x, y) if b.chance(0.8) else b.op("Expand", x, b.op("Shape", y)), TENSOR, dims)


@step(TENSOR, 4)
def reshaped(b):
    x = b.pick(TENSOR)
    form = b.choice("flat", "rows", "rows", "kept", "own", "computed")
    if form == "flat":
        target = [-1]
    elif form == "rows":
        target = b.random.sample([-1, b.operand(1, 2, 2, 3)], 2)
    elif form == "kept":
        target = [0, -1]
    elif form == "own" and x.dims:
        target = [b.dim(x, axis) for axis in b.random.sample(range(len(x.dims)), len(x.dims))]
    else:
        target = [b.op("Sub", b.size(), b.choice(1, 2)), b.choice(-1, -1, 1, 2)]
    allowzero = int(-1 not in target and b.chance(0.3))
    return Value(b.op("Reshape", x, b.vector(*target), allowzero=allowzero), TENSOR, b.labels(len(target)))


@step(TENSOR, 1.5)
def reranked(b):
    x = b.tensor(0, 2)
    if x and b.chance(0.5):
        axis = b.random.randint(0, len(x.dims))
        return Value(b.op("Unsqueeze", x, [axis]), TENSOR, (*x.dims[:axis], 1, *x.dims[axis:]))
    if b.chance(0.5):
        return Value(b.op("Flatten", b.pick(TENSOR), axis=b.choice(0, 1)), TENSOR, b.labels(2))
    return Value(b.op("Squeeze", b.pick(TENSOR)), TENSOR, None)


@step(TENSOR, 1.5)
def reduced(b):
    x, axis = tensor_and_axis(b)
    if x:
        if len(x.dims) > 1 and b.chance(0.5):
            return Value(b.op("ReduceSum", x, [axis], keepdims=0), TENSOR, x.dims[:axis] + x.dims[axis + 1 :])
        return with_axis(b, b.op("ReduceSum", x, [axis]), x, axis, 1)


@step(TENSOR, 1)
def transposed(b):
    if x := b.tensor(2):
        return Value(b.op("Transpose", x), TENSOR, x.dims[::-1])


@step(TENSOR, 1)
def multiplied(b):
    if (x := b.tensor(2, 2)) and (y := b.tensor(2, 2)):
        return Value(b.op("MatMul", x, b.op("Transpose", y)), TENSOR, (x.dims[0], y.dims[0]))


@step(TENSOR, 1)
def greatest(b):
    x, axis = tensor_and_axis(b)
    if x:
        return with_axis(b, b.node("TopK", x, b.vector(b.operand(1, 2)), outputs=2, axis=axis)[0], x, axis)


@step(TENSOR, 0.7)
def masked(b):
    x = b.pick(TENSOR, lambda x: x.dims and x.dims[0] == b.draft.sizes[0])
    if x and not b.is_in_function:
        return with_axis(b, b.op("Compress", x, mask(b), axis=0), x, 0)
