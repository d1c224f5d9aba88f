"""The values that the attributes of ONNX Runtime's operators may have."""

from shapecheck.solver import choices
from shapecheck_rules.choices import AUTO_PADS, BORDERS, COUNTS, DIRECTIONS, FLAG, PADDINGS, SIZES, UPDATE_RULES
from shapecheck_rules.microsoft.common import DOMAIN

_CONVOLUTIONS = ("FusedConv", "NhwcConv", "NhwcFusedConv", "QLinearConv", "ConvTransposeWithDynamicPads")
_FUSED = ("Relu", "Tanh", "Sigmoid", "LeakyRelu", "Clip", "HardSigmoid", "HardSwish")
_AFTER_GEMM = ["Celu", "Elu", "HardSigmoid", "LeakyRelu", "Relu", "Selu", "Sigmoid", "Softplus", "Softsign", "Tanh"]
_AFTER_GEMM += ["ThresholdedRelu", "ScaledTanh", "ParametricSoftplus"]
_GRAINS = ("NONE", "PER_TENSOR", "PER_CHANNEL")

choices(*_CONVOLUTIONS, "MaxpoolWithMask", "NhwcMaxPool", "QLinearAveragePool", domain=DOMAIN, auto_pad=AUTO_PADS)
choices("Conv", "AveragePool", "MaxPool", domain="com.microsoft.nchwc", auto_pad=AUTO_PADS)
choices("FusedConv", "NhwcFusedConv", domain=DOMAIN, activation=_FUSED)
choices("FusedGemm", domain=DOMAIN, activation=_AFTER_GEMM)
choices("CausalConvWithState", "VarlenCausalConvWithState", domain=DOMAIN, activation=("none", "silu", "swish"))
choices("DynamicQuantizeLSTM", domain=DOMAIN, direction=DIRECTIONS)

choices("GroupQueryAttention", "PagedAttention", domain=DOMAIN, k_quant_type=_GRAINS, v_quant_type=_GRAINS)
choices(
    "GroupQueryAttention", domain=DOMAIN, causal=FLAG, do_rotary=FLAG, qk_output=range(3), kv_cache_bit_width=(0, 4, 8)
)
choices("PagedAttention", domain=DOMAIN, kv_cache_layout=("SEPARATE", "LATENT"))
choices("LinearAttention", "GatedDeltaNet", domain=DOMAIN, update_rule=UPDATE_RULES)
choices("GatedDeltaNet", domain=DOMAIN, beta_activation=("none", "sigmoid"))
choices("GatedDeltaNet", domain=DOMAIN, gate_activation=("none", "softplus", "qwen", "sigmoid", "kda"))
choices("GatedDeltaNet", domain=DOMAIN, chunk_size=COUNTS)
choices("LinearAttention", "CausalConvWithState", domain=DOMAIN, state_window=range(9))
choices("GatedDeltaNet", "VarlenCausalConvWithState", domain=DOMAIN, state_update_capacity=range(9))
choices("CausalConvWithState", domain=DOMAIN, channels_last=FLAG, state_channels_last=(-1, 0, 1))
choices("CausalConvWithState", domain=DOMAIN, input_channel_offset=SIZES)
choices("CausalConvWithState", domain=DOMAIN, input_channels=SIZES, state_length=SIZES, state_update_capacity=SIZES)
choices("VarlenCausalConvWithState", domain=DOMAIN, group_size=COUNTS, delta_offset=SIZES, dilation=COUNTS)
choices("RotaryEmbedding", "MRotaryEmbedding", domain=DOMAIN, num_heads=SIZES, rotary_embedding_dim=SIZES)
choices("MRotaryEmbedding", domain=DOMAIN, mrope_layout=FLAG, mrope_section=SIZES)
choices("MoEGroupRouter", domain=DOMAIN, top_k=COUNTS, topk_group=COUNTS, group_topk=COUNTS)
choices("Crop", border=SIZES, scale=SIZES)
choices("GatedRMSNorm", domain=DOMAIN, activation=("silu", "swish", "sigmoid"))
choices("GroupNorm", "SkipGroupNorm", domain=DOMAIN, activation=FLAG)

choices("MoE", "QMoE", domain=DOMAIN, activation_type=("relu", "gelu", "silu", "swiglu", "identity", "relu2", "geglu"))
choices("MoE", "QMoE", domain=DOMAIN, swiglu_fusion=range(3))
choices("RouterGateUpProj", domain=DOMAIN, activation=["swiglu"])
choices("MatMulNBits", domain=DOMAIN, bits=(2, 4, 8))
choices("MatMulBnb4", domain=DOMAIN, quant_type=FLAG)
choices("MatMulPacked", domain=DOMAIN, activation_type=("none", "relu2", "relu_squared", "silu"))
choices("GemmFloat8", domain=DOMAIN, activation=("NONE", "RELU", "GELU"))

choices("Pad", domain=DOMAIN, mode=(*PADDINGS, "wrap"))
choices("GridSample", domain=DOMAIN, mode=("bilinear", "nearest", "bicubic"), padding_mode=BORDERS)
choices("CropAndResize", domain=DOMAIN, mode=("bilinear", "nearest"))
