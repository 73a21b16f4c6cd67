"""The exact Euclidean distance transform."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxops import _arguments
from jaxops._arguments import chosen_implementation
from jaxops._ops.masks import volumes
from jaxops._ops.masks.distance import primitive
from jaxops._ops.masks.distance.primitive import GREATEST_SPACING, LEAST_SPACING
from jaxops.typing import Implementation, Integer, Values

_CALLER = "distance_transform"


def _spacings(spacing: object, shape: tuple[int, ...]) -> jax.Array:
    given = _arguments.reals(_CALLER, "spacing", spacing, np.dtype("float32"))
    if given.shape not in ((), shape[-1:], shape):
        raise ValueError(
            f"{_CALLER}: with rank={shape[-1]}, spacing must be a scalar or have shape "
            f"{' or '.join(map(str, dict.fromkeys([shape[-1:], shape])))}, got {given.shape}"
        )
    known = _arguments.known(given)
    if known is not None and not ((known >= LEAST_SPACING) & (known <= GREATEST_SPACING)).all():
        raise ValueError(
            f"{_CALLER}: spacing must be from 1e-18 to 1e9, got {_arguments.describe(spacing)}"
        )
    return jnp.broadcast_to(given, shape)


def distance_transform(
    mask: ArrayLike,
    *,
    rank: Integer = 2,
    spacing: Values | None = None,
    implementation: Implementation | None = None,
) -> jax.Array:
    """Finds the exact Euclidean distance from each nonzero pixel to the nearest zero pixel.

    This is SciPy's `distance_transform_edt`, with batch axes. It has no derivative, so under `grad`
    it acts as a constant.

    Args:
        mask: `[..., h, w]` bool or real numbers, of which all but zero count as set. With `rank=1`
            it is `[..., w]`, and with `rank=3` it is `[..., d, h, w]`.
        rank: The static number of last axes that make one image, from 1 to 3.
        spacing: The size of a pixel along each of those axes, in their order, as `[rank]` or
            `[..., rank]`, or one number for all. It may be traced. None is 1.
        implementation: `"ffi"` for the kernel, `"xla"` for plain `lax` operations, or `"auto"`.
            None takes the default, which `use_implementation` sets.

    Returns:
        float32 of the shape of `mask`. Zero pixels get 0. In an image that has none, every distance
        is infinite.

    Notes:
        - Distances are between the centres of pixels, and are within a relative 1e-6 of the true
          ones. What lies outside the image does not count as zero.
        - Each spacing must be from 1e-18 to 1e9. An image with a traced spacing outside that range
          gives NaN.
        - One image must have fewer than 2^31 - 1 pixels.

    Examples:
        >>> print(jaxops.distance_transform(jnp.array([[0, 1], [1, 1]]), spacing=(3, 4)))
        [[0. 4.]
         [3. 5.]]
    """
    axes = volumes.one_of(_CALLER, "rank", rank, (1, 2, 3))
    if isinstance(mask, np.ndarray) and mask.dtype == np.float64:
        mask = mask != 0  # float32 may round one to zero
    given = _arguments.masks(_CALLER, "mask", mask)
    if not any(
        jnp.issubdtype(given.dtype, kind) for kind in (jnp.bool_, jnp.integer, jnp.floating)
    ):
        raise TypeError(f"{_CALLER}: mask must be bool or real numbers, got {given.dtype}")
    batch = volumes.batch_of(_CALLER, "mask", given, axes)
    return primitive.distance_transform(
        given if given.dtype in (np.bool_, np.uint8, np.int8) else given.astype(bool),
        _spacings(1 if spacing is None else spacing, (*batch, axes)),
        implementation=chosen_implementation(_CALLER, implementation),
    )
