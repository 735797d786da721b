"""Loops as LLVM IR, object code or C, and a graph as ONNX."""
