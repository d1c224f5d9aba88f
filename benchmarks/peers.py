"""Timing one tool on one model, in a process of its own: this file, run as a script."""

from __future__ import annotations

import json
import logging
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple


def _import_onnx() -> Any:
    """With its table of schemas built, which is start-up and not the work on a model."""
    import onnx

    onnx.defs.has("Abs")
    return onnx


def _shapecheck() -> Callable[[str], object]:
    from shapecheck import check

    def run(path: str) -> object:
        report = check(path)
        if not report.runs:
            raise RuntimeError(report.errors[0].message)
        return report

    return run


def _tract() -> Callable[[str], object]:
    import tract

    parser = tract.onnx()

    def run(path: str) -> object:
        model = parser.load(path)
        # tract cannot unify an exporter's made-up names for output dims with its own formulas.
        for output in range(model.output_count()):
            model.set_output_fact(output, None)
        model.analyse()
        return model

    return run


def _ort() -> Callable[[str], object]:
    onnx = _import_onnx()
    from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference

    return lambda path: SymbolicShapeInference.infer_shapes(onnx.load(path, load_external_data=False), auto_merge=True)


def _osi() -> Callable[[str], object]:
    _import_onnx()
    import onnx_ir
    from onnx_shape_inference import infer_symbolic_shapes

    return lambda path: infer_symbolic_shapes(onnx_ir.load(path))


def _onnx() -> Callable[[str], object]:
    onnx = _import_onnx()

    return lambda path: onnx.shape_inference.infer_shapes(onnx.load(path, load_external_data=False), data_prop=True)


TOOLS = {"shapecheck": _shapecheck, "tract": _tract, "ort": _ort, "osi": _osi, "onnx": _onnx}


def _peak_megabytes() -> float:
    """Linux's high-water mark, which unlike getrusage's is not inherited from the parent."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) / 1024


class Measure(NamedTuple):
    """`ms` and `mb` are of the job alone, after the tool's imports; `process_ms` is of the whole process."""

    ms: float
    mb: float
    process_ms: float


def measure(tool: str, model: Path, timeout: float = 120) -> Measure | None:
    """In a fresh process. None if the tool fails."""
    command = [sys.executable, Path(__file__).absolute(), tool, model.absolute()]
    with tempfile.TemporaryDirectory() as folder:  # where it fails, ONNX Runtime's script saves a copy of the model
        start = time.perf_counter()
        try:
            done = subprocess.run(command, cwd=folder, capture_output=True, timeout=timeout, check=True)
        except subprocess.SubprocessError:
            return None
        elapsed = time.perf_counter() - start
    return Measure(**json.loads(done.stdout.splitlines()[-1]), process_ms=elapsed * 1000)


def best(measures: list[Measure | None]) -> Measure | None:
    found = [measure for measure in measures if measure]
    return Measure(*map(min, zip(*found))) if len(found) == len(measures) else None


if __name__ == "__main__":
    logging.disable(logging.CRITICAL)
    run = TOOLS[sys.argv[1]]()
    before, start = _peak_megabytes(), time.perf_counter()
    result = run(sys.argv[2])  # kept, so that no tool is timed freeing it
    elapsed = time.perf_counter() - start
    print(json.dumps({"ms": elapsed * 1000, "mb": _peak_megabytes() - before}))
