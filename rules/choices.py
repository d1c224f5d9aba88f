"""The values that the attributes of ONNX's own operators may have, by opset."""

from shapecheck.solver import Choice, choices, dtypes

FLAG = (0, 1)
COUNTS, SIZES = range(1, 2**31), range(2**31)
AUTO_PADS = ("NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", "")
DIRECTIONS = ("forward", "reverse", "bidirectional")
UPDATE_RULES = ("linear", "gated", "delta", "gated_delta")
PADDINGS = ("constant", "reflect", "edge")
BORDERS = ("zeros", "border", "reflection")
_PRECISIONS = (dtypes.FLOAT, dtypes.FLOAT16, dtypes.DOUBLE, dtypes.BFLOAT16)


def _lax(*allowed: object) -> Choice:
    return Choice(allowed, is_enforced=False)


choices("Conv", "ConvInteger", "ConvTranspose", "QLinearConv", "AveragePool", "LpPool", "MaxPool", auto_pad=AUTO_PADS)
choices("MaxPool", storage_order=FLAG)
choices("CausalConvWithState", activation=("none", "silu", "swish"))
choices("RNN", "GRU", "LSTM", direction=DIRECTIONS, layout=FLAG)
choices("Attention", qk_matmul_output_mode=_lax(0, 1, 2, 3), softmax_precision=_lax(*_PRECISIONS))
choices("LinearAttention", update_rule=UPDATE_RULES)
choices("TensorScatter", mode=("linear", "circular"))
choices("LpNormalization", p=(1, 2))
choices("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss", reduction=_lax("none", "sum", "mean"))
choices("Momentum", domain="ai.onnx.preview.training", mode=("nesterov", "standard"))

choices("Cast", "CastLike", round_mode=("up", "down", "nearest"))
choices("Gelu", approximate=("none", "tanh"))
choices("Mod", fmod=FLAG)
choices("CumSum", "CumProd", exclusive=FLAG, reverse=FLAG)
choices("ConcatFromSequence", new_axis=FLAG)
choices("RotaryEmbedding", num_heads=SIZES, rotary_embedding_dim=SIZES)
choices("STFT", onesided=FLAG)
choices("BatchNormalization", spatial=FLAG)
choices("Unique", sorted=_lax(*FLAG))
choices("Scan", directions=FLAG, scan_input_directions=FLAG, scan_output_directions=FLAG)
choices("Pad", mode=Choice(PADDINGS, overlooked=["wrap"]))
choices("Pad", since=19, mode=(*PADDINGS, "wrap"))
choices("ScatterElements", "ScatterND", since=16, reduction=_lax("none", "add", "mul"))
choices("ScatterElements", "ScatterND", since=18, reduction=_lax("none", "add", "mul", "max", "min"))
choices("ScatterElements", "ScatterND", since=29, reduction=("none", "add", "mul", "max", "min", "mean"))

choices("StringNormalizer", case_change_action=("LOWER", "UPPER", "NONE"))
choices("TfIdfVectorizer", mode=("TF", "IDF", "TFIDF"))

choices("DepthToSpace", "SpaceToDepth", mode=("DCR", "CRD"))
choices("ImageDecoder", pixel_format=("RGB", "BGR", "Grayscale"))
choices("GridSample", mode=("bilinear", "nearest", "bicubic"), padding_mode=BORDERS)
choices("GridSample", since=20, mode=("linear", "nearest", "cubic"))
choices("NonMaxSuppression", center_point_box=FLAG)
choices("RoiAlign", mode=Choice(("avg", "max"), overlooked=["AVG", "MAX"]))
choices("RoiAlign", coordinate_transformation_mode=_lax("half_pixel", "output_half_pixel"))

choices("Upsample", mode=("nearest", "bilinear"))
choices("Upsample", since=7, mode=Choice(("nearest", "linear"), overlooked=["cubic"]))
choices("Resize", mode=Choice(("nearest", "linear"), overlooked=["cubic"]))
choices(
    "Resize",
    since=11,
    mode=("nearest", "linear", "cubic"),
    nearest_mode=("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
    keep_aspect_ratio_policy=("stretch", "not_larger", "not_smaller"),
)
_ALWAYS = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize")
_AT_TIMES = _OLD, _NEW = "tf_half_pixel_for_nn", "half_pixel_symmetric"
choices("Resize", since=11, coordinate_transformation_mode=Choice((*_ALWAYS, _OLD), overlooked=_AT_TIMES))
choices("Resize", since=13, coordinate_transformation_mode=Choice(_ALWAYS, overlooked=_AT_TIMES))
choices("Resize", since=19, coordinate_transformation_mode=Choice((*_ALWAYS, _NEW), overlooked=_AT_TIMES))
