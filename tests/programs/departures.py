"""Where ONNX Runtime departs from the specification. A request that meets one of these is left aside.

Each is told without shapecheck: by the runtime's own words, or by a tripwire in the runtime's copy of the model, which
is a few nodes before an operator that fail just where the departure arises.
"""

import re

import onnx

TRIPPED = "tripwire"

REFUSALS = (
    TRIPPED,
    # A Scan whose body gives a rank that the runtime cannot infer as it loads the model.
    "Subgraph must have the shape set for all outputs",
    # A Pad that wraps an empty tensor.
    "Unexpected mode of 3",
)

# For each operator, nodes that compute the bool `trips` from its inputs `a` and `b`, its `axis` and its `last` output.
FATAL = {
    # It refuses a Scan of no steps, or dies of a division by zero, as it does in moving an axis past empty rows.
    "Scan": """sizes = Shape (scanned)  steps = Gather (sizes, axis)  has_none = Equal (steps, zero)
        at = Unsqueeze (axis, zeros)  before = Slice (sizes, zeros, at)  rows = ReduceProd <keepdims = 0> (before)
        fewer = Min (rows, steps)  moves = Greater (fewer, one)  count = Size (scanned)  is_empty = Equal (count, zero)
        dies = And (moves, is_empty)  trips = Or (has_none, dies)""",
}
# These excuse only that it runs: it skips checks on empty tensors, and on the axes of a scalar.
LENIENT = {
    "GatherND": "count = Size (a)  trips = Equal (count, zero)",
    # It stacks items of different shapes if they have as many bytes.
    "Loop": """least = ReduceMin <keepdims = 0> (marks)  most = ReduceMax <keepdims = 0> (marks)
        trips = Greater (most, least)""",
    "Concat": """first = Shape (a)  second = Shape (b)  gaps = Sub (first, second)  at = Unsqueeze (axis, zeros)
        others = ScatterElements (gaps, at, zeros)  gap = ReduceL1 <keepdims = 0> (others)
        rank = Size (first)  other_rank = Size (second)  ranks = Sub (rank, other_rank)  apart = Abs (ranks)
        both = Add (gap, apart)  trips = Greater (both, zero)""",
    "ConcatFromSequence": """counts = SequenceMap (a) <body = b (float[] item) => (int64 size) { size = Size (item) }>
        listed = ConcatFromSequence <axis = 0, new_axis = 1> (counts)
        least = ReduceMin <keepdims = 0> (listed)  trips = Equal (least, zero)""",
    "ReduceSum": "sizes = Shape (a)  rank = Size (sizes)  trips = Equal (rank, zero)",
}
# In a Loop's body, a number that tells the shapes of its `item` apart. The `marks` list it.
MARK = """sizes = Shape (item)  rank = Size (sizes)  places = Range (zero, rank, one)
    base = Constant <value_int = 512> ()  weights = Pow (base, places)  digits = Add (sizes, one)
    parts = Mul (digits, weights)  mark = ReduceSum <keepdims = 0> (parts)"""
# These excuse only a refusal.
STRICT = {
    # What a Loop of no turns stacks has the rank and sizes that the runtime could infer as it loaded the model.
    "Loop": "sizes = Shape (last)  turns = Gather (sizes, zero)  trips = Equal (turns, zero)",
}


def is_departure(refusal):
    return any([re.search(pattern, refusal) for pattern in REFUSALS])


def add_tripwires(model, wires):
    for graph in (model.graph, *model.functions):
        _wire(graph, wires)


def _wire(graph, wires):
    nodes = []
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.type == onnx.AttributeProto.GRAPH:
                _wire(attribute.g, wires)
        nodes += _wired(node, wires[node.op_type]) if node.op_type in wires else [node]
    if len(nodes) > len(graph.node):
        del graph.node[:]
        graph.node.extend(nodes)


def _can_depart(node):
    if node.op_type == "Loop":
        return len(node.output) > len(node.input) - 2
    return node.op_type not in ("Concat", "ReduceSum") or len(node.input) == 2


def _wired(node, test):
    """The node with its tripwire. A Scan's input and a Loop's output pass through that, which puts it in between."""
    attributes = {attribute.name: attribute for attribute in node.attribute}
    if not _can_depart(node):
        return [node]
    prefix, operands = f"{TRIPPED}_{node.output[0]}_", dict(zip("ab", node.input))
    axis = attributes["axis"].i if "axis" in attributes else 0
    if node.op_type == "Scan":
        operands |= {"scanned": node.input[-attributes["num_scan_inputs"].i], "held": node.input[0]}
        axis = attributes["scan_input_axes"].ints[0] if "scan_input_axes" in attributes else 0
        node.input[0] = prefix + "passed"
    elif node.op_type == "Loop":
        operands = {"held": prefix + "last", "passed": node.output[-1]}
        node.output[-1] = prefix + "last"
        if "marks" in test:
            body = attributes["body"].g
            body.node.extend(_nodes(MARK, prefix + "body_", {"item": body.output[-1].name}, axis))
            body.output.append(onnx.helper.make_tensor_value_info(prefix + "body_mark", onnx.TensorProto.INT64, []))
            node.output.append(prefix + "marks")
    passing = "own = Shape (held)  same = Add (own, nothing)  passed = Reshape <allowzero = 1> (held, same)"
    ending = f"index = Cast <to = 7> (trips)  nothing = Gather (zeros, index)  {passing * ('held' in operands)}"
    wire = _nodes(f"{test}  {ending}", prefix, operands, axis)
    return [*wire, node] if node.op_type == "Scan" else [node, *wire]


def _nodes(lines, prefix, operands, axis):
    text = f"""wire () => () {{
        zero = Constant <value_int = 0> ()  one = Constant <value_int = 1> ()  axis = Constant <value_int = {axis}> ()
        zeros = Constant <value_ints = [0]> ()
        {lines}
    }}"""
    wire = onnx.parser.parse_graph(text).node
    for added in wire:
        added.name = prefix + added.output[0]
        for names in added.input, added.output:
            names[:] = [operands.get(name, name and prefix + name) for name in names]
    return wire
