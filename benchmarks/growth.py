"""Models that grow in one respect each, for scaling.py."""

from __future__ import annotations

from collections.abc import Callable

import onnx

HEADER = '<ir_version: 10, opset_import: ["" : 18]>\n'


def _model(signature: str, lines: list[str]) -> onnx.ModelProto:
    return onnx.parser.parse_model(f"{HEADER}grown {signature} {{\n" + "\n".join(lines) + "\n}")


def depth(levels: int) -> onnx.ModelProto:
    """A U-Net, whose skips require the sizes to halve so many times."""
    lines = []
    for i in range(levels):
        lines.append(f"down{i + 1} = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (down{i})")
    current = f"down{levels}"
    for i in reversed(range(levels)):
        lines.append(f"wide{i} = Resize ({current}, , twice)  joined{i} = Concat <axis = 1> (wide{i}, down{i})")
        current = f"joined{i}"
    return _model(f"(float[n,1,h,w] down0) => ({current}) <float[4] twice = {{1, 1, 2, 2}}>", lines)


def symbols(count: int) -> onnx.ModelProto:
    """Each input has a size of its own, which has to broadcast with its neighbour's."""
    inputs = ", ".join(f"float[n{i}] x{i}" for i in range(count))
    lines = [f"y{i} = Add (x{i}, x{i - 1})" for i in range(1, count)]
    return _model(f"({inputs}) => (y{count - 1})", lines)


def strides(count: int) -> onnx.ModelProto:
    """Pools of many strides on one input, each pooled once more."""
    lines = []
    for i in range(count):
        lines.append(f"p{i} = MaxPool <kernel_shape = [3], strides = [{i + 2}], pads = [1, 1]> (x)")
        lines.append(f"q{i} = AveragePool <kernel_shape = [2], strides = [2], ceil_mode = 1> (p{i})")
    lines.append(f"y = Concat <axis = 2> ({', '.join(f'q{i}' for i in range(count))})")
    return _model("(float[1,1,n] x) => (y)", lines)


def nesting(levels: int) -> onnx.ModelProto:
    """Branches on a size, one inside the other."""
    inner = f"r{levels} = Relu (x)"
    for i in reversed(range(levels)):
        inner = f"""k{i} = Constant <value = int64 {{{i + 1}}}> ()  c{i} = Greater (count, k{i})
            r{i} = If (c{i}) <then_branch = t{i} () => (r{i + 1}) {{ {inner} }},
                              else_branch = e{i} () => (s{i}) {{ s{i} = Concat <axis = 0> (x, x) }}>"""
    return _model("(float[n] x) => (r0)", ["count = Size (x)", inner])


def loops(levels: int) -> onnx.ModelProto:
    """Loops, one inside the other, each of which appends to its state."""
    inner = f"r{levels} = Identity (s{levels})"
    for i in reversed(range(levels)):
        inner = f"""r{i} = Loop (count, , s{i}) <body = b{i} (i{i}, go{i}, s{i + 1}) => (go{i}, longer{i}) {{
            {inner}  longer{i} = Concat <axis = 0> (r{i + 1}, s0) }}>"""
    return _model("(float[n] s0) => (r0)", ["count = Size (s0)", inner])


def declarations(count: int) -> onnx.ModelProto:
    """Every tensor is declared with a formula, of which every tenth is wrong."""
    declared = ", ".join(f'float["n + {i + (i % 10 == 0)}"] t{i}' for i in range(1, count))
    lines = [f"t{i + 1} = Pad (t{i}, pads)" for i in range(count)]
    return _model(f"(float[n] t0) => (t{count}) <int64[2] pads = {{0, 1}}, {declared}>", lines)


def pyramid(levels: int) -> onnx.ModelProto:
    """An image pyramid: each level is the one before at 0.9 of its size, rounded in float32, and is convolved."""
    lines = [f"t{i + 1} = Resize (t{i}, , scales)  found{i} = Conv (t{i + 1}, kernel)" for i in range(levels)]
    inputs = "(float[1,1,h,w] t0, float[1,1,3,3] kernel)"
    return _model(f"{inputs} => (t{levels}) <float[4] scales = {{1, 1, 0.9, 0.9}}>", lines)


def caches(layers: int) -> onnx.ModelProto:
    """Each layer's cache has a batch and a length of its own, and all share one mask."""
    inputs = ", ".join(f"float[b{i},past{i},8] cache{i}" for i in range(layers))
    lines = [
        f"""keys{i} = Concat <axis = 1> (cache{i}, x{i})  turned{i} = Transpose <perm = [0, 2, 1]> (keys{i})
        scores{i} = MatMul (x{i}, turned{i})  masked{i} = Add (scores{i}, mask)
        x{i + 1} = MatMul (masked{i}, keys{i})"""
        for i in range(layers)
    ]
    return _model(f"(float[b,seq,8] x0, float[b,1,total] mask, {inputs}) => (x{layers})", lines)


def windows(steps: int) -> onnx.ModelProto:
    """A cache that is appended to, and cut to its last 512 positions, again and again."""
    lines = [f"long{i} = Concat <axis = 0> (t{i}, x)  t{i + 1} = Slice (long{i}, start, end)" for i in range(steps)]
    constants = f"<int64[1] start = {{-512}}, int64[1] end = {{{2**63 - 1}}}>"
    return _model(f"(float[past] t0, float[n] x) => (t{steps}) {constants}", lines)


# With the smaller of the two extents that are measured.
GROWING: dict[Callable[[int], onnx.ModelProto], int] = {
    depth: 3,
    symbols: 100,
    strides: 30,
    nesting: 3,
    loops: 3,
    declarations: 400,
    pyramid: 6,
    caches: 8,
    windows: 5,
}
