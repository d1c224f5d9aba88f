"""The operators of ONNX Runtime. onnx has no schemas for them, so each rule states its element types too."""
