"""Passes for a program that a backend runs. Their results may hold operators that ONNX does not have."""
