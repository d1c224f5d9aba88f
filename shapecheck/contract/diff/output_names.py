"""Which output stands for which: by name where a person chose it, and by position where the exporter made it up."""

from __future__ import annotations

import re
from collections.abc import Collection

from onnx import ValueInfoProto

from shapecheck.graph import Graph, Model
from shapecheck.graph.operations import text

# TorchScript numbers its values, so these change with any edit of the model.
_NUMBERED = re.compile(r"(onnx::[A-Za-z]+_)?[0-9]+")


def numbered(outputs: Collection[str]) -> frozenset[str]:
    """Those that are seen to be made up from their names alone."""
    return frozenset(filter(_NUMBERED.fullmatch, outputs))


def made_up_outputs(model: Model) -> frozenset[str]:
    """torch's `output_names` go to the first outputs, so those after a numbered one were not named either."""
    graph, found = model.graph, numbered(model.graph.outputs)
    if model.file.proto.producer_name != "pytorch":
        return found
    outputs = list(graph.outputs)
    rest = outputs[min(map(outputs.index, found)) :] if found else []
    return frozenset([*rest, *[value.name for value in graph.proto.output if _has_nodes_name(graph, value)]])


def _has_nodes_name(graph: Graph, output: ValueInfoProto) -> bool:
    """The dynamo exporter calls an output after its fx node, and notes that name if it is given another."""
    maker = graph.producer(output.name)
    if maker is None or any([entry.key == "pkg.torch.onnx.original_node_name" for entry in output.metadata_props]):
        return False
    traced = [text(entry.value) for entry in maker.proto.metadata_props if entry.key == "pkg.torch.onnx.fx_node"]
    return maker.name == f"node_{output.name}" or any([line.startswith(f"%{output.name} : ") for line in traced])


def counterparts(before: Collection[str], after: Collection[str], made_up: Collection[str]) -> dict[str, str]:
    """The new name of each old output that is still there. A chosen name that is gone falls back on its position."""
    has_same_names = set(before) == set(after)
    kept = {name for name in before if name in after and (has_same_names or name not in made_up)}
    in_place = {was: now for was, now in zip(before, after) if now not in kept}
    kept |= {name for name in before if name in after and name not in in_place and name not in in_place.values()}
    return {name: name if name in kept else in_place[name] for name in before if name in kept or name in in_place}
