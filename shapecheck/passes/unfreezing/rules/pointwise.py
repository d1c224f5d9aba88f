"""Operators that compute each element from the elements in the same place."""

from __future__ import annotations

from shapecheck.passes.unfreezing.following import may_be_training
from shapecheck.passes.unfreezing.rules.labels import along, from_right, in_place
from shapecheck.passes.unfreezing.sites import Obstacle, Site, Step, rule


@rule(
    "Abs Acos Acosh Asin Asinh Atan Atanh BitCast BitwiseNot Cast Ceil Celu Clip Cos Cosh Elu Erf Exp Floor Gelu",
    "HardSigmoid HardSwish IsInf IsNaN LeakyRelu Log Mish Neg Not Reciprocal RegexFullMatch Relu Round Selu",
    "Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu",
    "Expm1 Log1p Bernoulli RandomNormalLike RandomUniformLike",
    "ms.Gelu ms.QuickGelu ms.QLinearLeakyRelu ms.QLinearSigmoid ml.Binarizer ml.CategoryMapper ml.LabelEncoder",
)
def unary(site: Site) -> Step:
    return in_place(site)


def _broadcast(site: Site, *positions: int) -> Step:
    inputs = {position: from_right(site.rank(position)) for position in positions}
    return along(site, inputs, [from_right(len(site.output_dims()))], broadcasting=positions)


@rule(
    "Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min",
    "Mod Mul Or Pow PRelu StringConcat Sub Sum Where Xor GeGLU SwiGLU ms.BiasGelu ms.FastGelu ms.BiasAdd",
)
def broadcasting(site: Site) -> Step:
    return _broadcast(site, *range(len(site.node.inputs)))


@rule("ms.QLinearAdd ms.QLinearMul")
def quantized_binary(site: Site) -> Step:
    return _broadcast(site, 0, 3)


@rule("ms.QLinearWhere")
def quantized_where(site: Site) -> Step:
    return _broadcast(site, 0, 1, 4)


@rule("Identity CastLike")
def first_as_it_is(site: Site) -> Step:
    return Step(site.placements[:1])


@rule("Dropout")
def dropout(site: Site) -> Step:
    if may_be_training(site.node, site.follower.scope):
        raise Obstacle("may be in training mode")
    return in_place(site)


@rule("QuantizeLinear DequantizeLinear ms.QuantizeLinear ms.DequantizeLinear")
def quantize(site: Site) -> Step:
    if site.attribute("block_size"):
        raise Obstacle("has a scale for each block")
    return in_place(site, [] if all([size == 1 for size in site.dims(1)]) else [site.axis(1)])


@rule("DynamicQuantizeLinear ms.DynamicQuantizeMatMul ms.DynamicQuantizeLSTM")
def quantize_dynamically(site: Site) -> Step:
    raise Obstacle("mixes samples: it takes one scale from all of them")
