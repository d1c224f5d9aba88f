"""How time and memory grow with a model's nodes, weights and formulas, and over many checks in one process."""

from __future__ import annotations

import gc
import tempfile
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from growth import GROWING
from onnx import TensorProto, helper, numpy_helper
from peers import best, measure
from tables import print_header, print_row

import shapecheck
from shapecheck.graph import wire

LAYERS = 200  # of the graph whose weights vary


def model_of(nodes: list[onnx.NodeProto], weights: list[TensorProto], width: int, size: str = "n") -> onnx.ModelProto:
    x = helper.make_tensor_value_info("t0", TensorProto.FLOAT, ["batch", size, width])
    y = helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "chain", [x], [y], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)


def chain(count: int, link: Callable[[int, str, str], onnx.NodeProto], size: str = "n") -> onnx.ModelProto:
    nodes = [link(i, f"t{i}", f"t{i + 1}") for i in range(count)]
    return model_of(nodes, [numpy_helper.from_array(np.array([0, 1, 0, 0, 0, 0]), "pads")], 8, size)


LINKS: dict[str, Callable[[int, str, str], onnx.NodeProto]] = {
    "layers alike": lambda i, x, y: helper.make_node("Add", [x, "t0"], [y]),
    "no two shapes alike": lambda i, x, y: helper.make_node("Pad", [x, "pads"], [y]),
}


def write_weighted(path: Path, width: int, *, external: bool) -> None:
    """A chain of square MatMuls. The weights are zeros, so the files are sparse on disk."""
    layer = [("MatMul", "t{0}", "w{0}", "a{0}"), ("Relu", "a{0}", "b{0}"), ("Add", "b{0}", "t{0}", "t{1}")]
    names = [[name.format(i, i + 1) for name in node] for i in range(LAYERS) for node in layer]
    nodes = [helper.make_node(op_type, operands, [result]) for op_type, *operands, result in names]
    weights = [TensorProto(name=f"w{i}", data_type=TensorProto.FLOAT, dims=[width, width]) for i in range(LAYERS)]
    length = 4 * width * width
    if external:
        for i, weight in enumerate(weights):
            weight.data_location = TensorProto.EXTERNAL
            for key, value in {"location": "weights.bin", "offset": i * length, "length": length}.items():
                weight.external_data.add(key=key, value=str(value))
        path.write_bytes(model_of(nodes, weights, width).SerializeToString())
        with path.with_name("weights.bin").open("wb") as file:
            file.truncate(LAYERS * length)
        return
    model = model_of(nodes, [], width)
    graph = model.graph.SerializeToString()
    model.ClearField("graph")
    heads = [weight.SerializeToString() + wire.header(9, length) for weight in weights]
    heads = [wire.header(5, len(head) + length) + head for head in heads]
    with path.open("wb") as file:
        file.write(
            model.SerializeToString() + wire.header(7, len(graph) + sum(map(len, heads)) + LAYERS * length) + graph
        )
        for head in heads:
            file.write(head)
            file.seek(length, 1)
        file.truncate()


def report(label: str, path: Path) -> None:
    found = best([measure("shapecheck", path) for _ in range(3)])
    print_row(label, *([f"{found.ms:,.1f}", f"{found.mb:,.1f}"] if found else ["fails"] * 2))


def report_growth(path: Path) -> None:
    print_header("Grown tenfold", "from", "ms", "then ms", "ratio")
    for grow, extent in GROWING.items():
        found = []
        for model in grow(extent), grow(10 * extent):
            onnx.save(model, path)
            found.append(best([measure("shapecheck", path) for _ in range(3)]))
        small, large = found
        times = (
            [f"{small.ms:,.1f}", f"{large.ms:,.1f}", f"{large.ms / small.ms:.1f}x"] if small and large else ["fails"]
        )
        print_row(grow.__name__, extent, *times)


def main() -> None:
    print_header("Model", "ms", "MB")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        for kind, link in LINKS.items():
            for count in (2_000, 20_000, 200_000):
                onnx.save(chain(count, link), path)
                report(f"{count:,} nodes, {kind}", path)
        for width, external in (4, False), (1542, False), (4, True), (3536, True):
            write_weighted(path, width, external=external)
            size = f"{4 * width * width * LAYERS / 1e9:.1f} GB" if width > 4 else "tiny"
            report(f"{3 * LAYERS} nodes, {size} {'external' if external else 'inline'} weights", path)
        report_growth(path)
    print_header("Different models checked in one process", "MB held")
    tracemalloc.start()
    for number in range(1, 10_001):
        shapecheck.check(chain(5, LINKS["no two shapes alike"], f"size_{number}"))
        if number in (1_000, 2_500, 5_000, 10_000):
            gc.collect()
            print_row(f"{number:,}", f"{tracemalloc.get_traced_memory()[0] / 2**20:.1f}")


if __name__ == "__main__":
    main()
