"""The passes whose result is written as ONNX: they serve `simplify`, and no program."""
