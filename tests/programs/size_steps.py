"""Steps that compute sizes and flags."""

from blocks import FLAG, SIZE, TENSOR, Value, step
from onnx import TensorProto

INT64, FLOAT, BOOL = TensorProto.INT64, TensorProto.FLOAT, TensorProto.BOOL


def natural(name):
    return Value(name, SIZE, is_natural=True)


def mask(b):
    return b.input("mask", "bool", b.draft.sizes[0])


def scores(b):
    return b.input("scores", "float", b.draft.sizes[-1])


def rank_of(b, tensor):
    return b.op("Size", b.op("Shape", tensor))


def count_of_mask(b):
    return b.op("ReduceSum", b.op("Cast", mask(b), to=INT64), keepdims=0)


@step(SIZE, 12)
def axis_size(b):
    if x := b.tensor():
        axis = b.random.randrange(len(x.dims))
        if b.chance(0.2):
            return natural(b.op("Squeeze", b.op("Shape", x, start=axis, end=axis + 1), [0]))
        return natural(b.dim(x, axis - len(x.dims) * b.chance(0.3)))


@step(SIZE, 2)
def element_count(b):
    x = b.pick(TENSOR)
    return natural(b.op("Size", x) if b.chance(0.6) else b.op("ReduceProd", b.op("Shape", x), keepdims=0))


@step(SIZE, 8)
def arithmetic(b):
    op, size = b.choice("Add", "Sub", "Sub", "Mul", "Min", "Max"), b.size()
    other = b.choice(2, 3, -1) if op == "Mul" else b.operand(1, 2, 3, 5)
    stays = op != "Sub" and (other > 0 if isinstance(other, int) else other.is_natural)
    operands = (size, other) if b.chance(0.7) else (other, size)
    return Value(b.op(op, *operands), SIZE, is_natural=stays and size.is_natural)


@step(SIZE, 4)
def division(b):
    size, divisor = b.size(), b.operand(2, 2, 3, -2)
    op, attributes = b.choice(("Div", {}), ("Div", {}), ("Mod", {}), ("Mod", {"fmod": 1}))
    top = b.choice(6, 7) if not isinstance(divisor, int) and b.chance(0.5) else size
    return Value(b.op(op, top, divisor, **attributes), SIZE, is_natural=size.is_natural and divisor != -2)


@step(SIZE, 1)
def unary(b):
    op = b.choice("Neg", "Abs", "Sign", "Clip", "Pow")
    more = {"Clip": (1, 4), "Pow": (2,)}.get(op, ())
    size = b.op("Mod", b.size(), 4) if op == "Pow" else b.size()
    return Value(b.op(op, size, *more), SIZE, is_natural=op not in ("Neg", "Sign"))


@step(SIZE, 1.5)
def chosen(b):
    if b.chance(0.3):
        return natural(b.op("Cast", b.some(FLAG), to=INT64))
    return Value(b.op("Where", b.some(FLAG), b.size(), b.operand(0, 1, 2)), SIZE)


@step(SIZE, 2.5)
def in_a_narrow_integer(b):
    """Scaled so that it overflows at about 3 or 6, and scaled back."""
    dtype, factor = b.choice(
        ("int8", 40), ("uint8", 50), ("int16", 10000), ("uint16", 12000), ("int32", 7 * 10**8), ("int32", 2),
        ("uint32", 10**9), ("uint64", 2), ("int64", 3 * 10**18),
    )  # fmt: skip
    to, size = getattr(TensorProto, dtype.upper()), b.size()
    if dtype != "int64" and b.chance(0.4):
        scaled = b.op("Cast", b.op("Mul", size, factor), to=to)
    else:
        scaled = b.op("Mul", b.op("Cast", size, to=to), b.constant(factor, dtype))
    if b.chance(0.3):
        scaled = b.op(b.choice("Add", "Sub"), scaled, b.constant(factor, dtype))
    back = b.op("Div", b.op("Cast", scaled, to=INT64), factor)
    return Value(b.op("Mod", back, 7) if factor == 2 else back, SIZE)


@step(SIZE, 3)
def in_floats(b):
    dtype = b.choice("float", "float", "double", "float16")
    x = b.op("Cast", b.natural(), to=getattr(TensorProto, dtype.upper()))
    # ONNX Runtime computes float16 in float32, so that only what is exact in both has one right answer.
    numbers = (0.5, 1.5, 2.0) if dtype == "float16" else (0.5, 1.5, 2.0, 3.0, 0.7, 1.1)
    for op in b.random.choices(["Mul", "Div", "Add", "Sqrt"], k=b.choice(1, 1, 2)):
        if op == "Sqrt":
            x = b.op("Sqrt", b.op("Abs", x))
        else:
            number = b.constant(
                2.0 if (op, dtype) == ("Div", "float16") else b.choice(*numbers), dtype.removesuffix("16")
            )
            x = b.op(op, x, b.op("Cast", number, to=TensorProto.FLOAT16) if dtype == "float16" else number)
    if rounding := b.choice("Floor", "Ceil", "Round", None):
        x = b.op(rounding, x)
    return natural(b.op("Cast", x, to=INT64))


@step(SIZE, 1.2)
def from_data(b):
    if not b.is_in_function:
        if b.chance(0.25):
            return natural(b.op("ArgMax", scores(b), keepdims=0))
        return natural(count_of_mask(b) if b.chance(0.5) else b.dim(b.op("NonZero", mask(b)), 1))


@step(SIZE, 1.2)
def small_input(b):
    if not b.is_in_function:
        if b.chance(0.5):
            return Value(b.input("k", "int64"), SIZE)
        b.draft.initializers.setdefault("preset", f"int64 preset = {{{b.choice(1, 2, 3)}}}")
        return natural(b.input("preset", "int64"))


@step(FLAG, 10)
def comparison(b):
    op = b.choice("Equal", "Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual")
    return Value(b.op(op, b.size(), b.operand(0, 1, 1, 2, 3)), FLAG)


@step(FLAG, 1)
def is_not_zero(b):
    return Value(b.op("Cast", b.size(), to=BOOL), FLAG)


@step(FLAG, 3)
def flag_input(b):
    return None if b.is_in_function else Value(b.input("flag", "bool"), FLAG)


@step(FLAG, 1.5)
def flag_from_data(b):
    return None if b.is_in_function else Value(b.op("Greater", count_of_mask(b), b.choice(0, 1)), FLAG)


@step(FLAG, 2)
def logic(b):
    op = b.choice("Not", "And", "Or", "Xor")
    return Value(b.op(op, *[b.some(FLAG, 0.5) for _ in range(1 if op == "Not" else 2)]), FLAG)
