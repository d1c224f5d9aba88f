"""Small models written in ONNX's text syntax."""

import onnx
import onnxruntime as ort

from shapecheck.graph.writing import with_weights
from shapecheck.passes.export import exported
from shapecheck.passes.pipeline import Target, optimized

ort.set_default_logger_severity(4)


def parse(text, opset=18):
    used = [f', "{domain}" : {v}' for domain, v in [("ai.onnx.ml", 4), ("com.microsoft", 1)] if f"{domain}." in text]
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1, "com.acme" : 1{"".join(used)}]>'
    return onnx.parser.parse_model(f"{header}\ng {text}")


def run(model, feeds):
    """ONNX Runtime's outputs, or None if it refuses."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(model if isinstance(model, str) else model.SerializeToString(), options)
    try:
        return session.run(None, feeds)
    except Exception:
        return None


def after_passes(typed):
    """The model that the passes for ONNX make, without the care that `simplify` takes around them."""
    return with_weights(typed.source.file, exported(optimized(typed, Target.ONNX)))


def codes(report):
    return [diagnostic.code for diagnostic in report.diagnostics]


def conditions(report):
    return [requirement.condition for requirement in report.requirements]


def zeros(name, *dims):
    """An initializer."""
    count = 1
    for dim in dims:
        count *= dim
    return f"float[{','.join(map(str, dims))}] {name} = {{{','.join('0' * count)}}}"


POSITIONS = f"""(float[batch,seq,2] x) => (float[?,?,?] y)
<{zeros("table", 1, 6, 2)}, int64[1] zero = {{0}}, int64[1] axis = {{1}}> {{
  length = Shape <start = 1, end = 2> (x)
  positions = Slice (table, zero, length, axis)
  [add_positions] y = Add (x, positions)
}}"""

SKIPS = """(float[batch,1,height,width] x) => (float[?,?,?,?] y) <float[4] twice = {1, 1, 2, 2}> {
  half = MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]> (x)
  quarter = MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]> (half)
  up = Resize (quarter, "", twice)
  [inner] joined = Concat <axis = 1> (up, half)
  full = Resize (joined, "", twice)
  [outer] y = Concat <axis = 1> (full, x)
}"""

DECODER = f"""(float[seq,2] x, float[past,2] cache, float[total] mask) => (float[?,?] y, float[?] kept)
<{zeros("table", 12, 2)}, int64 zero = {{0}}, int64 one = {{1}}> {{
  all = Concat <axis = 0> (cache, x)
  cache_shape = Shape (cache)
  all_shape = Shape (all)
  first = Gather (cache_shape, zero)
  last = Gather (all_shape, zero)
  new = Range (first, last, one)
  [lookup] y = Gather (table, new)
  every = Range (zero, last, one)
  [masking] kept = Gather (mask, every)
}}"""

ANCHORS = f"""(float[1,1,height,width] x) => (float[?,?] y, int64[?,?] where)
<{zeros("w", 2, 1, 3, 3)}, int64[1] k = {{20}}> {{
  [conv] features = Conv <strides = [2, 2]> (x, w)
  flat = Flatten (features)
  [best] y, where = TopK (flat, k)
}}"""

BROADCAST = "(float[a,2] x, float[b,2] z) => (float[?,?] y) { y = Add (x, z) }"
WINDOWS = "(float[rows,cols] x) => (float[?,?] y) <int64[2] to = {-1, 6}> { y = Reshape (x, to) }"
