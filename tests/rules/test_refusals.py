# ruff: noqa: E501
"""Each kind of faulty attribute, faulty element, and valid node that ONNX Runtime refuses, held against that runtime."""

import numpy as np
import pytest
from differential import open_session
from microsoft_cases import Case
from onnx import helper, numpy_helper
from text_models import codes, conditions, parse, run

from shapecheck import check

GQA = "1 GroupQueryAttention num_heads=2 kv_num_heads=1"
QKV, PAST = "f[1,2,32] f[1,2,16] f[1,2,16]", "f[1,1,3,16] f[1,1,3,16]"
LSTM, HEADS = "f[2,1,1] f[1,4,1] f[1,4,1]", "f[1,1,2,8] f[1,1,3,8] f[1,1,3,8]"
ONE, ZERO = "f[]=1", "u[]=0"

# After its opset, each is a node in the notation of microsoft_cases.
INVALID = f"""
18 .Resize mode='bicubic' | f[2,2] - f[2]=2 | 1
18 .Resize nearest_mode='up' | f[2,2] - f[2]=2 | 1
18 .Resize | f[2,2] - f[2]=1,0 | 1
9 .Upsample | f[2,2] f[2]=1,0.5 | 1
16 .GridSample mode='linear' | f[1,1,2,2] f[1,2,2,2] | 1
20 .GridSample mode='bilinear' | f[1,1,2,2] f[1,2,2,2] | 1
18 .Conv auto_pad='VALID' pads=[0,0] | f[1,1,5] f[1,1,3] | 1
18 .ConvTranspose output_padding=[1] | f[1,1,5] f[1,1,3] | 1
18 .ConvTranspose output_shape=[1,1,7] | f[1,1,5] f[1,1,3] | 1
18 .Mod | f[2] f[2] | 1
18 .CumSum reverse=2 | f[2] l[]=0 | 1
9 .Flatten axis=-1 | f[2,2] | 1
18 .Pad | f[2] l[2]=1 f[2] | 1
18 .Clip | f[2] f[1,1] | 1
15 .BatchNormalization training_mode=1 | f[2,3] f[3] f[3] f[3] f[3] | 1
9 .BatchNormalization | f[2,3] f[3] f[3] f[3] f[3] | 2
14 .LSTM hidden_size=1 activations=['Sigmoid','Tanh'] | {LSTM} | 1
14 .LSTM hidden_size=1 activations=['Sigmoid','Tanh','Gelu'] | {LSTM} | 1
14 .LSTM hidden_size=1 direction='backward' | {LSTM} | 1
20 .RegexFullMatch pattern='(a' | s[2] | 1
18 .TfIdfVectorizer mode='TF' min_gram_length=2 max_gram_length=1 max_skip_count=0 ngram_counts=[0] ngram_indexes=[0] pool_int64s=[1] | l[2] | 1
1 SkipLayerNormalization eps=0.1 | f[2,4] f[2,4] f[4] | 1
1 SkipLayerNormalization epsilon=1 | f[2,4] f[2,4] f[4] | 1
1 SkipLayerNormalization | d[2,4] d[2,4] d[4] | 1
1 FusedConv activation='Clip' | f[1,1,5] f[1,1,3] | 1
1 MatMulNBits K=32 N=5 block_size=16 bits=3 | f[2,32] u[5,2,6] f[10] | 1
1 MatMulNBits K=32 N=5 block_size=16 | f[2,32] u[5,2,8] f[10] - i[31] | 1
1 MoE | f[2,8] f[2,3] f[3,12,8] - f[3,8,6] | 1
1 MoE activation_type='swiglu' swiglu_fusion=1 | f[2,8] f[2,3] f[3,6,8] - f[3,8,6] | 1
1 QLinearAdd | u[2] f[1]=1 {ZERO} u[2] {ONE} {ZERO} {ONE} {ZERO} | 1
1 Tokenizer mark=0 mincharnum=1 pad_value='#' | s[2] | 1
{GQA} do_rotary=1 | {QKV} {PAST} i[1]=4 i[]=5 | 3
{GQA} do_rotary=1 | {QKV} {PAST} i[1]=4 i[]=5 f[5,4] f[5,4] | 3
{GQA} do_rotary=1 | {QKV} {PAST} i[1]=4 i[]=5 f[5,8] f[5,8] l[1,1]=1 | 3
{GQA} | {QKV} - - i[1]=4 i[]=5 | 3
{GQA} | {QKV} {PAST} i[1]=4 i[]=5 | 4
""".strip().splitlines()

# A node with `{}` for the elements of one input; elements with which it runs, and with which it does not.
ON_ELEMENTS = [
    (f"14 .LSTM hidden_size=1 | {LSTM} - i[1]{{}} | 1", "0 2", "-1 3"),
    ("16 .RoiAlign | f[2,1,4,4] f[1,4] l[1]{} | 1", "0 1", "-1 2"),
    ("16 .MaxRoiPool pooled_shape=[1,1] | f[2,1,4,4] f[1,5]{} | 1", "0 1", "-1 2"),
    ("13 .SoftmaxCrossEntropyLoss | f[2,3] l[2]{} | 1", "0 2", "3"),
    ("13 .SoftmaxCrossEntropyLoss ignore_index=-100 | f[2,3] l[2]{} | 1", "-100,2", "-99,2 3"),
    ("13 .NegativeLogLikelihoodLoss ignore_index=7 | f[2,3] l[2]{} | 1", "7,0", "6"),
    ("13 .MaxUnpool kernel_shape=[2] strides=[2] | f[1,1,2] l[1,1,2]{} | 1", "0,3", "-1 4"),
    ("13 .Dropout | f[2] f[]{} | 1", "0 0.5", "-0.5 1"),
    ("13 .NonMaxSuppression | f[1,2,4] f[1,1,2] l[1]=1 f[1]{} | 1", "0 1", "-0.5 1.5"),
    ("17 .MelWeightMatrix | l[]=4 l[]=16 l[]=8000 f[]=0 f[]{} | 1", "4000", "9000"),
    ("23 .RotaryEmbedding | f[1,1,2,8] f[9,4] f[9,4] l[1,2]{} | 1", "0,8", "-1 9"),
    (f"24 .Attention | {HEADS} - - - l[1]{{}} | 1", "0 3", "-1 4"),
    ("24 .TensorScatter mode='circular' | f[1,4,2] f[1,2,2] l[1]{} | 1", "0 9", "-1"),
    ("1 CropAndResize | f[2,1,4,4] f[1,4] i[1]{} i[2]=2 | 1", "0 1", "-1 2"),
    ("1 ExpandDims | f[2] i[]{} | 1", "-2 1", "-3 2"),
    ("1 MatMulNBits K=32 N=5 block_size=16 | f[2,32] u[5,2,8] f[10] - i[32]{} | 1", "0,1", "-1 2"),
    ("1 Attention num_heads=2 | f[1,3,6] f[6,24] f[24] i[1]{} | 1", "0 3", "-1"),
    ("1 VarlenCausalConvWithState | f[5,4] f[4,1,3] i[3]{} f[4] f[2,4,2] | 2", "0,2,5", "0,2,4 1,2,5 0,6,5"),
    (f"{GQA} | {QKV} {PAST} i[1]{{}} i[]=5 | 3", "1 4", "0 5"),
    (f"{GQA} do_rotary=1 | {QKV} {PAST} i[1]=4 i[]=5 f[5,8] f[5,8] l[1,2]{{}} | 3", "0,4", "-1 0,5"),
    (f"{GQA} do_rotary=1 | {QKV} - - i[1]=1 i[]=2 f[5,8] f[5,8] l[1,2]{{}} | 3", "3,4", "4"),
]

VALID_BUT_REFUSED = f"""
18 .Conv auto_pad='SAME_UPPER' dilations=[2] | f[1,1,5] f[1,1,3] | 1
18 .ConvTranspose output_padding=[1] dilations=[2] | f[1,1,5] f[1,1,3] | 1
18 .MaxPool kernel_shape=[2] pads=[2,0] | f[1,1,5] | 1
18 .GlobalMaxPool | f[1,1,2,2,2,2] | 1
18 .MaxUnpool kernel_shape=[2] strides=[2] | f[1,1,2] l[1,1,2]=0 l[3]=1,1,3 | 1
18 .Resize mode='cubic' | f[1,1,2,2,2] - f[5]=1,1,2,2,2 | 1
18 .Resize mode='linear' | f[2,2,2,2] - - l[4]=1,2,4,4 | 1
18 .Resize antialias=1 | f[2,2] - f[2]=2 | 1
20 .GridSample | f[1,1,2] f[1,2,1] | 1
18 .LRN size=2 | f[1,3,2,2] | 1
14 .LSTM hidden_size=1 layout=1 | {LSTM} | 1
14 .LSTM hidden_size=1 clip=0.0 | {LSTM} | 1
14 .LSTM | {LSTM} | 1
18 .MatMulInteger | u[2,3] u[3,1] u[2] | 1
18 .MatMulInteger | u[2,3] u[2,3,4] - u[4] | 1
18 .HannWindow | l[1]=4 | 1
18 .Range | l[1]=0 l[]=3 l[]=1 | 1
19 .Cast to=6 saturate=0 | f[2] | 1
24 .Attention | {HEADS} f[1,1,1,3] | 1
1 QLinearGlobalAveragePool | u[1,2,2,2] f[]=1024 {ZERO} {ONE} {ZERO} | 1
1 QLinearGlobalAveragePool channels_last=1 | u[1,3,3,2] f[]=1e-9 {ZERO} {ONE} {ZERO} | 1
1 QLinearGlobalAveragePool | u[1,2,2,2] {ONE} {ZERO} f[]=0 {ZERO} | 1
1 QLinearAveragePool kernel_shape=[2,2] | u[1,2,2,2] f[]=1024 {ZERO} {ONE} {ZERO} | 1
""".strip().splitlines()

INVALID_BUT_RUN = """
18 .Pad mode='wrap' | f[2] l[2]=1 | 1
16 .ScatterND reduction='max' | f[2] l[1,1] f[1] | 1
13 .Resize coordinate_transformation_mode='tf_half_pixel_for_nn' | f[2] - f[1]=2 | 1
18 .MaxPool kernel_shape=[3] auto_pad='VALID' pads=[1,1] | f[1,1,5] | 1
""".strip().splitlines()


def model_of(line):
    opset, node = line.split(maxsplit=1)
    model = Case.parse(node).model()
    model.opset_import[0].version = max(int(opset), 9)
    return model


def runs(model):
    feeds = {}
    for declared in model.graph.input:
        tensor = declared.type.tensor_type
        dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        feeds[declared.name] = np.full([dim.dim_value for dim in tensor.shape.dim], "a" if dtype == "O" else 1, dtype)
    try:
        open_session(model).run(None, feeds)
    except Exception:
        return False
    return True


@pytest.mark.parametrize("line", INVALID)
def test_invalid_node_is_an_error(line):
    model = model_of(line)
    assert [error.code != "internal-error" for error in check(model).errors] == [True] and not runs(model)


@pytest.mark.parametrize(("line", "good", "bad"), ON_ELEMENTS)
def test_condition_on_elements_is_a_proviso_and_decided_for_constants(line, good, bad):
    report = check(model_of(line.format("")))
    assert report.ok and not report.unchecked and (report.provisos or report.requirements)
    for elements in [*good.split(), *bad.split()]:
        model = model_of(line.format("=" + elements))
        assert check(model).ok == runs(model) == (elements in good.split()), elements


@pytest.mark.parametrize("line", VALID_BUT_REFUSED)
def test_what_the_runtime_refuses_is_a_warning(line):
    model = model_of(line)
    (warning,) = check(model).diagnostics
    assert warning.code == "runtime-differs" and "ONNX Runtime refuses" in warning.message and not runs(model)


@pytest.mark.parametrize("line", INVALID_BUT_RUN)
def test_error_says_that_the_runtime_overlooks_it(line):
    model = model_of(line)
    assert "ONNX Runtime runs it" in check(model).errors[0].message and runs(model)


TREE = {
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_featureids": [1, 0, 0],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_values": [0.5, 0.0, 0.0],
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
    "target_treeids": [0, 0],
    "target_nodeids": [1, 2],
    "target_ids": [0, 1],
    "target_weights": [1.0, 1.0],
    "n_targets": 2,
}


def classical(op_type, attributes, given="f[3,2]", opset=3):
    model = Case.parse(f"{op_type} | {given} | 1")._replace(domain="ai.onnx.ml", attributes=attributes).model()
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", opset))
    return model


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"nodes_values": [0.5]},
        {"nodes_truenodeids": [7, 0, 0]},
        {"nodes_nodeids": [0, 1, 1]},
        {"n_targets": 0},
        {"target_ids": [0, 2]},
        {"target_nodeids": [1, 9]},
        {"nodes_modes": ["LESS", "LEAF", "LEAF"]},
    ],
    ids=str,
)
def test_lists_of_a_tree_go_together(change):
    model = classical("TreeEnsembleRegressor", TREE | change)
    assert check(model).ok == runs(model) == (not change)


@pytest.mark.parametrize(("second_true", "is_valid"), [(3, True), (0, False), (1, False)])
def test_a_tree_has_no_cycle_however_its_nodes_are_numbered(second_true, is_valid):
    nodes = {"treeids": [0] * 5, "nodeids": [1, 0, 2, 3, 4], "featureids": [0] * 5, "values": [0.5] * 5}
    nodes |= {"modes": ["BRANCH_LEQ"] * 2 + ["LEAF"] * 3}
    nodes |= {"truenodeids": [4, second_true, 0, 0, 0], "falsenodeids": [0, 2, 0, 0, 0]}
    tree = TREE | {f"nodes_{name}": column for name, column in nodes.items()} | {"target_nodeids": [2, 4]}
    model = classical("TreeEnsembleRegressor", tree)
    assert check(model).ok == runs(model) == is_valid


@pytest.mark.parametrize(("true", "false", "is_run"), [([2, 2], [1, 3], True), ([1, 3], [2, 2], False)])
def test_the_runtime_takes_a_shared_true_branch_but_no_false_one(true, false, is_run):
    nodes = {"treeids": [0] * 4, "nodeids": [0, 1, 2, 3], "featureids": [0] * 4, "values": [0.5] * 4}
    nodes |= {"modes": ["BRANCH_LEQ"] * 2 + ["LEAF"] * 2, "truenodeids": [*true, 0, 0], "falsenodeids": [*false, 0, 0]}
    tree = TREE | {f"nodes_{name}": column for name, column in nodes.items()} | {"target_nodeids": [2, 3]}
    model = classical("TreeEnsembleRegressor", tree)
    assert (codes(check(model)), runs(model)) == ([] if is_run else ["runtime-differs"], is_run)


def two_stumps(order, last_id):
    """Each has a root and two leaves. Their six rows are listed in this order."""
    columns = {"treeids": [0, 0, 0, 1, 1, 1], "nodeids": [0, 1, last_id] * 2, "featureids": [0] * 6}
    columns |= {"values": [0.5] * 6, "modes": ["BRANCH_LEQ", "LEAF", "LEAF"] * 2}
    columns |= {"truenodeids": [1, 0, 0] * 2, "falsenodeids": [last_id, 0, 0] * 2}
    nodes = {f"nodes_{name}": [column[row] for row in order] for name, column in columns.items()}
    return classical("TreeEnsembleRegressor", TREE | nodes | {"target_nodeids": [1, last_id]})


@pytest.mark.parametrize(("last_id", "is_run"), [(5, True), (6, False), (-1, False)])
def test_the_runtime_takes_no_node_id_past_the_number_of_nodes(last_id, is_run):
    model = two_stumps(range(6), last_id)
    assert (codes(check(model)), runs(model)) == ([] if is_run else ["runtime-differs"], is_run)


def test_the_runtime_misreads_trees_whose_nodes_are_interleaved():
    together, apart = two_stumps(range(6), 2), two_stumps([0, 3, 1, 4, 2, 5], 2)
    feeds = {together.graph.input[0].name: np.zeros((3, 2), np.float32)}
    assert (run(apart, feeds)[0] != run(together, feeds)[0]).all()
    assert codes(check(apart)) == ["runtime-differs"]


def ensemble(false_is_leaf=1, roots=(0,), mode=0, members=None):
    """The first node leads to the second where it is true."""
    arrays = {
        "nodes_splits": np.float32([1, 1]),
        "nodes_modes": np.uint8([mode, 0]),
        "leaf_weights": np.float32([1, 2]),
    }
    arrays |= {} if members is None else {"membership_values": np.float32(members)}
    attributes = {"nodes_featureids": [0, 0], "leaf_targetids": [0, 0], "tree_roots": list(roots), "n_targets": 1}
    attributes |= {"nodes_truenodeids": [1, 0], "nodes_trueleafs": [0, 1]}
    attributes |= {"nodes_falsenodeids": [1, 1], "nodes_falseleafs": [false_is_leaf, 1]}
    tensors = {name: numpy_helper.from_array(array) for name, array in arrays.items()}
    return classical("TreeEnsemble", attributes | tensors, opset=5)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, []),
        ({"roots": (0, 1)}, []),
        ({"false_is_leaf": 0}, ["runtime-differs"]),
        ({"mode": 9}, ["bad-attribute"]),
        ({"mode": 6, "members": [1, 2, np.nan]}, []),
        ({"mode": 6, "members": [np.nan]}, ["bad-attribute"]),
        ({"mode": 6}, ["bad-attribute"]),
    ],
    ids=str,
)
def test_the_nodes_of_an_ensemble_have_one_parent_a_mode_and_their_members(options, expected):
    model = ensemble(**options)
    assert (codes(check(model)), runs(model)) == (expected, not expected)


def test_the_scales_of_a_global_pool_bound_its_image_in_the_runtime():
    line = f"1 QLinearGlobalAveragePool | u[1,2,{{}},1] f[]=1024 {ZERO} {ONE} {ZERO} | 1"
    for height in 4, 5:
        model = model_of(line.format(height))
        assert check(model, runtime="onnxruntime").ok == runs(model) == (height == 5)


def test_unknown_category_is_refused_without_zeros():
    attributes = {"cats_int64s": [1, 5], "zeros": 0}
    assert len(check(classical("OneHotEncoder", attributes, "l[2]")).provisos) == 1
    for elements in "1,5", "1,4":
        model = classical("OneHotEncoder", attributes, f"l[2]={elements}")
        assert check(model).ok == runs(model) == (elements == "1,5")


def test_frozen_batch_in_a_linear_resize_warns_of_the_other_sizes():
    text = (
        '(float[b,3,h,w] x) => (float[?,?,?,?] y) <int64[4] s = {1,3,8,8}> { y = Resize <mode = "linear"> (x, , , s) }'
    )
    (warning,) = check(parse(text)).diagnostics
    assert warning.message.endswith("it runs only where b == 1")
    assert codes(check(parse(text), dims={"b": 1})) == []


@pytest.mark.parametrize("opset", [17, 19])
@pytest.mark.parametrize("pool", ["MaxPool <", "LpPool <", "AveragePool <", "AveragePool <count_include_pad = 1,"])
@pytest.mark.parametrize(("kernel", "stride"), [(3, 3), (3, 2), (5, 3)])
def test_window_larger_than_its_input_rounds_toward_zero(pool, kernel, stride, opset):
    node = f"y = {pool} kernel_shape = [{kernel}], strides = [{stride}]> (x)"
    model = parse(f"(float[1,1,n] x) => (float[?,?,?] y) {{ {node} }}", opset)
    report = check(model)
    program = report.compile("numpy")
    for size in range(1, 7):
        feeds = {"x": np.arange(1, size + 1, dtype=np.float32).reshape(1, 1, size)}
        (expected,) = run(model, feeds)
        assert report.preflight(feeds)["y"].shape == expected.shape
        np.testing.assert_allclose(program.run(feeds)["y"], expected, rtol=1e-5)
        overhangs = size < kernel and expected.size > 0
        assert codes(check(model, dims={"n": size})) == ["runtime-differs"] * overhangs


def test_nothing_is_required_of_a_pool_that_always_gives_something():
    nodes = "p = MaxPool <kernel_shape = [3], strides = [3]> (x) y = GlobalMaxPool (p)"
    assert "n >= 3" not in conditions(check(parse(f"(float[1,1,n] x) => (float[?,?,?] y) {{ {nodes} }}")))
