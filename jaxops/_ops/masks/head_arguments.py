"""The arguments of the functions that start from prototypes and coefficients."""

from typing import get_args

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxops._arguments import Operand, array, choice, static_size, windows
from jaxops._core.elements import FLOATS
from jaxops.typing import Activation, Windows


def head_operands(
    caller: str, protos: ArrayLike, coeffs: ArrayLike, given_windows: Windows
) -> tuple[jax.Array, jax.Array, Operand]:
    """Prototypes and coefficients of one dtype, and a window for each instance."""
    protos, coeffs = array(caller, "protos", protos), array(caller, "coeffs", coeffs)
    if protos.dtype not in FLOATS or coeffs.dtype not in FLOATS:
        raise TypeError(
            f"{caller}: protos and coeffs must be float32, float64, bfloat16 or float16, got "
            f"{protos.dtype} and {coeffs.dtype}"
        )
    if (
        protos.ndim < 3
        or coeffs.ndim != protos.ndim - 1
        or (*protos.shape[:-3], protos.shape[-1]) != (*coeffs.shape[:-2], coeffs.shape[-1])
    ):
        raise ValueError(
            f"{caller}: protos must be [..., h, w, k] and coeffs [..., n, k], with the same batch "
            f"axes and k, got {protos.shape} and {coeffs.shape}"
        )
    static_size(caller, protos.shape[-3:-1], "the size of protos")
    if protos.dtype != coeffs.dtype:
        dtype = jnp.result_type(protos, coeffs)
        protos, coeffs = protos.astype(dtype), coeffs.astype(dtype)
    return protos, coeffs, windows(caller, given_windows, coeffs.shape[:-1])


def is_sigmoid(caller: str, activation: Activation | None) -> bool:
    return choice(caller, "activation", activation, (None, *get_args(Activation))) == "sigmoid"
