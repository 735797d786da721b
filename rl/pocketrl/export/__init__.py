"""Ship a learner to where there is no Python: its own traced functions, printed as C or ONNX."""
