"""PyTorch models of the calls, and ONNX Runtime to run what any converter makes."""

import numpy as np
import onnxruntime
import torch

import torch_impl
from tests.export.calls import AXES, run_calls

# The field case: an image, and a grid of its first and last pixels.
B, ENDS = np.float32([[[[2, 3], [7, 13]]]]), np.float32([[[[-0.5, -0.5], [0.5, 0.5]]]])


class Model(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.eval()

    def forward(self, *tensors):
        return self.function(*tensors)


def model_of(names):
    return Model(lambda *tensors: run_calls(names, torch_impl, tensors))


def tensors(arrays):
    return tuple(map(torch.from_numpy, arrays))


def dynamic_shapes(axes):
    return (tuple(dict.fromkeys(entry, torch.export.Dim.DYNAMIC) for entry in axes),)


DYNAMIC_AXES = [[axis for axis, letter in enumerate(letters) if letter != "."] for letters in AXES]
DYNAMIC_SHAPES = dynamic_shapes(DYNAMIC_AXES)


def in_onnx_runtime(model, names):
    """Returns a function of the inputs with these names. A converter may drop those that are not used."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])

    def run(*arrays):
        given = dict(zip(names, arrays, strict=True))
        return session.run(None, {entry.name: given[entry.name] for entry in session.get_inputs()})

    return run
