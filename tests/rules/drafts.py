"""Building a random model around one set of example sizes. Now and then a choice is spoilt on purpose."""

from contextlib import contextmanager

import numpy as np
from onnx import helper, numpy_helper

FAULT_RATE = 0.04


class Tied(int):
    """A size that is the same dim wherever it is used, since ONNX Runtime does not check what the spec says of it."""

    def __new__(cls, size, symbol=None):
        tied = super().__new__(cls, size)
        tied.dim = symbol or size
        return tied


class Draft:
    def __init__(self, rng, opset):
        self.rng, self.opset, self.pick, self.between = rng, opset, rng.choice, rng.randint
        self.nodes, self.initializers = [], []
        self.inputs = {}  # name: (dims, dtype, filler)
        self.sizes = {}  # each symbol's example size
        self.is_foreseeable = True  # whether the sizes show if a run fails, which they do not for fed values
        self.least_size = 0  # 1 where an empty input crashes or hangs ONNX Runtime
        self.count = 0

    def chance(self, probability=0.5):
        return self.rng.random() > 1 - probability

    def maybe(self, value):
        return value if self.chance() else None

    def since(self, opset, value):
        return value if self.opset >= opset else None

    def spoilt(self, number, least=-9):
        return max(number + self.pick([-1, 1, 2]), least) if self.chance(FAULT_RATE) else number

    def size(self):
        return self.between(1, 6)

    def numbers(self, count, low, high):
        return [self.between(low, high) for _ in range(count)]

    def shape(self, least=0, most=4):
        return self.numbers(self.between(least, most), 1, 6)

    def broadcastable(self, shape):
        return [1 if self.chance(0.3) else size for size in shape[self.between(0, len(shape)) :]]

    def axis(self, rank):
        """Opset 11 brought negative axes."""
        if self.chance(FAULT_RATE) or rank == 0:
            return rank
        return self.between(-rank if self.opset >= 11 else 0, rank - 1)

    def axes(self, rank):
        chosen = self.rng.sample(range(rank), self.between(min(rank, 1), rank))
        return [axis - rank if self.opset >= 11 and self.chance(0.3) else axis for axis in chosen]

    def name(self, stem="t"):
        self.count += 1
        return f"{stem}{self.count}"

    def dim(self, size):
        """The size itself, a symbol shared with its equals, or one of its own."""
        if isinstance(size, Tied):
            return size.dim
        symbol = self.pick([None, f"n{size}", f"n{size}", self.name("m")])
        if symbol:
            self.sizes[symbol] = size
        return symbol or size

    def tied(self, size):
        return Tied(size, self.dim(size))

    def tensor(self, shape, dtype=np.float32, filler=None, *, exact=False):
        """An input. It is filled with a number, or with random ones."""
        if not exact:
            shape = [size if isinstance(size, Tied) else self.spoilt(size, 1) for size in shape]
            shape = shape[1:] if self.chance(FAULT_RATE / 2) else shape
        self.inputs[name := self.name("x")] = [self.dim(size) for size in shape], dtype, filler
        return name

    def constant(self, value, dtype=np.int64):
        self.initializers.append(numpy_helper.from_array(np.array(value, dtype), self.name("c")))
        return self.initializers[-1].name

    def parameter(self, value, dtype=np.int64):
        """Integers that are constant, fed at run time, or taken from the shape of another input."""
        source = self.pick(["constant", "constant", "fed", "shape"])
        if source == "fed":
            self.is_foreseeable = False
            self.inputs[name := self.name("p")] = list(np.shape(value)), dtype, value
            return name
        flat = np.ravel(value).tolist()
        if source == "shape" and dtype == np.int64 and flat and 0 < min(flat) <= max(flat) < 9 and len(flat) < 5:
            sizes = self.node("Shape", self.tensor(flat, exact=True))
            return self.node("Gather", sizes, self.constant(np.arange(len(flat)).reshape(np.shape(value))))
        return self.constant(value, dtype)

    def node(self, op_type, *inputs, outputs=1, **attributes):
        names, inputs = [self.name() for _ in range(outputs)], [name or "" for name in inputs]
        while inputs and not inputs[-1] and op_type != "Loop":
            inputs.pop()
        attributes = {key: value for key, value in attributes.items() if not isinstance(value, list) or value}
        self.nodes.append(helper.make_node(op_type, inputs, names, **attributes))
        return names[0] if outputs == 1 else names

    def node_with(self, opset, op_type, *inputs, outputs=1, as_inputs, **attributes):
        """A node some of whose attributes became inputs in this opset."""
        if self.opset < opset:
            return self.node(op_type, *inputs, outputs=outputs, **attributes, **as_inputs)
        extra = [None if value is None else self.parameter(value) for value in as_inputs.values()]
        return self.node(op_type, *inputs, *extra, outputs=outputs, **attributes)

    @contextmanager
    def subgraph(self, **inputs):
        """Yields a graph that takes the nodes made meanwhile. The caller adds its outputs."""
        graph = helper.make_graph([], self.name("g"), [helper.make_value_info(*item) for item in inputs.items()], [])
        outer, self.nodes = self.nodes, []
        try:
            yield graph
            graph.node.extend(self.nodes)
        finally:
            self.nodes = outer

    def model(self, *, shaped=True):
        """Every tensor is an output. Without input shapes, only a runtime's kernels can refuse it."""
        inputs = [
            helper.make_tensor_value_info(name, element_type(dtype), dims if shaped else None)
            for name, (dims, dtype, _) in self.inputs.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for node in self.nodes for name in node.output]
        graph = helper.make_graph(self.nodes, "draft", inputs, outputs, self.initializers)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("ai.onnx.ml", 3)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def feeds(self, sizes):
        generator, feeds = np.random.default_rng(0), {}
        for name, (dims, dtype, filler) in self.inputs.items():
            shape = [sizes.get(dim, dim) for dim in dims]
            data = generator.integers(0, 3, shape) if filler is None else np.broadcast_to(filler, shape)
            feeds[name] = np.array(np.asarray(data).astype(str) if dtype is object else data, dtype, order="C")
        return feeds

    def nearby_sizes(self):
        """The example sizes with some of them changed."""
        return {
            symbol: self.pick([1, size + 1, max(size - 1, 1), 2 * size, self.between(self.least_size, 12)])
            if self.chance(0.35)
            else size
            for symbol, size in self.sizes.items()
        }


def element_type(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
