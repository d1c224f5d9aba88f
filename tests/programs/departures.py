"""Where ONNX Runtime departs from the specification. A request that meets one of these is left aside.

Each is told without shapecheck: by the runtime's own words, or by a tripwire in the runtime's copy of the model, which
is a few nodes before an operator that fail just where the departure arises.
"""

import re

import onnx

TRIPPED = "tripwire"

REFUSALS = {
    "a tripwire": TRIPPED,
}

# For each operator, nodes that compute the bool `trips` from its operands a, b, ... and `axis`.
FATAL = {
    # It refuses a Scan of no steps, or dies of a division by zero.
    "Scan": "sizes = Shape (scanned)  steps = Gather (sizes, axis)  trips = Equal (steps, zero)",
}
LENIENT = {}


def is_departure(refusal):
    return any([re.search(pattern, refusal) for pattern in REFUSALS.values()])


def add_tripwires(model, wires):
    for graph in (model.graph, *model.functions):
        _wire(graph, wires)


def _wire(graph, wires):
    nodes = []
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.type == onnx.AttributeProto.GRAPH:
                _wire(attribute.g, wires)
        if node.op_type in wires:
            nodes += _tripwire(node, wires[node.op_type])
        nodes.append(node)
    if len(nodes) > len(graph.node):
        del graph.node[:]
        graph.node.extend(nodes)


def _tripwire(node, test):
    """Its nodes. The operator reads its first operand through them, so that they run before it."""
    attributes = {attribute.name: attribute for attribute in node.attribute}
    operands = dict(zip("abcde", node.input))
    axis = attributes["axis"].i if "axis" in attributes else 0
    if node.op_type == "Scan":
        operands["scanned"] = node.input[-attributes["num_scan_inputs"].i]
        axis = attributes["scan_input_axes"].ints[0] if "scan_input_axes" in attributes else 0
    text = f"""wire () => () {{
        zero = Constant <value_int = 0> ()  one = Constant <value_int = 1> ()  axis = Constant <value_int = {axis}> ()
        zeros = Constant <value_ints = [0]> ()
        {test}
        index = Cast <to = 7> (trips)  nothing = Gather (zeros, index)
        own = Shape (a)  same = Add (own, nothing)  passed = Reshape <allowzero = 1> (a, same)
    }}"""
    nodes, prefix = onnx.parser.parse_graph(text).node, f"{TRIPPED}_{node.output[0]}_"
    for added in nodes:
        added.input[:] = [operands.get(name, name and prefix + name) for name in added.input]
        added.output[:] = [prefix + name for name in added.output]
        added.name = added.output[0]
    node.input[0] = prefix + "passed"
    return nodes
