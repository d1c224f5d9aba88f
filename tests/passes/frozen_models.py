"""Models at a fixed batch size, and what must hold of them once it is free."""

import numpy as np
import onnx
from text_models import parse, run


def ints(**vectors):
    return ", ".join(f"int64[{len(x)}] {name} = {{{','.join(map(str, x))}}}" for name, x in vectors.items())


def floats(name, *dims, repeats=1):
    """An initializer whose first axis has this many copies of the same elements."""
    elements = np.random.default_rng(len(name)).integers(-9, 9, dims).astype(float) / 8
    whole = np.concatenate([elements] * repeats)
    return f"float[{','.join(map(str, whole.shape))}] {name} = {{{','.join(map(str, whole.ravel()))}}}"


def graph(inputs, body, *constants, opset=18, output="float y"):
    initializers = f"<{', '.join(constants)}>" if constants else ""
    model = parse(f"({inputs}) => ({output}) {initializers} {{ {body} }}", opset)
    for value in model.graph.output:
        value.type.tensor_type.ClearField("shape")
    return model


def assert_each_sample_keeps_its_result(model, result, frozen, input_axis=0, output_axis=0, sizes=None):
    onnx.checker.check_model(result, full_check=True)
    generator = np.random.default_rng(0)
    for batch in 1, 3:
        feeds = {}
        for value in result.graph.input:
            dims = [d.dim_value or (sizes or {}).get(d.dim_param, batch) for d in value.type.tensor_type.shape.dim]
            is_float = value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT
            feeds[value.name] = generator.normal(size=dims).astype("f") if is_float else generator.integers(0, 3, dims)
        alone = [run(model, {k: x.take([i] * frozen, input_axis) for k, x in feeds.items()}) for i in range(batch)]
        for found, parts in zip(run(result, feeds), zip(*alone), strict=True):
            wanted = np.concatenate([np.split(part, frozen, output_axis)[0] for part in parts], output_axis)
            assert found.shape == wanted.shape
            np.testing.assert_allclose(found, wanted, atol=1e-4, rtol=1e-4)
