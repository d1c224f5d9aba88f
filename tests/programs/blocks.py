"""A program in ONNX's text syntax while it is being written: its blocks, and the values that each can read."""

from collections import defaultdict
from itertools import count

import attrs

TENSOR, INDEX, SIZE, FLAG = "tensor", "index", "size", "flag"
TYPES = {TENSOR: "float[]", INDEX: "int64[]", SIZE: "int64", FLAG: "bool"}
END = 2**63 - 1
STEPS = defaultdict(list)


def step(kind, weight):
    """Registers a function that adds nodes to a block and returns a value, or None if it finds no operands."""

    def register(function):
        STEPS[kind].append((function, weight))
        return function

    return register


@attrs.frozen
class Value:
    """A float tensor, an int64 tensor, an int64 scalar or a bool scalar.

    Equal labels in `dims` are sizes that were meant to be equal, and None is an unknown rank. These only steer the
    generator towards programs that run: the oracle knows nothing of them.
    """

    name: str
    kind: str
    dims: tuple | None = ()
    is_natural: bool = False

    def __str__(self):
        return self.name


class Draft:
    """What all blocks of a program share."""

    def __init__(self, random, sizes):
        self.random, self.sizes = random, sizes
        self.inputs, self.initializers, self.functions = {}, {}, []
        self._serials = count()

    def name(self, prefix):
        return f"{prefix}{next(self._serials)}"


class Block:
    """A graph, a branch, a body or a function. Blocks in a function cannot see the model's inputs and weights."""

    def __init__(self, draft, values=(), depth=0, is_in_function=False):
        self.draft, self.random, self.depth, self.is_in_function = draft, draft.random, depth, is_in_function
        self.values, self.lines = list(values), []

    def inner(self, *values):
        return Block(self.draft, [*self.values, *values], self.depth + 1, self.is_in_function)

    def chance(self, probability):
        return self.random.random() < probability

    def choice(self, *options):
        return self.random.choice(options)

    def label(self):
        return self.draft.name("d")

    def labels(self, rank):
        return tuple([self.label() for _ in range(rank)])

    # Nodes and constants

    def node(self, op, *inputs, outputs=1, **attributes):
        """The names of its outputs. An input may be a number or a list, which becomes an int64 constant."""
        reads = [self.constant(x) if isinstance(x, (int, list)) else str(x) for x in inputs]
        names = [self.draft.name("v") for _ in range(outputs)]
        settings = ", ".join([f"{key} = {value}" for key, value in attributes.items()])
        settings = f" <{settings}>" * bool(settings)
        self.lines.append(f"[{self.draft.name('node')}] {', '.join(names)} = {op}{settings} ({', '.join(reads)})")
        return names

    def op(self, op, *inputs, **attributes):
        return self.node(op, *inputs, **attributes)[0]

    def constant(self, value, dtype="int64"):
        elements = value if isinstance(value, list) else [value]
        written = f"{dtype}[{len(value)}]" if isinstance(value, list) else dtype
        body = f"{{{', '.join(map(str, elements))}}}"
        if self.is_in_function:
            return self.op("Constant", value=f"{written} {body}")
        spelt = "_".join([str(x).replace(str(END), "end").replace("-", "minus").replace(".", "p") for x in elements])
        name = f"{dtype}_{'list_' * isinstance(value, list)}{spelt}"
        self.draft.initializers[name] = f"{written} {name} = {body}"
        return name

    def table(self, length):
        return self.constant(list(range(length)), "float")

    def vector(self, *sizes):
        """A list of numbers and scalars, as a tensor."""
        if all([isinstance(size, int) for size in sizes]):
            return self.constant(list(sizes))
        parts = [[size] if isinstance(size, int) else self.op("Unsqueeze", size, [0]) for size in sizes]
        return parts[0] if len(parts) == 1 else self.op("Concat", *parts, axis=0)

    def dim(self, tensor, axis):
        return self.op("Gather", self.op("Shape", tensor), axis)

    def input(self, name, dtype, *dims):
        """One of the model's inputs, which is declared at its first use."""
        self.draft.inputs.setdefault(
            name, f"{dtype}[{', '.join(map(str, dims))}] {name}" if dims else f"{dtype} {name}"
        )
        return name

    def graph(self, inputs, outputs, declared=""):
        """This block as an attribute."""
        results = [f"{declared} {self.op('Identity', output)}" for output in outputs]
        return f"{self.draft.name('block')} ({', '.join(inputs)}) => ({', '.join(results)}) {self.text()}"

    def text(self):
        return "{\n" + "\n".join(self.lines) + "\n}"

    # Values

    def grow(self, kind=None):
        """A new value."""
        kind = kind or self.random.choices([TENSOR, SIZE, "control"], [5, 1, 3 if self.depth == 0 else 1])[0]
        functions, weights = zip(*STEPS[TENSOR if kind == "control" and self.depth >= 3 else kind])
        while (value := self.random.choices(functions, weights)[0](self)) is None:
            pass
        self.values.append(value)
        return value

    def pick(self, kind, fits=lambda value: True):
        """One that is there already, a recent one more likely; or None."""
        values = [value for value in self.values if value.kind == kind and fits(value)]
        return values[-1 - int(len(values) * self.random.random() ** 2)] if values else None

    def some(self, kind, fresh=0.3):
        return (None if self.chance(fresh) else self.pick(kind)) or self.grow(kind)

    def tensor(self, least=1, most=3):
        """One of a known rank between these, or None."""
        return self.pick(TENSOR, lambda value: value.dims is not None and least <= len(value.dims) <= most)

    def size(self):
        return self.some(SIZE, 0.45)

    def operand(self, *constants):
        """A size, or one of the constants."""
        return self.size() if self.chance(0.4) else self.choice(*constants)

    def natural(self):
        """A size that is seldom negative."""
        size = self.size()
        if size.is_natural or self.chance(0.3):
            return size
        return Value(self.op("Abs", size) if self.chance(0.5) else self.op("Max", size, 0), SIZE, is_natural=True)
