"""Time quantized models against ONNX Runtime: python benchmarks/quantized.py

Prints Markdown tables. It needs what execution.py does, and works as that does. On the first run ONNX Runtime's
quantizers make the models, which are kept in --models. onnxruntime-genai's builder makes the published SmolLM2.

The error is the distance from the float model's result, as a share of its length.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import execution
import numpy as np
from tables import print_table

ENGINES = ("onnxruntime", "torch", "numpy")
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
WORKLOADS = {  # the float model, the shape of its first input, and how it is quantized
    "MiniLM, dynamic int8, 1x128": ("minilm", (1, 128), "dynamic"),
    "GPT-2 step, dynamic int8": ("gpt2", (1, 1), "dynamic"),
    "ResNet-50, QDQ": ("resnet50", (1, 3, 224, 224), "qdq"),
    "ResNet-50, QLinearConv": ("resnet50", (1, 3, 224, 224), "qlinear"),
    "SmolLM2-135M step, GenAI int4": ("genai", (1, 1), "level4"),
    "SmolLM2-135M step, GenAI int4 in float32": ("genai", (1, 1), "level1"),
}


def built(folder, precision, level=None):
    """By GenAI's builder."""
    path = folder / f"genai-{precision}{'' if level is None else f'-level{level}'}" / "model.onnx"
    if not path.exists():
        options = ["--extra_options", "hf_token=false", *[f"accuracy_level={level}"] * bool(level)]
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-m", SMOLLM2, "-e", "cpu"]
        with TemporaryDirectory() as cache:
            subprocess.run(
                [*builder, "-p", precision, "-o", path.parent, "-c", cache, *options], check=True, stdout=sys.stderr
            )
    return path


def quantize(source, path, form, feeds):
    from onnxruntime import quantization

    if form == "dynamic":
        return quantization.quantize_dynamic(source, path)

    class Samples(quantization.CalibrationDataReader):
        left = iter([feeds])

        def get_next(self):
            return next(self.left, None)

    operators = {"quant_format": quantization.QuantFormat.QOperator, "activation_type": quantization.QuantType.QUInt8}
    with TemporaryDirectory() as folder:
        quantization.quant_pre_process(source, prepared := Path(folder, "model.onnx"), skip_symbolic_shape=True)
        quantization.quantize_static(prepared, path, Samples(), per_channel=True, **operators if form != "qdq" else {})


def after_a_prompt(path):
    """A step's feeds. A trained model magnifies rounding a thousandfold if its cache is noise."""
    import onnxruntime

    session, count = onnxruntime.InferenceSession(path), execution.CACHED_TOKENS
    tokens, mask = np.random.default_rng(0).integers(1000, 20000, (1, count + 1)), np.ones((1, count + 1), np.int64)
    _, heads, size = execution.DECODERS["smollm2"]
    past = {x.name: np.zeros((1, heads, 0, size), np.float32) for x in session.get_inputs() if "past" in x.name}
    names = [name.replace("past_key_values", "present") for name in past]
    present = session.run(names, {"input_ids": tokens[:, :-1], "attention_mask": mask[:, :-1], **past})
    return {"input_ids": tokens[:, -1:], "attention_mask": mask, **dict(zip(past, present))}


def paths(workload, folder):
    """Of the quantized model, and of its feeds with the float model's result."""
    model, _, form = WORKLOADS[workload]
    path = folder / (f"genai-int4-{form}/model.onnx" if model == "genai" else f"{model}-{form}.onnx")
    return path, path.with_suffix(".npz")


def make(workload, folder):
    (model, shape, form), (path, arrays) = WORKLOADS[workload], paths(workload, folder)
    folder.mkdir(parents=True, exist_ok=True)
    if model == "genai":
        built(folder, "int4", form.removeprefix("level"))
        feeds = after_a_prompt(source := built(folder, "fp32"))
    else:
        source, feeds = execution.model_path(model, folder), execution.feeds_for(model, shape)
        quantize(source, path, form, feeds)
    np.savez(arrays, expected=execution.load("onnxruntime", source, 1)(feeds), **feeds)


def take_turns(workload, arguments):
    path, arrays = paths(workload, arguments.models)
    if not arrays.exists():  # in a process of its own, whose peak memory those that follow do not inherit
        subprocess.run([sys.executable, __file__, f"--models={arguments.models}", "--make", workload], check=True)
    figures = execution.in_processes(__file__, ENGINES, workload, path, arguments)
    for measured in figures.values():
        sample = np.array(measured.pop("sample"))
        expected = np.load(arrays)["expected"].ravel()[: len(sample)]
        measured["error"] = np.linalg.norm(sample - expected) / np.linalg.norm(expected)
    return figures


def main():
    parser = execution.argument_parser(__doc__)
    parser.add_argument("--make", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.make:
        return make(arguments.make, arguments.models)
    if arguments.measure:
        engine, _, path = arguments.measure
        feeds = {name: x for name, x in np.load(Path(path).with_suffix(".npz")).items() if name != "expected"}
        return print(json.dumps(execution.measure(engine, feeds, path, arguments)))
    results = execution.least_of_rounds(WORKLOADS, take_turns, arguments)
    execution.print_results(results)
    titles = [execution.ENGINES[engine] for engine in next(iter(results.values()))]
    errors = [[name, *(f"{x['error']:.1%}" for x in figures.values())] for name, figures in results.items()]
    print_table(["Error", *titles], errors)


if __name__ == "__main__":
    main()
