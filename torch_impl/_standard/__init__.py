"""The primitives in PyTorch's standard operators, for programs that must run without gridtruth.

Every tracer, both ONNX exporters and TorchScript read this code. So it never branches on a length, computes
with lengths only as tensors, and keeps to the operators and types that ONNX Runtime has.
"""
