"""Scores and their threshold, as the floats that the primitive takes."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops import _arguments
from jaxops._arguments import Operand
from jaxops._core import meshes

# The bits of 2**127. Counting down from them gives a falling series of 2**31 - 2**25 normal floats.
_FIRST_PLACE = 0x7F000000


def _exceed(caller: str, scores: Operand, threshold: Operand) -> Operand:
    """Whether each of some integers is above a real number, with no rounding."""
    if isinstance(scores, np.ndarray) and isinstance(threshold, np.ndarray):
        with np.errstate(invalid="ignore"):
            return scores.astype(object) > threshold.item()
    if isinstance(scores, np.ndarray):
        widest = jax.dtypes.canonicalize_dtype("uint64" if scores.min(initial=0) >= 0 else "int64")
        scores = jnp.asarray(_arguments.cast(caller, "scores", scores, widest))
    least, most = int(jnp.iinfo(scores.dtype).min), int(jnp.iinfo(scores.dtype).max)
    if isinstance(threshold, np.ndarray):
        exact = threshold.item()
        if not least <= exact < most:
            return jnp.full_like(scores, exact < least, bool)
        return scores > np.asarray(math.floor(exact), scores.dtype)
    if jnp.issubdtype(threshold.dtype, jnp.integer):
        bound = _arguments.saturate(threshold, least - 1, most)
        is_below = bound < np.asarray(max(least, jnp.iinfo(bound.dtype).min), bound.dtype)
        return is_below | (scores > bound.astype(scores.dtype))
    bound = jnp.floor(threshold.astype(_arguments.real_dtype(threshold)))
    # Both ends of the range are floats, and the conversion saturates.
    is_within = bound < float(most + 1)
    return (bound < float(least)) | (is_within & (scores > bound.astype(scores.dtype)))


def _in_order(scores: Operand) -> Operand:
    """float32 in the order of some integers. Those that it would round go by their places."""
    if scores.itemsize < 4 or not scores.ndim:
        return scores.astype("float32")
    xp = np if isinstance(scores, np.ndarray) else jnp
    places = xp.argsort(xp.argsort(~scores, stable=True), stable=True).astype("int32")
    return lax.bitcast_convert_type(_FIRST_PLACE - places, "float32")


def with_threshold(caller: str, scores: object, threshold: object) -> tuple[Operand, Operand]:
    """Integers are compared with the threshold here, and those that fail become -inf."""
    given = _arguments.real_numbers(caller, "scores", scores)
    if jnp.issubdtype(given.dtype, jnp.floating):
        reals = _arguments.reals(caller, "scores", scores)
        return reals, _arguments.real_scalar(caller, "score_threshold", threshold, reals.dtype)
    if _arguments.is_traced_list(scores):
        given = _arguments.int32s(caller, "scores", scores)
    floor = _arguments.real_numbers(caller, "score_threshold", threshold)
    if floor.ndim:
        raise ValueError(f"{caller}: score_threshold must be a scalar, got shape {floor.shape}")
    if isinstance(given, jax.Array):
        (given,) = meshes.on_one_batch([given], given.ndim - 1)
    lowest = np.array(-np.inf, "float32")
    return jnp.where(_exceed(caller, given, floor), _in_order(given), lowest), lowest
