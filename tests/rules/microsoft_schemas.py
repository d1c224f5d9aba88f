"""The schemas of ONNX Runtime's own operators that have a rule. Run this file to write rules/microsoft/schemas.json."""

import json
from pathlib import Path

import onnxruntime
from onnx import defs, helper
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

from shapecheck.solver.registry import all_rules

FILE = Path(__file__).parents[2] / "rules/microsoft/schemas.json"
SCHEMAS = {
    (schema.domain, schema.name): schema
    for schema in sorted(get_all_operator_schema(), key=lambda schema: -schema.since_version)
    if not defs.has(schema.name, schema.domain)
}
RULES = {key: rules[0] for key, rules in all_rules().items() if key in SCHEMAS}


def _parameter(formal):
    option = "" if formal.option.name == "Single" else formal.option.name
    return (
        f"{formal.name.replace(' ', '_')} {formal.typeStr} {option} {'' if formal.isHomogeneous else 'mixed'}".strip()
    )


def _takes_any_attribute(schema):
    """The runtime's schemas do not say; it refuses an unknown attribute before it looks at types."""
    inputs = [f"x{position}" for position in range(schema.min_input)]
    outputs = [f"y{position}" for position in range(max(schema.min_output, 1))]
    node = helper.make_node(schema.name, inputs, outputs, domain=schema.domain, unheard_of=1)
    declared = [helper.make_tensor_value_info(name, 14, None) for name in inputs]
    graph = helper.make_graph([node], "g", declared, [helper.make_empty_tensor_value_info(outputs[0])])
    opsets = [helper.make_opsetid(domain, 1 if domain else 9) for domain in {"", schema.domain}]
    try:
        onnxruntime.InferenceSession(helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString())
    except Exception as error:
        return "Unrecognized attribute" not in str(error)
    return True


def _entry(schema):
    types = {
        constraint.type_param_str: " ".join(kind[len("tensor(") : -1] for kind in sorted(constraint.allowed_type_strs))
        for constraint in schema.type_constraints
    }
    return {
        "inputs": list(map(_parameter, schema.inputs)),
        "outputs": list(map(_parameter, schema.outputs)),
        "types": types,
        "attributes": [
            f"{name} {a.type.name}{' required' * a.required}" for name, a in sorted(schema.attributes.items())
        ],
    } | ({"takes_any_attribute": True} if _takes_any_attribute(schema) else {})


def entries():
    """The two copying operators take sequences too, which the file cannot say."""
    keys = [key for key in sorted(RULES) if not key[1].startswith("Memcpy")]
    return {".".join(filter(None, key)): _entry(SCHEMAS[key]) for key in keys}


if __name__ == "__main__":
    lines = [f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in entries().items()]
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
