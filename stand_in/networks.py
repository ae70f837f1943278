"""A policy's network in its own library, with the state that it carries from step to step."""

import warnings
from pathlib import Path

import numpy as np
import onnxruntime

from stand_in.errors import StandInError


class OnnxNetwork:
    """`obs` to `actions`. Any further input is a state, as `h_in` is with the output `h_out`."""

    def __init__(self, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(path, options)
        self._shapes = {
            entry.name: [size if isinstance(size, int) else 1 for size in entry.shape]
            for entry in self._session.get_inputs()
            if entry.name.endswith("_in")
        }
        names = [entry.name for entry in self._session.get_inputs()]
        self._unused = {name: np.zeros((1, 1), np.float32) for name in names if name == "time_step"}
        self._outputs = ["actions", *(name.removesuffix("in") + "out" for name in self._shapes)]

    def reset(self) -> None:
        self._state = {name: np.zeros(shape, np.float32) for name, shape in self._shapes.items()}

    def __call__(self, obs: np.ndarray) -> np.ndarray:
        inputs = {"obs": obs[None], **self._state, **self._unused}
        actions, *state = self._session.run(self._outputs, inputs)
        self._state = dict(zip(self._shapes, state, strict=True))
        return actions[0]


class TorchNetwork:
    """A TorchScript module keeps its state to itself, so a reset loads it afresh."""

    def __init__(self, path: Path) -> None:
        import torch

        torch.set_num_threads(1)
        self._torch = torch
        self._path = path
        self.reset()

    def reset(self) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that TorchScript is deprecated
            self._module = self._torch.jit.load(self._path, map_location="cpu").eval()

    def __call__(self, obs: np.ndarray) -> np.ndarray:
        with self._torch.no_grad(), self._torch.jit.optimized_execution(False):
            results = self._module(self._torch.from_numpy(obs[None]))
        actions = results[0] if isinstance(results, tuple) else results
        return actions.numpy()[0].copy()


def open_network(path: Path) -> OnnxNetwork | TorchNetwork:
    try:
        return OnnxNetwork(path) if path.suffix == ".onnx" else TorchNetwork(path)
    except ImportError as error:
        raise StandInError(f"{path} needs PyTorch. Install the `torch` extra.") from error
    except Exception as error:  # The runtimes' errors have no narrower common base.
        raise StandInError(f"Cannot load {path}: {error} Export the bundle again.") from error
