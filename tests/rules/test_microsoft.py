"""The rules of ONNX Runtime's own operators, against its schemas and its CPU kernels."""

import itertools
import json
import re

import onnx
import onnxruntime as ort
import pytest
from microsoft_cases import ELSEWHERE, ON_CPU, Case
from microsoft_schemas import FILE, RULES, SCHEMAS, entries
from onnx import helper

from shapecheck import check
from shapecheck.analysis.verification import verify
from shapecheck.analysis.verification.sessions import Refusal
from shapecheck.contract import samples
from shapecheck.solver.registry import all_rules

ATTRIBUTE_TYPES = {"INT": "int", "FLOAT": "float", "STRING": "str", "INTS": "tuple[int", "FLOATS": "tuple[float"}
# The schema forbids these, but the kernel does not look, and may read past an operand's end.
UNCHECKED_BY_KERNEL = re.compile(
    r"SkipLayerNormalization input [01] (axis 0|rank)|(QLinear(Softmax|Where|Concat)|ImageScaler) input \d rank"
)
NO_KERNEL_FOR_TYPE = re.compile(r"NOT_IMPLEMENTED|Unsupported data type")


def each(lines):
    return pytest.mark.parametrize(
        "case", [Case.parse(line) for line in lines], ids=[line.split()[0] for line in lines]
    )


@pytest.mark.parametrize("key", sorted(RULES), ids=".".join)
def test_signature_is_that_of_the_schema(key):
    rule, schema = RULES[key], SCHEMAS[key]
    annotations = rule.function.__annotations__
    if rule.variadic:
        assert rule.required_inputs <= schema.min_input and len(rule.inputs) < schema.max_input
    else:
        assert (rule.required_inputs, len(rule.inputs)) == (schema.min_input, schema.max_input)
    for name, formal in zip(rule.inputs, schema.inputs):
        assert annotations[name].endswith("None") == (formal.option.name == "Optional"), name
    for name in rule.attributes:
        assert annotations[name].startswith(ATTRIBUTE_TYPES[schema.attributes[name].type.name]), name
        assert name not in rule.required_attributes or schema.attributes[name].required, name
        default = onnx.AttributeProto.FromString(schema.attributes[name]._default_value)
        if default.type:
            value = helper.get_attribute_value(default)
            assert rule.function.__kwdefaults__[name] == (value.decode() if isinstance(value, bytes) else value), name


def test_stored_schemas_are_those_of_the_runtime():
    assert json.loads(FILE.read_text()) == entries()


def test_every_rule_has_a_case():
    cases = {(case.domain, case.op_type) for case in map(Case.parse, ON_CPU + ELSEWHERE)}
    assert cases == {key for key in RULES if key[0] != "com.microsoft.nchwc"}
    assert {key for key in all_rules() if key[0].startswith("com.microsoft")} <= SCHEMAS.keys()
    assert sum(domain == "com.microsoft" for domain, _ in cases) >= 75


@each(ON_CPU)
def test_types_are_those_of_real_runs(case):
    report = check(case.model())
    result = verify(report.typed)
    assert (report.diagnostics, result.wrong, result.unresolved) == ([], {}, [])
    assert [run.problem for run in result.runs if run.problem] == []


@each(ELSEWHERE)
def test_types_are_those_that_the_schema_describes(case):
    report = check(case.model())
    assert report.diagnostics == []
    assert [str(report.types[name]) for name in report.outputs] == case.outputs


def refusal(report):
    try:
        return verify(report.typed, 1).runs[0].problem
    except Refusal as error:
        return str(error)


@each(ON_CPU)
def test_verdict_on_a_changed_operand_is_that_of_the_runtime(case):
    sizes = samples.choose_sizes(check(case.model()).typed, 2)[-1]
    for change, mutant in case.at({symbol.label: size for symbol, size in sizes.items()}).mutants():
        if not UNCHECKED_BY_KERNEL.fullmatch(change):
            report = check(mutant.model())
            assert "internal-error" not in [error.code for error in report.errors], change
            problem = refusal(report)
            assert report.ok == (problem is None) or NO_KERNEL_FOR_TYPE.search(problem or ""), (change, problem)


@each(ON_CPU + ELSEWHERE)
def test_what_is_unknown_of_an_operand_causes_no_error_and_no_other_type(case):
    full = check(case.model())
    for position, lost in itertools.product(range(len(full.inputs)), ("shape", "type")):
        model = case.model()
        declared = model.graph.input[position].type
        declared.tensor_type.ClearField("shape") if lost == "shape" else declared.Clear()
        report = check(model)
        assert [error.code for error in report.errors] == ["malformed-model"] * (lost == "type"), (position, lost)
        for name in report.outputs:
            found, known = report.typed.facts[name], full.typed.facts[name]
            assert found.dtype in (0, known.dtype)
            pairs = zip(found.shape, known.shape, strict=True) if found.shape is not None else ()
            assert all(a == b for a, b in pairs if isinstance(a, int) and isinstance(b, int))


def damaged(case):
    for name, value in itertools.product(case.attributes, (0, -1, 2**40, 1.5, "x", [0], [-1, 0], ["x"])):
        yield case._replace(attributes=case.attributes | {name: value})
    for position, given in enumerate(case.inputs):
        shapes = [(), (0,), (0,) * len(given.dims), given.dims[1:]] if given else []
        for new in [None, *[given._replace(dims=dims) for dims in shapes]]:
            yield case._replace(inputs=[*case.inputs[:position], new, *case.inputs[position + 1 :]])
    for count in range(len(case.inputs)):
        yield case._replace(inputs=case.inputs[:count])
    yield from (case._replace(outputs=[None] * count) for count in (0, 1, 6))


@each(ON_CPU + ELSEWHERE)
def test_a_damaged_node_never_crashes_its_rule(case):
    for broken in damaged(case):
        assert [error.message for error in check(broken.model()).errors if error.code == "internal-error"] == [], broken


DECODER = """<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
g (float[batch,seq,64] qkv, int64[batch,total] mask, float[batch,1,past,16] past_key, float[batch,1,past,16] past_value,
   float[12,8] cos, float[12,8] sin) => (float[?,?,?] y, float[?,?,?,?] key, float[?,?,?,?] value)
<int64[1] one = {1}, int64 second = {1}> {
  counts = ReduceSum <keepdims = 0> (mask, one)
  last = Sub (counts, one)
  last32 = Cast <to = 6> (last)
  mask_shape = Shape (mask)
  length = Gather (mask_shape, second)
  length32 = Cast <to = 6> (length)
  y, key, value = com.microsoft.GroupQueryAttention <num_heads = 2, kv_num_heads = 1, do_rotary = 1>
    (qkv, "", "", past_key, past_value, last32, length32, cos, sin)
}"""


def test_grouped_query_attention_with_a_growing_or_shared_cache():
    model = onnx.parser.parse_model(DECODER)
    symbolic = check(model)
    assert str(symbolic.types["key"]) == "float32[batch, 1, max(past, total), 16]"
    assert verify(symbolic.typed, 8).ok
    verdicts = set()
    for batch, seq, total, past in itertools.product((1, 2), (1, 3), (1, 3, 5, 13), (0, 2, 4, 14)):
        report = check(model, dims={"batch": batch, "seq": seq, "total": total, "past": past})
        verdicts.add(report.ok)
        assert report.ok == (refusal(report) is None), (batch, seq, total, past)
    assert verdicts == {True, False}


def test_position_table_limits_the_length():
    report = check(Case.parse("EmbedLayerNormalization | i[B,S] - f[9,4] f[512,4] - f[4] f[4] | 2").model())
    assert [requirement.condition for requirement in report.requirements] == ["S <= 512"]


CONVOLUTIONS = """<ir_version: 10, opset_import: ["" : 21]>
g (float[batch,20,height,width] x) => (float[?,?,?,?] y, float[?,?,?,?] z) <float[4] twice = {1, 1, 2, 2}> {
  a = Conv <pads = [1, 1, 1, 1]> (x, w)
  b = Relu (a)
  c = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (b)
  d = AveragePool <kernel_shape = [2, 2]> (c)
  y = Resize <coordinate_transformation_mode = "asymmetric", nearest_mode = "floor"> (d, "", twice)
  z = GlobalAveragePool (d)
}"""


def test_model_saved_at_the_highest_optimization_level(tmp_path):
    """On x86 this is the blocked layout, com.microsoft.nchwc."""
    model = onnx.parser.parse_model(CONVOLUTIONS)
    model.graph.initializer.append(helper.make_tensor("w", 1, (32, 20, 3, 3), [0.5] * 5760))
    options = ort.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "saved.onnx"), 4
    ort.InferenceSession(model.SerializeToString(), options)
    report = check(tmp_path / "saved.onnx", assume=["height >= 4", "width >= 4"])
    result = verify(report.typed)
    assert result.ok and result.unresolved == [] and report.diagnostics == []
    assert str(report.types["y"]) == str(check(model).types["y"])
