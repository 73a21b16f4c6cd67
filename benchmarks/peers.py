"""PyTorch and NumPy as contenders."""

import dataclasses
import functools
import importlib.metadata
import importlib.util
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import torch

from benchmarks.boxes import Boxes
from benchmarks.timing import Contender, Run

TORCH_DEVICE = "cuda" if jax.default_backend() == "gpu" else "cpu"


# A machine that cannot install packages may lack these. Their contenders are then left out.
OPTIONAL = (
    *("cc3d", "cv2", "edt", "lap", "onnx", "onnxruntime", "openvino"),
    *("optax", "PIL", "pycocotools", "scipy"),
)


def missing() -> list[str]:
    return [package for package in OPTIONAL if importlib.util.find_spec(package) is None]


def versions() -> dict[str, str]:
    """Of JAX and the peers, by the names under which they are installed."""
    installed = importlib.metadata.packages_distributions()
    packages = "jax", "numpy", "torch", "torchvision", *OPTIONAL
    names = (name for package in packages for name in installed.get(package, []))
    return {name: importlib.metadata.version(name) for name in names}


def if_installed(package: str, contenders: dict[str, Contender]) -> dict[str, Contender]:
    return {} if package in missing() else contenders


def on_cpu(package: str, contenders: dict[str, Contender]) -> dict[str, Contender]:
    """Those of a library that is a peer only where there is no GPU."""
    return if_installed(package, contenders) if TORCH_DEVICE == "cpu" else {}


def small_integers(*shape: int, dtype: str = "float32", seed: int = 0) -> np.ndarray:
    """Small whole numbers: any dtype holds them, and their sums are exact in any order."""
    values = np.random.default_rng(seed).integers(0, 16, shape, np.uint8)
    return values.astype(jax.numpy.dtype(dtype))


def _tensor(array: np.ndarray) -> torch.Tensor:
    if array.dtype.name == "bfloat16":
        return _tensor(array.astype(np.float32)).bfloat16()
    return torch.tensor(array, device=TORCH_DEVICE)


def finished(function: Callable[..., Any], *tensors: torch.Tensor) -> Any:
    result = function(*tensors)
    if TORCH_DEVICE == "cuda":
        torch.cuda.synchronize()
    return result


def fill(size: int) -> Run:
    """Writes so many bytes on every core, into memory that is already mapped."""
    return functools.partial(
        finished, torch.Tensor.zero_, torch.ones(size // 4, device=TORCH_DEVICE)
    )


def torch_backward(
    function: Callable[..., Any], *shapes: tuple[int, ...]
) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """The backward pass alone, eagerly and compiled. The first call builds the graph."""

    def through(form: Callable[..., Any]) -> Callable[..., Any]:
        @functools.cache
        def graph() -> tuple[Any, Any]:
            inputs = [torch.zeros(s, device=TORCH_DEVICE, requires_grad=True) for s in shapes]
            return form(*inputs), inputs

        return lambda cotangent: torch.autograd.grad(*graph(), cotangent, retain_graph=True)

    return through(function), through(torch.compile(function, dynamic=False))


@dataclasses.dataclass
class Settings:
    boxes: Boxes
    compile_torch: bool

    def torch(
        self,
        function: Callable[..., Any],
        *arrays: np.ndarray,
        compiled: Callable[..., Any] | None = None,
    ) -> dict[str, Contender]:
        tensors = functools.cache(lambda: list(map(_tensor, arrays)))

        def contender(form: Callable[..., Any]) -> Contender:
            return Contender(lambda: finished(form, *tensors()))

        contenders = {"PyTorch": contender(function)}
        if self.compile_torch:
            torch.compiler.reset()
            contenders["torch.compile"] = contender(
                compiled or torch.compile(function, dynamic=False)
            )
        return contenders

    def numpy(self, function: Callable[..., Any], *arrays: np.ndarray) -> dict[str, Contender]:
        return {"NumPy": Contender(lambda: function(*arrays))} if TORCH_DEVICE == "cpu" else {}
