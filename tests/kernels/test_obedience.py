"""A kernel obeys each attribute and input of its operator, or refuses the node."""

import ast
import inspect
import textwrap

import numpy as np
import onnx
import pytest
from onnxruntime.capi._pybind_state import get_all_operator_schema
from single_nodes import Node, f32, i32, i64, operator_of, real, reseed

import shapecheck
from shapecheck.kernels.registry import MICROSOFT, find

SCHEMAS = [*onnx.defs.get_all_schemas_with_history(), *(s for s in get_all_operator_schema() if s.domain == MICROSOFT)]
KERNELS = [(schema, kernel) for schema in SCHEMAS if (kernel := find(schema.domain, schema.name, schema.since_version))]

# The parameters that a kernel need not read, with the operators that have them.
UNREAD = {
    # They repeat a size or a type that the inputs show, and the rules compare them.
    "kernel_shape": {"Conv", "ConvInteger", "ConvTranspose", "DeformConv", "FusedConv", "QLinearConv"},
    "hidden_size": {"RNN", "GRU", "LSTM", "DynamicQuantizeLSTM"},
    "spatial": {"BatchNormalization"},
    "dtype": {"SequenceEmpty"},
    "type": {"Optional"},
    "mask_index_type": {"EmbedLayerNormalization"},
    # They permit something: an input, less accuracy, or any order.
    "broadcast": {"Gemm", "FusedGemm"},
    "is_packed_batching": {"RotaryEmbedding"},
    "stash_type": {"Range"},
    "sorted": {"TopK"},
    # They tell how the model was trained.
    "multi_class": {"LinearClassifier"},
    "nodes_hitrates": {"TreeEnsemble", "TreeEnsembleClassifier", "TreeEnsembleRegressor"},
    "nodes_hitrates_as_tensor": {"TreeEnsembleClassifier", "TreeEnsembleRegressor"},
}
# The string attributes that are text, or that the kernel looks up and fails on.
FREE_TEXT = {
    "activation",
    "default_string",
    "delimiter",
    "equation",
    "locale",
    "pad_value",
    "pattern",
    "tokenexp",
    "value_string",
}


def unread_parameters(function):
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    read = {node.id for statement in definition.body for node in ast.walk(statement) if isinstance(node, ast.Name)}
    return [p for p in inspect.signature(function).parameters.values() if p.name not in read]


def test_every_parameter_is_read():
    ignored = {
        (schema.name, p.name)
        for schema, kernel in KERNELS
        for function in {kernel.function, *kernel.takers}
        for p in unread_parameters(function)
        if p.annotation != "None" and p.name not in kernel.only and schema.name not in UNREAD.get(p.name, ())
    }
    assert not ignored


def test_every_mode_refuses_an_unknown_value():
    accepted = {
        (schema.name, name)
        for schema, kernel in KERNELS
        for name, attribute in schema.attributes.items()
        if attribute.type.name == "STRING" and name not in FREE_TEXT
        if f"{name} is 'novel'" not in kernel.refusal([], {name: "novel"}, 1)
    }
    assert not accepted


def test_every_kernel_refuses_an_unknown_attribute():
    assert {kernel.refusal([], {"novel": 1}, 1) for _, kernel in KERNELS} == {"it takes no attribute 'novel'"}


def test_every_attribute_has_a_parameter_with_its_default():
    wrong = set()
    for schema, kernel in KERNELS:
        for name, attribute in schema.attributes.items():
            if name not in kernel.parameters:
                wrong |= (
                    {(schema.name, name)} if name not in {*kernel.only, "consumed_inputs", "output_sequence"} else set()
                )
            elif schema.domain != MICROSOFT and attribute.default_value.type in (
                onnx.AttributeProto.INT,
                onnx.AttributeProto.FLOAT,
            ):
                ours = kernel.parameters[name].default
                if ours is not None and ours != pytest.approx(onnx.helper.get_attribute_value(attribute.default_value)):
                    wrong.add((schema.name, name))
    assert not wrong


reseed()
image, hidden, past = real(1, 1, 4, 4), real(1, 1, 16), real(1, 1, 2, 16)
grouped = hidden, hidden, hidden, past, past, i32([2]), i32(3)
heads = {"num_heads": 1, "kv_num_heads": 1}


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        (Node("Resize", image, None, f32([1, 1, 2, 2]), mode="area"), "area"),
        (Node("GridSample", image, real(1, 2, 2, 2), padding_mode="wrap"), "wrap"),
        (Node("LpNormalization", image, p=3), "3"),
        (Node("Conv", image, real(1, 1, 2, 2), auto_pad="VALID", pads=[1] * 4), "pads"),
        (Node("ScatterElements", real(2), i64([0]), real(1), reduction="mean"), "mean"),
        (Node("com.microsoft.FusedConv", image, real(1, 1, 2, 2), activation="Novel"), "Novel"),
        (
            Node("com.microsoft.GroupQueryAttention", *grouped, *[None] * 5, f32([2]), f32([2]), outputs=3, **heads),
            "scale",
        ),
        (Node("com.microsoft.MultiHeadAttention", hidden, hidden, hidden, num_heads=1, outputs=4), "outputs"),
        (Node("com.microsoft.RotaryEmbedding", hidden, i64([0]), real(4, 8), real(4, 8), scale=2.0), "scale"),
        (
            Node(
                "ai.onnx.preview.training.Momentum",
                f32(1),
                i64(1),
                *[real(2)] * 3,
                version=1,
                outputs=2,
                mode="novel",
                alpha=0.5,
                beta=0.5,
                norm_coefficient=0.0,
            ),
            "Momentum",
        ),
    ],
    ids=operator_of,
)
def test_what_cannot_be_obeyed_is_refused(node, cause):
    with pytest.raises(shapecheck.ShapecheckError, match=cause):
        node.run()


@pytest.mark.parametrize("backend", ["numpy", "torch"])
class TestWhereOnnxRuntimeIsNoGuide:
    def test_a_scattered_mean_counts_the_original_and_rounds_down(self, backend):
        node = Node("ScatterElements", i64([1, -2, 3]), i64([0, 0, 1]), i64([5, 7, -1]), version=29, reduction="mean")
        assert node.run(backend)[0].tolist() == [4, -2, 3]

    @pytest.mark.parametrize(
        ("name", "inputs", "attributes"),
        [
            (
                "com.microsoft.MultiHeadAttention",
                (hidden, hidden, hidden, None, None, None, past, past),
                {"num_heads": 1},
            ),
            ("com.microsoft.GroupQueryAttention", grouped, heads),
            (
                "Attention",
                (hidden, hidden, hidden, None, past, past),
                {"q_num_heads": 1, "kv_num_heads": 1, "version": 23},
            ),
        ],
    )
    def test_a_past_counts_without_present_outputs(self, backend, name, inputs, attributes):
        wanted = Node(name, *inputs, outputs=3, **attributes).by_onnxruntime()[0]
        np.testing.assert_allclose(Node(name, *inputs, **attributes).run(backend)[0], wanted, atol=1e-5)

    def test_a_crop_is_made_even_if_the_size_stays(self, backend):
        options = {"mode": "linear", "coordinate_transformation_mode": "tf_crop_and_resize"}
        assert Node("Resize", f32([0, 4, 8]), f32([0, 0.5]), None, i64([3]), **options).run(backend)[0].tolist() == [
            0,
            2,
            4,
        ]

    def test_softmax_works_in_the_precision_that_is_asked_for(self, backend):
        query, key, value = f32([[[[1]]]]), f32([[[[256], [257]]]]), f32([[[[0], [1]]]])
        node = Node("Attention", query, key, value, version=23, softmax_precision=onnx.TensorProto.BFLOAT16)
        assert node.run(backend)[0].item() == 0.5  # bfloat16 cannot tell the two scores apart

    def test_a_normalization_is_stashed_in_doubles(self, backend):
        node = Node("RMSNormalization", f32([1e30, 1e30]), f32([1, 1]), version=23, stash_type=onnx.TensorProto.DOUBLE)
        assert node.run(backend)[0].tolist() == [1, 1]

    @pytest.mark.parametrize(("is_test", "wanted"), [(0, [-1, 1]), (1, [3, 5])])
    def test_an_old_batch_normalization_trains_unless_told(self, backend, is_test, wanted):
        statistics = f32([1]), f32([0]), f32([0]), f32([1])
        node = Node("BatchNormalization", f32([[3], [5]]), *statistics, version=6, is_test=is_test)
        np.testing.assert_allclose(node.run(backend)[0][:, 0], wanted, rtol=1e-4)

    @pytest.mark.parametrize(("is_test", "wanted"), [(0, {0, 2}), (1, {1})])
    def test_an_old_dropout_trains_unless_told(self, backend, is_test, wanted):
        assert set(Node("Dropout", np.ones(200, np.float32), version=6, is_test=is_test).run(backend)[0]) == wanted
