"""The com.microsoft operators that ONNX Runtime's optimizers and quantizers write."""
