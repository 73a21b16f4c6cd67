"""PyTorch and NumPy as contenders."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import torch

from benchmarks.boxes import Boxes
from benchmarks.timing import Contender

TORCH_DEVICE = "cuda" if jax.default_backend() == "gpu" else "cpu"


def small_integers(*shape: int, dtype: str = "float32", seed: int = 0) -> np.ndarray:
    """Small whole numbers: any dtype holds them, and their sums are exact in any order."""
    values = np.random.default_rng(seed).integers(0, 16, shape, np.uint8)
    return values.astype(jax.numpy.dtype(dtype))


@dataclasses.dataclass
class Settings:
    boxes: Boxes
    compile_torch: bool

    def torch(self, function: Callable[..., Any], *arrays: np.ndarray) -> dict[str, Contender]:
        tensors = [torch.tensor(array, device=TORCH_DEVICE) for array in arrays]

        def contender(form: Callable[..., Any]) -> Contender:
            def run() -> Any:
                result = form(*tensors)
                if TORCH_DEVICE == "cuda":
                    torch.cuda.synchronize()
                return result

            return Contender(run)

        contenders = {"PyTorch": contender(function)}
        if self.compile_torch:
            torch.compiler.reset()
            contenders["torch.compile"] = contender(torch.compile(function, dynamic=False))
        return contenders

    def numpy(self, function: Callable[..., Any], *arrays: np.ndarray) -> dict[str, Contender]:
        return {"NumPy": Contender(lambda: function(*arrays))} if TORCH_DEVICE == "cpu" else {}
