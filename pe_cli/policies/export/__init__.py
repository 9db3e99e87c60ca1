"""Found policies as ONNX graphs, which need nothing of pe to run."""
