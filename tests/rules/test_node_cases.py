"""onnx's own test cases for single operators, with the declared output types dropped."""

import warnings

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases
from witness import Witness, as_array

from shapecheck import check
from shapecheck.typed.facts import MAX_VALUES


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(action="ignore"):
        return collect_testcases()


def is_small(array):
    return array.size <= MAX_VALUES


def is_parameter(array):
    """A scalar or list, such as a shape or axes, rather than data."""
    return is_small(array) and (array.ndim == 0 or (array.ndim == 1 and array.dtype in (np.int32, np.int64)))


def prepare(case, is_constant, symbolic):
    """The model, its feeds and its outputs."""
    model, (inputs, outputs) = onnx.ModelProto(), case.data_sets[0]
    model.CopyFrom(case.model)
    graph, feeds = model.graph, {}
    model.ir_version = max(model.ir_version, 4)  # before it, an initializer has to be an input too
    del graph.value_info[:]
    for output in graph.output:
        output.ClearField("type")
    for value, data in zip(list(graph.input), inputs):
        if value.type.HasField("tensor_type") and is_constant(as_array(data)):
            graph.initializer.append(data if isinstance(data, TensorProto) else numpy_helper.from_array(as_array(data)))
            graph.initializer[-1].name = value.name
            graph.input.remove(value)
            continue
        feeds[value.name] = data
        for axis, dim in enumerate(value.type.tensor_type.shape.dim if symbolic else ()):
            if dim.dim_value:  # a model that runs on empty inputs alone is an error
                dim.dim_param = f"{value.name}_{axis}"
    return model, feeds, dict(zip([output.name for output in graph.output], outputs))


def is_exact(case, is_constant, symbolic):
    model, feeds, outputs = prepare(case, is_constant, symbolic)
    report = check(model)
    assert report.ok, report.errors[0].message
    witness = Witness(report, feeds)
    assert witness.required is not False, f"it requires {list(map(str, report.requirements))}"
    return witness.assumed is False or all([witness.observe(name, value) for name, value in outputs.items()])


@pytest.mark.parametrize(
    ("is_constant", "symbolic", "least"),
    [(is_small, False, 0.98), (is_parameter, True, 0.95), (lambda array: False, False, 0.85)],
    ids=["small inputs constant", "symbolic dims", "nothing constant"],
)
def test_no_case_is_wrong_or_rejected_and_nearly_all_are_exact(cases, is_constant, symbolic, least):
    faults, inexact = [], []
    for case in cases:
        try:
            if not is_exact(case, is_constant, symbolic):
                inexact.append(case.name)
        except AssertionError as error:
            faults.append(f"{case.name}: {error}")
    print(f"{len(cases) - len(faults) - len(inexact)} of {len(cases)} exact")
    assert not faults, "\n".join(faults)
    assert len(inexact) <= (1 - least) * len(cases), inexact
