"""The ai.onnx.ml operators. Where the specification is silent, which is often, they do as ONNX Runtime does."""

from shapecheck.kernels.ml.features import category_mapper
from shapecheck.kernels.ml.maps import cast_map, zip_map

# Packages emitted by release 0.1.0 import these from here.
__all__ = ["cast_map", "category_mapper", "zip_map"]
