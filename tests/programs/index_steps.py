"""Steps that compute tensors of indices, and look them up."""

from blocks import INDEX, TENSOR, Value, step
from size_steps import FLOAT, INT64, mask, scores


@step(INDEX, 8)
def counted(b):
    if b.chance(0.2):
        return Value(b.op("Range", b.size(), b.choice(0, -1), b.choice(-1, -2)), INDEX, b.labels(1))
    return Value(b.op("Range", b.operand(0, 0, 0, 1, -2), b.size(), b.choice(1, 1, 1, 2, 3)), INDEX, b.labels(1))


@step(INDEX, 1.5)
def counted_in_floats(b):
    limit = b.op("Cast", b.size(), to=FLOAT)
    floats = b.op("Range", b.constant(b.choice(0, 0.5), "float"), limit, b.constant(b.choice(1, 0.5, 1.5), "float"))
    if b.chance(0.4):
        floats = b.op(b.choice("Mul", "Div"), floats, b.constant(b.choice(2, 1.5), "float"))
    if rounding := b.choice(None, "Floor", "Round", "Ceil"):
        floats = b.op(rounding, floats)
    return Value(b.op("Cast", floats, to=INT64), INDEX, b.labels(1))


@step(INDEX, 2)
def distances(b):
    i, j = b.some(INDEX), b.some(INDEX)
    if len(i.dims) == len(j.dims) == 1:
        pairs = b.op(b.choice("Sub", "Sub", "Add"), b.op("Unsqueeze", i, [1]), j)
        return Value(b.op("Abs", pairs) if b.chance(0.6) else pairs, INDEX, i.dims + j.dims)


@step(INDEX, 6)
def index_arithmetic(b):
    i, op = b.some(INDEX), b.choice("Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Neg", "Clip", "itself")
    if op == "itself":
        return Value(b.op(b.choice("Add", "Sub", "Mul"), i, i if b.chance(0.5) else b.op("Div", i, 2)), INDEX, i.dims)
    more = () if op == "Neg" else (0, b.operand(2, 3)) if op == "Clip" else (b.operand(1, 2, 2, 3, -2),)
    return Value(b.op(op, i, *more), INDEX, i.dims)


@step(INDEX, 1.5)
def index_choice(b):
    i = b.some(INDEX)
    test = b.op(b.choice("Less", "Greater", "Equal"), i, b.operand(0, 2, 3))
    return Value(b.op("Where", test, *b.random.sample([i, b.operand(0, -1, 2)], 2)), INDEX, i.dims)


@step(INDEX, 1.5)
def index_moved(b):
    i, form = b.some(INDEX), b.choice("Slice", "Concat", "Pad", "CumSum", "Cast", "Reshape")
    if form == "Cast":
        narrow = b.op("Cast", b.op("Mul", i, b.choice(1, 40)), to=b.choice(2, 3, 6))
        return Value(b.op("Div", b.op("Cast", narrow, to=INT64), b.choice(1, 40)), INDEX, i.dims)
    if form == "Reshape":
        return Value(b.op("Reshape", i, [-1]), INDEX, b.labels(1))
    if form == "Concat":
        return Value(b.op("Concat", i, b.op("Add", i, 1), axis=0), INDEX, (b.label(), *i.dims[1:]))
    more = {"Slice": ([b.choice(0, 1)], [b.choice(2, -1)]), "Pad": ([0, 1], 1, [0]), "CumSum": (0,)}[form]
    return Value(b.op(form, i, *more), INDEX, (b.label(), *i.dims[1:]))


@step(INDEX, 2)
def from_mask(b):
    if not b.is_in_function:
        if b.chance(0.35):
            return Value(b.op("Squeeze", b.op("NonZero", mask(b)), [0]), INDEX, b.labels(1))
        ones = b.op("Cast", mask(b), to=INT64)
        places = b.op("CumSum", ones, 0)
        form = b.choice("plain", "times", "from zero")
        places = b.op("Mul", places, ones) if form == "times" else b.op("Sub", places, 1) if form != "plain" else places
        return Value(places, INDEX, (b.draft.sizes[0],))


@step(INDEX, 1)
def from_scores(b):
    if not b.is_in_function:
        best = b.op("ArgMax", scores(b)) if b.chance(0.5) else b.node("TopK", scores(b), [2], outputs=2)[1]
        return Value(best, INDEX, b.labels(1))


@step(INDEX, 1)
def index_input(b):
    return None if b.is_in_function else Value(b.input("ids", "int64", b.draft.sizes[0]), INDEX, (b.draft.sizes[0],))


@step(TENSOR, 7)
def looked_up(b):
    i = b.some(INDEX, 0.7)
    x = b.tensor(1, 2) if b.chance(0.4) else None
    x = x or Value(b.table(b.choice(2, 3, 4, 5, 8, 12)), TENSOR, b.labels(1))
    form = b.choice("Gather", "Gather", "Gather", "GatherND", "GatherElements", "ScatterElements", "ScatterND")
    if form == "GatherND":
        return Value(b.op(form, x, b.op("Unsqueeze", i, [-1])), TENSOR, i.dims + x.dims[1:])
    if form == "Gather" or not len(x.dims) == len(i.dims) == 1:
        return Value(b.op("Gather", x, i), TENSOR, i.dims + x.dims[1:])
    if form == "GatherElements":
        return Value(b.op(form, x, i), TENSOR, i.dims)
    places = b.op("Unsqueeze", i, [-1]) if form == "ScatterND" else i
    return Value(b.op(form, x, places, b.op("Cast", i, to=FLOAT), reduction='"add"'), TENSOR, x.dims)


@step(TENSOR, 1)
def one_row(b):
    if x := b.tensor():
        return Value(b.op("Gather", x, b.operand(0, -1, 2)), TENSOR, x.dims[1:])
