"""What passes in silence loads and runs: valid nodes, with one attribute or small constant spoilt at random."""

import random
import re

import numpy as np
import onnx
import pytest
from differential import open_session
from hypothesis import settings
from microsoft_cases import ON_CPU, Case
from microsoft_schemas import SCHEMAS
from onnx import defs, helper, numpy_helper
from random_nodes import MAKERS
from test_random_nodes import draft_node

from shapecheck import check
from shapecheck.analysis.verification import samples

SEEDS = range(max(settings().max_examples // 25, 1))  # `--hypothesis-profile long` runs many more
NUMBERS = (-2, -1, 0, 1, 2, 3, 5)
WORDS = ["", "x"]
# Limits of the CPU kernels, which the runtime's other providers do not have, and of the machine.
ELSEWHERE = re.compile(r"NOT_IMPLEMENTED|CPU|CUDA|WebGPU|construct locale")


def _new_value(rng, formal, old):
    kind = formal.type.name
    words = [*WORDS, *re.findall(r"""["'`](\w+)["'`]""", formal.description)]
    element = {"INT": rng.choice(NUMBERS), "FLOAT": rng.choice(NUMBERS) / 2, "STRING": rng.choice(words)}.get(
        kind.removesuffix("S")
    )
    if element is None or not kind.endswith("S"):
        return element
    old = list(old or [element] * rng.randint(1, 4))
    place = rng.randrange(len(old))
    return rng.choice([[*old, old[-1]], old[1:], [*old[:place], element, *old[place + 1 :]]]) or None


def _spoil_attribute(rng, node, schema):
    name = rng.choice(sorted(schema.attributes))
    old = next((attribute for attribute in node.attribute if attribute.name == name), None)
    value = _new_value(rng, schema.attributes[name], old and helper.get_attribute_value(old))
    if old:
        node.attribute.remove(old)
    if value is not None and rng.random() < 0.9:
        node.attribute.append(helper.make_attribute(name, value))


def _spoil_constant(rng, tensor):
    data = numpy_helper.to_array(tensor).copy()
    if data.dtype == object:
        return
    if data.size and rng.random() < 0.6:
        data.flat[rng.randrange(data.size)] = np.array(rng.choice([*NUMBERS, 9])).astype(data.dtype)
    else:
        data = rng.choice([data[None], np.append(data, data.ravel()[:1]), data.ravel()[1:]])
    tensor.CopyFrom(numpy_helper.from_array(data, tensor.name))


def spoil(rng, model, schema):
    node = model.graph.node[-1]
    constants = [tensor for tensor in model.graph.initializer if tensor.name in node.input]
    if constants and (not schema.attributes or rng.random() < 0.3):
        _spoil_constant(rng, rng.choice(constants))
    elif schema.attributes:
        _spoil_attribute(rng, node, schema)


def refusal(model, feeds):
    """Why the checker or the runtime refuses it, if one does."""
    try:
        context = onnx.checker.C.CheckerContext()
        context.ir_version, context.opset_imports = 10, {opset.domain: opset.version for opset in model.opset_import}
        if not model.graph.node[-1].attribute or all(a.type != a.GRAPH for a in model.graph.node[-1].attribute):
            onnx.checker.check_node(model.graph.node[-1], context)
        onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
        open_session(model).run(None, feeds)
    except Exception as error:
        return str(error)
    return None


def silent_fault(rng, model, feeds, schema):
    """Every input is given as a constant, so that no proviso is left to excuse a refusal."""
    del model.graph.input[:]
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in feeds.items())
    if check(model).diagnostics or refusal(model, {}):
        return None
    spoil(rng, model, schema)
    report = check(model)
    assert "internal-error" not in [error.code for error in report.errors], report.errors[0].message
    if report.diagnostics or report.provisos or report.unchecked:
        return None
    if any(
        0 in getattr(fact, "shape", None) or () for fact in report.typed.facts.values() if getattr(fact, "shape", 0)
    ):
        return None  # ONNX Runtime has checks of its own on empty tensors
    reason = refusal(model, {})
    return (
        None
        if reason is None or ELSEWHERE.search(reason)
        else f"{onnx.printer.to_text(model.graph.node[-1])}\n{reason}"
    )


def standard_fault(rng, op_type):
    draft = draft_node(rng, op_type)
    model = draft.model()
    node = model.graph.node[-1]
    schema = defs.get_schema(node.op_type, 3 if node.domain else draft.opset, node.domain)
    return silent_fault(rng, model, draft.feeds(draft.sizes), schema)


def microsoft_fault(rng, line):
    case = Case.parse(line)
    sizes = samples.choose_sizes(check(case.model()).typed, 2)[-1]
    case = case.at({symbol.label: size for symbol, size in sizes.items()})
    fed = [(f"x{position}", x) for position, x in enumerate(case.inputs) if x and not x.elements]
    feeds = {name: np.ones(x.dims).astype(helper.tensor_dtype_to_np_dtype(x.dtype)) for name, x in fed if x.dtype != 8}
    feeds |= {name: np.full(x.dims, "a b", object) for name, x in fed if x.dtype == 8}
    return silent_fault(rng, case.model(), feeds, SCHEMAS[case.domain, case.op_type])


@pytest.mark.parametrize("op_type", sorted(MAKERS))
def test_no_spoilt_standard_node_passes_in_silence(op_type):
    assert [fault for seed in SEEDS if (fault := standard_fault(random.Random(f"{op_type}{seed}"), op_type))] == []


@pytest.mark.parametrize("line", ON_CPU, ids=lambda line: line.split()[0])
def test_no_spoilt_microsoft_node_passes_in_silence(line):
    assert [fault for seed in SEEDS if (fault := microsoft_fault(random.Random(f"{line}{seed}"), line))] == []
