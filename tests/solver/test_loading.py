"""What passes, loads: models are mutated, and held against onnx.checker and ONNX Runtime."""

import os
import random

import onnx
import onnxruntime as ort
import pytest
from onnx import AttributeProto, TensorProto, helper
from text_models import codes, parse

from shapecheck import ShapecheckError, check

ROUNDS = int(os.environ.get("SHAPECHECK_MUTANTS", "250"))

SOUND = """(float[2,3] x, bool c, float[3] w) => (float[2,3] y, float[2,2,3] all)
<float[3] w = {1, 2, 3}, int64 n = {2}, bool go = {1}, float[2,3] a, float[2,3] b> {
  [add] a = Add (x, w)
  [call] f = local.Scaled <by = 0.5> (a)
  [choose] b = If (c) <
    then_branch = t () => (float[2,3] o) <float[2,3] k> { [t1] k = Softmax <axis = 1> (f)  [t2] o = Neg (k) },
    else_branch = e () => (float[2,3] p) <float[2,3] a> { [e1] p = Transpose <perm = [0, 1]> (a) }>
  [loop] y, all = Loop (n, go, b) <
    body = l (int64 i, bool on, float[2,3] s) => (bool on2, float[2,3] s2, float[2,3] it) {
    [l1] on2 = Identity (on)
    [l2] s2 = Mul (s, x)
    [l3] it = Cast <to = 1> (s2)
  }>
}
<domain: "local", opset_import: ["" : 18]>
Scaled <by> (u) => (v) <float[2,3] m> { [f1] m = LeakyRelu <alpha: float = @by> (u)  [f2] v = Relu (m) }
<domain: "local", opset_import: ["" : 18]>
Unused <axis> (u) => (v) { [u1] m = Concat <axis: int = @axis> (u, u)  [u2] v = Elu <alpha = 1.0> (m) }
"""


def graphs_of(holder):
    yield holder
    for node in holder.node:
        yield from (graph for a in node.attribute if a.HasField("g") for graph in graphs_of(a.g))


def mutate(model, rng):
    """Change one thing, and say what."""
    holders = [graph for holder in (model.graph, *model.functions) for graph in graphs_of(holder)]
    graphs = [holder for holder in holders if isinstance(holder, onnx.GraphProto)]
    nodes = [node for holder in holders for node in holder.node]
    values = [v for h in holders for v in h.value_info] + [v for g in graphs for v in (*g.input, *g.output)]
    names = ["", "new", *[value.name for value in values], *[name for node in nodes for name in node.output]]
    pick = rng.choice
    node, value, function, holder = pick(nodes), pick(values), pick(model.functions), pick(holders)
    owner = pick([node for node in nodes if node.attribute])
    attribute, shape = pick(owner.attribute), value.type.tensor_type.shape
    imports = pick([model, *model.functions]).opset_import
    name, dtype = pick(names), pick([0, TensorProto.DOUBLE, TensorProto.INT64, TensorProto.UINT2, 99])

    def rename(old):
        for inner in graphs_of(holder):
            for listed in [listed for n in inner.node for listed in (n.input, n.output)]:
                listed[:] = [name if found == old else found for found in listed]

    changes = {
        "element type": lambda: setattr(value.type.tensor_type, "elem_type", dtype),
        "size": lambda: setattr(pick(shape.dim or [shape.dim.add()]), "dim_value", pick([1, 5])),
        "rank": lambda: shape.dim.add(dim_value=1),
        "no type": lambda: value.ClearField("type"),
        "declared name": lambda: setattr(value, "name", name),
        "declaration": lambda: holder.value_info.append(helper.make_tensor_value_info(name, pick([1, 7]), [5])),
        "tensor name": lambda: rename(pick(pick(holder.node).output)),
        "output name": lambda: node.output.__setitem__(0, name),
        "input name": lambda: node.input.__setitem__(0, name),
        "arity": lambda: pick([node.input, node.output]).append(name),
        "fewer": lambda: pick([node.input, node.output]).pop(),
        "node name": lambda: setattr(node, "name", pick(nodes).name),
        "graph name": lambda: setattr(holder, "name", pick(["", "Scaled"])),
        "operator": lambda: setattr(node, "op_type", pick(["", "Upsample", "FastGelu", "Gelu", "Binarizer", "Scaled"])),
        "domain": lambda: setattr(pick([node, function]), "domain", pick(["", "ai.onnx", "ai.onnx.ml", "local", "z"])),
        "overload": lambda: setattr(pick([node, function]), "overload", "other"),
        "opset": lambda: setattr(pick(imports), "version", pick([-1, 0, 6, 13, 19, 2**40])),
        "import": lambda: imports.remove(pick(imports)),
        "IR version": lambda: setattr(model, "ir_version", pick([0, 2, 3, 7, 99])),
        "attribute twice": lambda: owner.attribute.append(attribute),
        "attribute gone": lambda: owner.attribute.remove(attribute),
        "attribute name": lambda: setattr(attribute, "name", pick(["", "axis"])),
        "attribute type": lambda: setattr(attribute, "type", pick(AttributeProto.AttributeType.values())),
        "attribute value": lambda: setattr(attribute, pick("fi"), 1),
        "reference": lambda: setattr(attribute, "ref_attr_name", pick(["by", "other"])),
        "function twice": lambda: model.functions.append(function),
        "signature": lambda: pick([function.input, function.output, function.attribute]).append(pick(["u", "v", "by"])),
        "default": lambda: setattr(pick(model.graph.initializer), "name", name),
    }
    kind = pick(list(changes))
    changes[kind]()
    return kind


def refusal(model):
    """Why the checker or the runtime does not load it. Outputs need no type, and nodes no order."""
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError, RuntimeError) as error:
        if "topologically sorted" not in str(error) and "Field 'type' of 'value_info'" not in str(error):
            return str(error)
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    try:
        ort.InferenceSession(model.SerializeToString(), options)
    except Exception as error:
        return str(error)
    return None


def test_the_unmutated_model_is_sound():
    assert refusal(parse(SOUND)) is None and check(parse(SOUND)).diagnostics == []


def test_nothing_that_fails_to_load_passes_in_silence():
    missed = []
    for seed in range(ROUNDS):
        model = parse(SOUND)
        kind = mutate(model, random.Random(seed))
        try:
            report = check(model)
        except ShapecheckError:
            continue
        assert "internal-error" not in codes(report), (seed, kind)
        if not report.diagnostics and (reason := refusal(model)):
            missed.append(f"{seed} {kind}: {reason[:250]}")
        elif {*codes(report)} == {"false-declaration"}:
            repaired = report.to_onnx()
            if reason := codes(check(repaired)) or refusal(repaired):
                missed.append(f"{seed} {kind}, once repaired: {str(reason)[:250]}")
    assert not missed, "\n".join(missed)


@pytest.mark.parametrize(
    ("old", "new", "node", "words"),
    [
        ("[t2]", "[t1]", "t1", "two nodes are named 't1'"),
        ("[t2] o = Neg (k)", "[t2] o = Neg (k) [again] a = Neg (k)", "again", "in an enclosing graph"),
        ("(float[2,3] p)", "(float[2,3] a)", "choose", "which it does not define"),
        ("float[3] w)", "float[4] w)", None, "its default is float32[3]"),
        ("<axis = 1>", "<axis = 1, axis = 1>", "t1", "'axis' twice"),
        ("<axis = 1>", "<axis: int = @by>", "t1", "although ONNX Runtime runs it"),
        ("= @by", "= @other", "f1", "no enclosing function declares"),
        ("Neg (k)", "Upsample (k, w)", "t2", "deprecated in opset 18, in favour of Resize"),
        ("Neg (k)", "FastGelu (k)", "t2", "exists in the domain 'com.microsoft'"),
        ("Neg (k)", "z.Neg (k)", "t2", "does not import"),
        ("18]>\nScaled", "15]>\nScaled", "f1", "differs between opset 15"),
        ("Unused <axis>", "Scaled <axis>", None, "'Scaled' is defined twice"),
        ("<alpha = 1.0>", "<beta = 1.0>", "u2", "which nothing calls"),
    ],
)
def test_the_error_names_its_cause_and_its_node(old, new, node, words):
    errors = check(parse(SOUND.replace(old, new))).errors
    assert [error.node for error in errors if words in error.message] == [node]


def test_what_loads_is_not_refused():
    """Constants may share a name, a body's input may hide an outer tensor, and a later node may reuse a name."""
    more = "[add] q = Constant <value_int = 1> () [late] k = Neg (y) }\n<domain"
    model = parse(SOUND.replace("}\n<domain", more, 1).replace("int64 i,", "int64 n,"))
    assert refusal(model) is None and check(model).diagnostics == []


def test_an_unknown_operator_is_told_of_its_namesake():
    (warning,) = check(parse("(float[2] x) => (float[2] y) { y = com.acme.Relu (x) }")).diagnostics
    assert "Relu exists in the domain 'ai.onnx'" in warning.notes


@pytest.mark.parametrize(
    ("reference", "expected"),
    [("alpha: float", []), ("alpha: int", ["bad-attribute"]), ("slope: float", ["bad-attribute"])],
)
def test_a_reference_that_no_call_supplies_is_held_to_the_schema(reference, expected):
    model = parse(SOUND.replace("local.Scaled <by = 0.5>", "local.Scaled").replace("alpha: float", reference))
    assert codes(check(model)) == expected
