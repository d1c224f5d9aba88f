"""The operators of ONNX Runtime. onnx has no schemas for them, so schemas.json holds those of ONNX Runtime 1.32."""

from pathlib import Path

from shapecheck.solver.schemas import add_schemas

add_schemas(Path(__file__).with_name("schemas.json"))
