"""Small models as text, and their programs held against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
from installed import BACKENDS

import shapecheck


def real(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def model_of(text, opset=18, **weights):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1, "local": 1, "ai.onnx.ml": 3]>'
    model = onnx.parser.parse_model(header + text)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(w), name) for name, w in weights.items())
    return model


def model_for(body, feeds, opset=18, **weights):
    """With the inputs' types and sizes, and one output, y."""
    inputs = [
        f"{onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(x.dtype)).lower()}{list(x.shape)} {name}"
        for name, x in feeds.items()
    ]
    return model_of(f"g ({', '.join(inputs)}) => (y) {{ {body} }}", opset, **weights)


def compiled(model, backend="numpy", **options):
    return shapecheck.check(model).compile(backend, **options)


def by_onnxruntime(model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def agreed_source(model, *runs):
    """The NumPy program's source, once every kind of program has matched ONNX Runtime on each run."""
    programs = [compiled(model, backend, checked=checked) for checked in (False, True) for backend in BACKENDS]
    for feeds in runs:
        expected = by_onnxruntime(model, feeds)
        for program in programs:
            for result, wanted in zip(program.run(feeds).values(), expected, strict=True):
                np.testing.assert_allclose(result, wanted, rtol=1e-4, atol=1e-4, strict=True, err_msg=program.source)
    return programs[0].source
