"""Scores and their threshold, as the floats that the primitive takes."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops import _arguments
from jaxops._arguments import Operand

# The bits of 2**127. Counting down from them gives a falling series of 2**31 - 2**25 normal floats.
_FIRST_PLACE = 0x7F000000


def _exceed(scores: Operand, threshold: Operand) -> Operand:
    """Whether each of some integers is above a real number, with no rounding."""
    if isinstance(scores, np.ndarray):
        if isinstance(threshold, np.ndarray):
            with np.errstate(invalid="ignore"):
                return scores.astype(object) > threshold.item()
        widest = jnp.iinfo(jax.dtypes.canonicalize_dtype(int))
        if scores.size and not widest.min <= scores.min() <= scores.max() <= widest.max:
            return scores.astype(float) > threshold
        scores = jnp.asarray(scores.astype(widest.dtype))
    least, most = (int(end) for end in (jnp.iinfo(scores.dtype).min, jnp.iinfo(scores.dtype).max))
    if isinstance(threshold, np.ndarray):
        exact = threshold.item()
        if not least <= exact < most:
            return jnp.full_like(scores, exact < least, bool)
        return scores > np.asarray(int(exact // 1), scores.dtype)
    if jnp.issubdtype(threshold.dtype, jnp.integer):
        bound = _arguments.saturate(threshold, least - 1, most)
        is_below = bound < np.asarray(max(least, jnp.iinfo(bound.dtype).min), bound.dtype)
        return is_below | (scores > bound.astype(scores.dtype))
    bound = jnp.floor(threshold.astype(_arguments.real_dtype(threshold)))
    # Both ends of the range are floats, and the conversion saturates.
    return (bound < float(least)) | (
        (bound < float(most + 1)) & (scores > bound.astype(scores.dtype))
    )


def _places(scores: Operand) -> jax.Array:
    """float32 that fall with the scores, and on a tie with the index."""
    xp = np if isinstance(scores, np.ndarray) else jnp
    places = xp.argsort(xp.argsort(~scores, stable=True), stable=True).astype("int32")
    return lax.bitcast_convert_type(_FIRST_PLACE - places, "float32")


def with_threshold(scores: object, threshold: object) -> tuple[Operand, Operand]:
    """Integers that a float would round are replaced by their places in order."""
    given = _arguments.real_numbers("nms", "scores", scores)
    if jnp.issubdtype(given.dtype, jnp.floating) or given.itemsize < 4 or not given.ndim:
        reals = _arguments.reals("nms", "scores", scores)
        return reals, _arguments.real_scalar("nms", "score_threshold", threshold, reals.dtype)
    if _arguments.is_traced_list(scores):
        given = _arguments.int32s("nms", "scores", scores)
    floor = _arguments.real_numbers("nms", "score_threshold", threshold)
    if floor.ndim:
        raise ValueError(f"nms: score_threshold must be a scalar, got shape {floor.shape}")
    return jnp.where(_exceed(given, floor), _places(given), 0), np.zeros((), "float32")
