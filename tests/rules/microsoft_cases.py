# ruff: noqa: E501
"""Single nodes of ONNX Runtime's own operators, in a short notation.

A case is `Op attribute=value ... | inputs | outputs`. An input is `-` if absent, or a type letter with a shape, and
after `=` the elements of a constant. Outputs are a count where ONNX Runtime's CPU kernel gives the truth, and the
types that the schema describes where it has none. Upper-case dims are symbols, and `...` is an empty graph.
"""

import re
from ast import literal_eval
from math import prod
from typing import NamedTuple

import numpy as np
from onnx import TensorProto, helper, numpy_helper

TYPES = {
    "f": TensorProto.FLOAT,
    "h": TensorProto.FLOAT16,
    "d": TensorProto.DOUBLE,
    "i": TensorProto.INT32,
    "l": TensorProto.INT64,
    "u": TensorProto.UINT8,
    "c": TensorProto.INT8,
    "w": TensorProto.INT16,
    "b": TensorProto.BOOL,
    "s": TensorProto.STRING,
    "e": TensorProto.FLOAT8E4M3FN,
}
Q = "f[]=1 u[]=0"  # a scale and a zero point

ON_CPU = f"""
Gelu | f[B,4] | 1
QuickGelu alpha=1.5 | f[B,4] | 1
FastGelu | f[B,S,4] f[4] | 1
BiasGelu | f[B,S,4] f[4] | 1
ScaledSiLU | f[B,4] f[] | 1
GatedAdd | f[B,4] f[B,4] f[B,1] | 1
GatedRMSNorm | f[B,8] f[4] f[B,8] | 1
.SimplifiedLayerNormalization axis=1 | f[B,3,4] f[3,4] | 2
SkipLayerNormalization | f[B,S,4] f[B,S,4] f[4] f[4] f[4] | 4
SkipLayerNormalization | f[B,S,4] f[S,4] f[4] | 1
SkipSimplifiedLayerNormalization | f[B,4] f[B,4] f[4] | 4
EmbedLayerNormalization | i[B,S] i[B,S] f[9,4] f[7,4] f[2,4] f[4] f[4] i[B,S] | 3
EmbedLayerNormalization | i[B,S] - f[9,4] f[7,4] - f[4] f[4] - i[1,S] | 2
QEmbedLayerNormalization | i[B,S] i[B,S] u[9,4] u[7,4] u[2,4] u[4] u[4] i[B,S] {"f[]=1 " * 5} {"u[]=0 " * 5} | 2
Attention num_heads=2 | f[B,S,6] f[6,24] f[24] i[B,S] - f[1,2,S,S] | 1
Attention num_heads=2 qkv_hidden_sizes=[8,8,4] | f[B,S,6] f[6,20] f[20] i[B] | 1
Attention num_heads=2 unidirectional=1 | f[B,S,6] f[6,24] f[24] i[B,S,T] f[2,B,2,P,4] | 2
QAttention num_heads=2 | u[B,S,6] c[6,24] f[24] f[]=1 f[24] i[B] u[]=0 c[24] f[2,B,2,P,4] | 2
MultiHeadAttention num_heads=2 | f[B,S,8] f[B,L,8] f[B,L,4] f[20] i[B,L] f[B,1,S,L] | 1
MultiHeadAttention num_heads=2 | f[B,S,8] f[B,L,8] f[B,L,8] - i[B,T] - f[B,2,P,4] f[B,2,P,4] | 4
MultiHeadAttention num_heads=2 | f[B,S,8] f[B,L,8] f[B,L,8] | 3
MultiHeadAttention num_heads=2 | f[B,S,8] f[B,2,L,4] f[B,2,L,4] | 1
DecoderMaskedMultiHeadAttention num_heads=2 past_present_share_buffer=1 | f[B,1,8] f[B,1,8] f[B,1,8] - - f[B,2,9,4] f[B,2,9,4] i[1]=3 | 3
GroupQueryAttention num_heads=4 kv_num_heads=2 | f[B,1,32] f[B,1,16] f[B,1,16] f[B,2,5,8] f[B,2,5,8] i[B] i[]=6 | 3
GroupQueryAttention num_heads=4 kv_num_heads=2 | f[B,1,64] - - f[B,2,9,8] f[B,2,9,8] i[B] i[]=4 | 3
GroupQueryAttention num_heads=2 kv_num_heads=1 do_rotary=1 | f[B,2,32] f[B,2,16] f[B,2,16] - - i[B] i[]=2 f[9,8] f[9,8] | 3
GroupQueryAttention num_heads=2 kv_num_heads=1 qk_output=1 | f[1,2,16] f[1,2,8] f[1,2,8] f[1,1,3,8] f[1,1,3,8] i[1]=4 i[]=5 - - - f[1,1,2,5] f[2] | 4
RotaryEmbedding | f[B,S,16] l[B,S] f[9,4] f[9,4] | 1
RotaryEmbedding num_heads=2 rotary_embedding_dim=4 | f[B,2,S,8] l[1]=2 f[9,2] f[9,2] | 1
MRotaryEmbedding mrope_section=[2,1,1] | f[B,2,S,8] l[3,B,S] f[9,4] f[9,4] | 1
LinearAttention q_num_heads=4 kv_num_heads=2 | f[B,S,16] f[B,S,8] f[B,S,6] f[B,2,4,3] f[B,S,2] f[B,S,2] | 2
GatedDeltaNet | f[B,S,2,4] f[B,S,2,4] f[B,S,4,3] - f[B,S,4] f[B,S,4] f[B,4,3,4] | 2
GatedDeltaNet | f[6,28] - - - f[6,4,4] f[6,4] f[2,4,3,4] | 2
LinearAttentionGate | f[B,S,4] f[4] f[4] f[B,S,4] | 2
CausalConvWithState dilation=2 | f[B,4,S] f[4,1,3] f[4] f[B,4,4] | 2
CausalConvWithState channels_last=1 | f[B,S,2,3] f[6,1,4] f[6] f[B,3,2,3] | 2
VarlenCausalConvWithState | f[5,4] f[4,1,3] i[3]=0,2,5 f[4] f[2,4,2] | 2
FusedMatMul transA=1 transB=1 | f[B,4,S] f[5,4] | 1
FusedMatMul transBatchA=1 transBatchB=1 transB=1 | f[S,B,4] f[L,B,4] | 1
TransposeMatMul transB=1 | f[B,S,4] f[B,L,4] | 1
FusedGemm activation='Relu' transB=1 | f[B,4] f[5,4] f[5] | 1
CDist | f[B,4] f[S,4] | 1
MatMulInteger16 | w[B,4] w[4,5] | 1
DynamicQuantizeMatMul | f[B,S,4] c[4,5] f[5] c[5] f[5] | 1
MatMulIntegerToFloat | u[B,S,4] c[4,5] f[]=1 f[5] u[]=0 c[5] f[5] | 1
QGemm transB=1 | u[B,4] {Q} u[5,4] {Q} i[5] {Q} | 1
QGemm | u[B,4] {Q} u[4,5] f[5] u[5] | 1
MatMulNBits K=40 N=5 block_size=16 | f[B,S,40] u[5,3,8] f[5,3] u[5,2] - f[5] | 1
MatMulNBits K=32 N=5 block_size=16 bits=8 | f[B,32] u[5,2,16] f[10] | 1
MatMulBnb4 K=32 N=4 block_size=16 quant_type=1 | f[B,32] u[64] f[8] | 1
GatherBlockQuantized block_size=16 | u[9,16] l[B,S] f[9,2] u[9,1] | 1
GatherBlockQuantized block_size=16 bits=8 | u[9,16] l[B] f[9,1] | 1
MoE k=2 | f[B,8] f[B,3] f[3,6,8] f[3,6] f[3,8,6] f[3,8] | 1
MoE activation_type='swiglu' swiglu_fusion=1 | f[2,3,8] f[6,3] f[3,12,8] - f[3,8,6] | 1
QMoE activation_type='swiglu' swiglu_fusion=1 | f[B,16] f[B,3] u[3,16,8] f[3,16] f[3,16] u[3,16,4] f[3,16] f[3,16] | 1
MoEGroupRouter top_k=2 | f[B,S,4] f[4] | 1
BranchwiseRMSNorm | f[B,3,4] f[3,4] | 1
BranchwiseRMSNorm num_branches=3 | f[B,12] f[4] | 1
HyperConnectionPreMix | f[B,2,4] f[B,2] | 1
HyperConnectionPreMix num_branches=3 | f[B,12] f[B,12] | 1
HyperConnectionPostMix | f[B,2,4] f[B,4] f[B,2,1] f[B,2,2] | 1
EngramGate | f[B,S,2,4] f[B,S,2,4] f[B,S,4] f[2,4] f[2,4] f[2,4] | 2
NGramRepeatBlock ngram_size=2 | l[B,S] f[B,9] | 1
QuantizeLinear axis=1 | f[B,4] f[4]=1,1,1,1 c[4] | 1
DequantizeLinear | u[B,4] {Q} | 1
QLinearSigmoid | u[B,4] {Q} {Q} | 1
QLinearLeakyRelu | u[B,4] f[]=1 - f[]=1 - | 1
QLinearSoftmax opset=13 | u[B,4] {Q} {Q} | 1
QLinearAdd | u[B,1,4] {Q} u[S,4] {Q} {Q} | 1
QLinearMul | u[B,4] {Q} u[4] {Q} {Q} | 1
QLinearWhere | b[B,4] u[B,4] {Q} u[4] {Q} {Q} | 1
QLinearConcat axis=1 | {Q} u[B,S] {Q} u[B,3] {Q} | 1
DynamicQuantizeLSTM hidden_size=3 | f[S,B,5] c[1,5,12] c[1,3,12] f[1,24] - f[1,B,3] - - f[1]=1 c[1]=0 f[1]=1 c[1]=0 | 3
FusedConv activation='Relu' strides=[2,2] | f[B,3,H,W] f[4,3,3,3] f[4] | 1
FusedConv activation='Relu' pads=[1,1,1,1] | f[B,3,H,W] f[4,3,3,3] f[4] f[B,4,H,W] | 1
QLinearConv channels_last=1 strides=[2,1] | u[B,H,W,3] {Q} u[4,3,3,3] f[4] u[]=0 {Q} i[4] | 1
ConvTransposeWithDynamicPads strides=[2,2] | f[B,3,H,W] f[3,4,3,3] l[4]=1,0,1,1 f[4] | 1
NhwcMaxPool kernel_shape=[3,3] strides=[2,2] pads=[1,1,1,1] | u[B,H,W,3] | 1
MaxpoolWithMask kernel_shape=[2,2] | f[B,3,4,4] i[1,1,4,4] | 1
QLinearAveragePool kernel_shape=[2,2] channels_last=1 strides=[2,2] ceil_mode=1 | u[B,H,W,3] {Q} {Q} | 1
QLinearGlobalAveragePool | u[B,3,H,W] {Q} {Q} | 1
ExpandDims | f[B,4] i[]=-1 | 1
GatherND | f[3,4,S] l[B,2] | 1
Pad | f[B,4] l[4]=1,0,2,3 | 1
Range | l[]=2 l[]=9 | 1
Trilu | f[B,S] l[]=1 | 1
GridSample | f[B,3,H,W] f[B,S,5,2] | 1
CropAndResize | f[2,3,H,W] f[S,4] i[S] i[2]=5,6 | 1
UnfoldTensor size=3 step=2 dim=1 | f[B,S,4] | 1
Unique | f[S] | 3
Inverse | f[B,3,3] | 1
MurmurHash3 positive=0 | i[B,S] | 1
Tokenizer mark=1 mincharnum=1 pad_value='#' separators=['-'] | s[B] | 1
DynamicTimeWarping | f[B,S] | 1
.Affine alpha=2. beta=1. | f[B,4] | 1
.Scale | f[B,4] | 1
.ScaledTanh alpha=2. beta=1. | f[B,4] | 1
.ParametricSoftplus alpha=2. beta=1. | f[B,4] | 1
.ImageScaler bias=[1.,2.,3.] | f[B,3,H,W] | 1
.Crop border=[1,2,3,0] | f[B,3,H,W] | 1
.Crop border=[1,2,0,0] scale=[2,3] | f[B,3,H,W] | 1
.DynamicSlice | f[B,S] l[1]=1 l[1]=4 l[1]=1 | 1
""".strip().splitlines()

ELSEWHERE = f"""
BiasSplitGelu | f[B,S,8] f[8] | float32[B, S, 4]
SwiGLU | h[B,8] | float16[B, 4]
BiasAdd | f[B,S,8] f[8] f[B,S,8] | float32[B, S, 8]
BiasSoftmax axis=2 is_inner_broadcast=1 | f[B,S,8] f[B,1,8] | float32[B, S, 8]
BiasDropout | f[B,8] f[8] | float32[B, 8]; bool[B, 8]
BitmaskDropout | f[B,64] | float32[B, 64]; uint32[2 * B]
BitmaskBiasDropout | f[3,11] f[11] f[3,11] | float32[3, 11]; uint32[2]
GroupNorm activation=1 groups=2 | h[B,H,W,8] f[8] f[8] | float16[B, H, W, 8]
SkipGroupNorm activation=0 groups=2 | f[B,H,W,8] f[8] f[8] f[B,8] | float32[B, H, W, 8]; float32[B, H, W, 8]
TorchEmbedding | f[9,4] l[B,S] | float32[B, S, 4]
DecoderMaskedSelfAttention num_heads=2 past_present_share_buffer=1 | f[B,1,8] f[8,24] f[24] - f[2,B,2,9,4] - i[1] | float32[B, 1, 8]; float32[2, B, 2, 9, 4]
PackedAttention num_heads=2 | f[T,6] f[6,24] f[24] i[2,S] i[3] | float32[T, 8]
PackedMultiHeadAttention num_heads=2 | f[T,2,3,4] - - - i[2,S] i[3] | float32[T, 8]
LongformerAttention num_heads=2 window=2 | f[B,S,8] f[8,24] f[24] f[B,S] f[8,24] f[24] i[B,S] | float32[B, S, 8]
DecoderAttention num_heads=2 | f[S,B,8] f[L,B,8] f[8,8] f[8,16] f[24] - - - b[1] b[1] b[1] b[1] | float32[S, B, 8]
MultiHeadAttention num_heads=2 | h[B,S,2,3,4] | float16[B, S, 8]
MultiHeadAttention num_heads=2 | h[B,S,8] h[B,L,2,2,4] | float16[B, S, 8]
SparseAttention num_heads=2 kv_num_heads=1 sparse_block_size=16 | f[B,S,32] - - f[B,1,32,8] f[B,1,32,8] i[1,3] i[1,3] i[] i[B] | float32[B, S, 16]; float32[B, 1, 32, 8]; float32[B, 1, 32, 8]
PagedAttention num_heads=2 kv_num_heads=1 | h[T,16] h[T,8] h[T,8] h[N,16,1,8] h[N,16,1,8] i[3] i[2] i[2,4] | float16[T, 16]; float16[N, 16, 1, 8]
GemmaRotaryEmbedding | f[B,S,4] {"h[B,2,S,4] " * 4} | float16[B, 2, S, 4]; float16[B, 2, S, 4]
RelativePositionBias max_distance=9 | f[32,2] l[]=5 l[]=5 | float32[1, 2, 5, 5]
GatedRelativePositionBias num_heads=2 | f[B,S,8] f[8] f[1,2,S,S] f[4,6] f[6] f[1,2,1,1] | float32[B, 2, S, S]
RemovePadding | f[B,S,8] i[B] | float32[tokens, 8]; int32[B, S]; int32[B + 1]; int32[1]
RestorePadding | f[T,8] i[B,S] | float32[B, S, 8]
FusedMatMulActivation activation='Relu' | f[B,4] f[4,5] | float32[B, 5]
GemmFloat8 transB=1 dtype=10 | e[B,4] e[5,4] | float16[B, 5]
GemmFastGelu | f[B,S,4] f[4,5] f[5] | float32[B, S, 5]
MatMulNBitsMlp K=32 N=5 block_size=16 activation='silu' | f[B,32] f[B,32] f[32] u[5,2,8] f[5,2] - u[5,2,8] f[5,2] | float32[B, 5]; float32[B, 32]
MatMulNBitsQkv K=16 Nq=4 Nkv=2 block_size=16 | f[B,16] - f[16] u[4,1,8] f[4] - u[2,1,8] f[2] - u[2,1,8] f[2] | float32[B, 4]; float32[B, 2]; float32[B, 2]
MatMulNBitsQLoRA K=32 N=5 | f[B,32] u[5,1,16] f[5] u[4,1,32] f[4,1] u[5,1,32] f[5,1] | float32[B, 5]
MatMulPacked packed_type=2 K=32 N=5 | h[B,32] u[5,18] | float16[B, 5]
GatherPacked K=32 packed_type=2 | u[9,18] l[B,S] | bfloat16[B, S, 32]
RouterGateUpProj router_size=3 | h[B,4] h[4,13] | float16[B, 3]; float16[B, 5]
HyperConnectionLowRankMix num_branches=2 | f[B,8] f[8] f[8,3] f[3,8] f[8,2] | float32[B, 4]; float32[B, 2]
RMSNormRotary rotary_embedding_dim=4 output_fp16=1 | h[B,S,2,8] f[8] l[1] f[9,2] f[9,2] | float16[B, S, 16]
MatMulFpQ4 | f[B,32] u[100] l[2]=32,5 | float32[B, 5]
MatMulBlockQuantizedFp8Weight block_size=16 | h[B,32] e[5,32] f[5,2] | float16[B, 5]
MatMulBlockQuantizedFp4Weight | h[B,32] u[5,16] u[5,2] f[] | float16[B, 5]
GreedySearch decoder=... eos_token_id=1 pad_token_id=1 | i[B,S] i[1]=20 | int32[B, 20]
Sampling vocab_size=9 decoder=... eos_token_id=1 pad_token_id=1 | i[B,S] i[1]=20 | int32[B, 20]; float32[B, 9]
BeamSearch decoder=... eos_token_id=1 pad_token_id=1 | i[B,S] i[1]=20 - i[1]=4 i[1]=2 f[1] | int32[B, 2, 20]; float32[B, 2]
WhisperBeamSearch decoder=... eos_token_id=1 pad_token_id=1 | f[B,80,S] i[1]=20 - i[1]=4 i[1]=2 | int32[B, 2, 20]
QLinearReduceMean axes=[1] keepdims=0 | u[B,S,4] {Q} {Q} | uint8[B, 4]
ReduceSumInteger axes=[1] keepdims=1 | u[B,S] | uint32[B, 1]
MulInteger | u[B,1] - u[S] | int32[B, S]
QuantizeWithOrder order_input=1 order_output=1 | h[B,4] f[] | int8[B, 4]
DequantizeWithOrder to=10 order_input=1 order_output=1 | c[B,4] f[] | float16[B, 4]
QOrderedGelu | c[B,4] f[] f[] | int8[B, 4]
QOrderedLayerNormalization | c[B,S,4] f[] h[4] h[4] f[] | int8[B, S, 4]
QOrderedMatMul order_A=1 order_B=1 order_Y=1 | c[B,S,4] f[] c[4,5] f[5] f[] f[5] | int8[B, S, 5]
QOrderedAttention num_heads=2 order_input=1 order_output=1 order_weight=1 | c[B,S,6] {"f[] " * 4} c[6,8] c[6,8] c[6,4] f[8] f[8] f[4] f[8] f[8] f[4] - - f[] | int8[B, S, 4]
NhwcConv strides=[2,2] | f[B,9,9,3] f[4,3,3,3] | float32[B, 4, 4, 4]
NhwcFusedConv | f[B,9,9,2] f[4,2,3,5] | float32[B, 7, 5, 4]
IsAllFinite | f[B] f[S,2] | bool[]
ComplexMul | f[B,1,2] f[S,2] | float32[B, S, 2]
ComplexMulConj | f[B,2] f[B,2] | float32[B, 2]
Rfft | f[B,S] | float32[B, S // 2 + 1, 2]
Irfft signal_ndim=1 | f[B,5,2] | float32[B, 8]
.MemcpyFromHost | f[B] | float32[B]
.MemcpyToHost | l[B] | int64[B]
.EfficientNMS_TRT max_output_boxes=7 background_class=1 box_coding=1 iou_threshold=0.5 plugin_version='1' score_activation=1 score_threshold=0.5 | f[B,N,4] f[B,N,9] | int32[B, 1]; float32[B, 7, 4]; float32[B, 7]; int32[B, 7]
""".strip().splitlines()


class Input(NamedTuple):
    dtype: int
    dims: tuple
    elements: tuple | None


class Case(NamedTuple):
    domain: str
    op_type: str
    attributes: dict
    inputs: list
    outputs: list

    @classmethod
    def parse(cls, line):
        head, inputs, outputs = line.split(" | ")
        name, *pairs = head.split()
        attributes = {key: literal_eval(value) for key, value in (pair.split("=") for pair in pairs)}
        expected = [None] * int(outputs) if outputs.isdigit() else outputs.split("; ")
        domain = "" if name.startswith(".") else "com.microsoft"
        return cls(domain, name.lstrip("."), attributes, [_input(word) for word in inputs.split()], expected)

    def at(self, sizes):
        """With numbers for its symbols."""
        inputs = [x and x._replace(dims=tuple(sizes.get(dim, dim) for dim in x.dims)) for x in self.inputs]
        return self._replace(inputs=inputs)

    def mutants(self):
        """Each differs from this case, whose sizes must be numbers, in one input's size, rank or type."""
        for position, given in enumerate(self.inputs):
            if given:
                dims = given.dims
                changes = {f"axis {i}": (*dims[:i], size + 1, *dims[i + 1 :]) for i, size in enumerate(dims)}
                changed = {what: given._replace(dims=new) for what, new in (changes | {"rank": (2, *dims)}).items()}
                changed["type"] = given._replace(dtype=TensorProto.UINT32)
                for what, new in changed.items():
                    inputs = [*self.inputs[:position], new, *self.inputs[position + 1 :]]
                    yield f"{self.op_type} input {position} {what}", self._replace(inputs=inputs)

    def model(self):
        names = [f"x{i}" if given else "" for i, given in enumerate(self.inputs)]
        outputs = [f"y{i}" for i in range(len(self.outputs))]
        empty = helper.make_graph([], "empty", [], [])
        attributes = {name: empty if value is ... else value for name, value in self.attributes.items()}
        node = helper.make_node(self.op_type, names, outputs, domain=self.domain, **attributes)
        graph = helper.make_graph([node], "case", [], [helper.make_empty_tensor_value_info(y) for y in outputs])
        for name, given in zip(names, self.inputs):
            if given and given.elements:
                data = np.resize(given.elements, prod(given.dims)).astype(helper.tensor_dtype_to_np_dtype(given.dtype))
                graph.initializer.append(numpy_helper.from_array(data.reshape(given.dims), name))
            elif given:
                graph.input.append(helper.make_tensor_value_info(name, given.dtype, given.dims))
        opsets = [helper.make_opsetid("", 9), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def _input(word):
    if word == "-":
        return None
    letter, dims, elements = re.fullmatch(r"(\w)\[(.*)\](?:=(.*))?", word).groups()
    dims = tuple(int(dim) if dim.isdigit() else dim for dim in dims.split(",") if dim)
    return Input(TYPES[letter], dims, literal_eval(elements + ",") if elements else None)
