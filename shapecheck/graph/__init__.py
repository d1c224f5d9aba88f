"""Model files to graphs, and back."""

from shapecheck.graph.files import ModelSource
from shapecheck.graph.graphs import Graph, Node
from shapecheck.graph.model import Model
from shapecheck.graph.operations import Operation

__all__ = ["Graph", "Model", "ModelSource", "Node", "Operation"]
