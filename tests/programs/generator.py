"""Small random programs, by seed."""

from random import Random

import control_steps  # noqa: F401  (each of these registers its steps)
import index_steps  # noqa: F401
import onnx
import tensor_steps  # noqa: F401
from blocks import TENSOR, Block, Draft, Value
from nests import nest

HEADER = '<ir_version: 10, opset_import: ["" : 21, "local" : 1]>'
MOST_NODES = 70


def program(seed):
    random = Random(seed)
    while (text := _text(random, _few_steps)).count("[node") > MOST_NODES:
        pass
    return onnx.parser.parse_model(text)


def nest_of_loops(seed):
    return onnx.parser.parse_model(_text(Random(seed), nest))


def _few_steps(block):
    return [block.grow() for _ in range(block.random.randint(1, 4))][-2:]


def _text(random, results_of):
    sizes = ["n", "m", "p"][: random.choices([1, 2, 3], [5, 4, 1])[0]]
    block = Block(Draft(random, sizes))
    for name, size in zip("xyz", sizes):
        dims = random.choice([(size,), (size,), (size, 2), (random.choice([1, 2]), size), (sizes[0], size)])
        block.values.append(Value(block.input(name, "float", *dims), TENSOR, dims))
    outputs = [block.op("Identity", result) for result in results_of(block)]
    draft = block.draft
    weights = f"<{', '.join(draft.initializers.values())}>" if draft.initializers else ""
    signature = f"({', '.join(draft.inputs.values())}) => ({', '.join(outputs)})"
    return "\n".join([HEADER, f"program {signature} {weights} {block.text()}", *draft.functions])
