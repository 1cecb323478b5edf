"""ONNX graphs of the formulas, and running them. `boxloss.onnx` is the public face."""
