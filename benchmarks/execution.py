"""Time compiled programs against ONNX Runtime and onnx.reference: python benchmarks/execution.py

Prints Markdown tables. It needs the `bench` and `torch` extras and transformers. MiniLM is downloaded; the other models
are exported with random weights on the first run and kept in --models.

Each engine runs in a process of its own, so that thread pools do not compete and peak memory is its own. The engines
take turns for several rounds, and the least time stands.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from published import fetch
from tables import print_table

ENGINES = {"onnxruntime": "ONNX Runtime", "torch": "torch", "numpy": "NumPy", "reference": "onnx.reference"}
COMPARED = (("torch", "onnxruntime"), ("reference", "numpy"))
CACHED_TOKENS = 127
DECODERS = {  # layers, key/value heads, head size
    "gpt2": (12, 12, 64),
    "smollm2": (30, 3, 64),
}
FLOAT_INPUTS = {"resnet50": "image", "yolov8n": "image", "bilstm": "frames"}
WORKLOADS = {
    "MiniLM 1x128": ("minilm", (1, 128)),
    "MiniLM 8x256": ("minilm", (8, 256)),
    "ResNet-50 1x3x224x224": ("resnet50", (1, 3, 224, 224)),
    "YOLOv8n 1x3x640x640": ("yolov8n", (1, 3, 640, 640)),
    "BiLSTM 3x320, 300 frames": ("bilstm", (1, 300, 80)),
    "GPT-2 step, 127 cached": ("gpt2", (1, 1)),
    "SmolLM2-135M step, 127 cached": ("smollm2", (1, 1)),
}


def feeds_for(model, shape):
    rng = np.random.default_rng(0)
    if model in FLOAT_INPUTS:
        return {FLOAT_INPUTS[model]: rng.standard_normal(shape, np.float32)}
    tokens = rng.integers(1000, 20000, shape)
    if model == "minilm":
        return {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "token_type_ids": np.zeros_like(tokens)}
    layers, heads, size = DECODERS[model]
    past = {f"past_{i}": rng.standard_normal((1, heads, CACHED_TOKENS, size), np.float32) for i in range(2 * layers)}
    return {"input_ids": tokens, "attention_mask": np.ones((1, CACHED_TOKENS + 1), np.int64), **past}


def model_path(model, folder):
    if model == "minilm":
        return fetch(model)[model]
    path = folder / f"{model}.onnx"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        exporter = Path(__file__).with_name("full_size_models.py")
        subprocess.run([sys.executable, "-W", "ignore", exporter, model, path], check=True)
    return path


def load(engine, path, threads):
    """A function from feeds to the first output."""
    if engine == "onnxruntime":
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(path, options)
    elif engine == "reference":
        import onnx.reference

        session = onnx.reference.ReferenceEvaluator(path)
    else:
        import shapecheck

        program = shapecheck.check(path).compile(engine)
        return lambda feeds: next(iter(program.run(feeds).values()))
    return lambda feeds: session.run(None, feeds)[0]


def measure(engine, feeds, path, arguments):
    clock = time.process_time if arguments.cpu else time.perf_counter
    start = clock()
    run = load(engine, path, arguments.threads)
    result = run(feeds)
    first, times = clock() - start, []
    while sum(times) < arguments.seconds:
        start = clock()
        run(feeds)
        times.append(clock() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    sample = np.asarray(result).ravel()[:1000].tolist()
    return {"run": 1000 * min(times), "first": 1000 * first, "peak": peak, "sample": sample}


def in_processes(script, engines, workload, path, arguments):
    """{engine: its figures} for one round."""
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), str(arguments.threads))
    options = [f"--threads={arguments.threads}", f"--seconds={arguments.seconds}", *["--cpu"] * arguments.cpu]
    figures = {}
    for engine in list(engines)[: 2 if arguments.torch_only else None]:
        command = [sys.executable, "-W", "ignore", script, *options, "--measure", engine, workload, path]
        figures[engine] = json.loads(subprocess.check_output(command, env=os.environ | threads))
    return figures


def take_turns(workload, arguments):
    """One round, having checked that all engines give the same answer."""
    figures = in_processes(__file__, ENGINES, workload, model_path(WORKLOADS[workload][0], arguments.models), arguments)
    expected = np.array(figures["onnxruntime"]["sample"])
    for measured in figures.values():
        np.testing.assert_allclose(measured.pop("sample"), expected, atol=1e-3 * abs(expected).max())
    return figures


def least(rounds):
    return {e: {key: min(figures[e][key] for figures in rounds) for key in rounds[0][e]} for e in rounds[0]}


def least_of_rounds(workloads, one_round, arguments):
    chosen = [name for name in workloads if any(part in name for part in arguments.workloads or [""])]
    # A workload's rounds lie far apart, so that one spell of other work on the machine cannot spoil them all.
    rounds = [{name: one_round(name, arguments) for name in chosen} for _ in range(arguments.rounds)]
    return {name: least([figures[name] for figures in rounds]) for name in chosen}


def print_results(results):
    engines = list(next(iter(results.values())))
    pairs = [pair for pair in COMPARED if pair[0] in engines]
    speeds, costs, ratios = [], [], []
    for name, figures in results.items():
        ratios.append([figures[one]["run"] / figures[other]["run"] for one, other in pairs])
        speeds.append([name, *(f"{figures[e]['run']:.1f}" for e in engines), *(f"{r:.2f}" for r in ratios[-1])])
        costs.append([name, *("{first:.0f} ms, {peak:.0f} MiB".format(**figures[e]) for e in engines)])
    speeds.append(["Geometric mean", *[""] * len(engines), *(f"{geometric_mean(r):.2f}" for r in zip(*ratios))])
    titles = [ENGINES[engine] for engine in engines]
    print_table(["One run, ms", *titles, *(f"{ENGINES[one]} / {ENGINES[other]}" for one, other in pairs)], speeds)
    print_table(["First result, peak memory", *titles], costs)


def argument_parser(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", help="parts of the names of the workloads to run; all by default")
    parser.add_argument("--models", type=Path, default=Path(tempfile.gettempdir(), "shapecheck-execution"))
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=0.7, help="how long each engine is timed in a round")
    parser.add_argument("--cpu", action="store_true", help="processor time, for one thread on a busy machine")
    parser.add_argument("--torch-only", action="store_true", help="leave out NumPy and onnx.reference")
    parser.add_argument("--measure", nargs=3, help=argparse.SUPPRESS)
    return parser


def main():
    arguments = argument_parser(__doc__).parse_args()
    if arguments.measure:
        engine, workload, path = arguments.measure
        feeds = feeds_for(*WORKLOADS[workload])
        return print(json.dumps(measure(engine, feeds, path, arguments)))
    print_results(least_of_rounds(WORKLOADS, take_turns, arguments))


if __name__ == "__main__":
    main()
