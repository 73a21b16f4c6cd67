"""Dense masks to run lengths."""

import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxops import _arguments
from jaxops._arguments.implementation import chosen_implementation
from jaxops._core.elements import is_whole_bytes
from jaxops._ops.masks import canvas_arguments as _canvas
from jaxops._ops.masks.encode_rle import primitive as primitives
from jaxops._ops.masks.run_lengths import RunLengths
from jaxops.typing import Implementation, Indices, Integer


def encode_rle(
    masks: ArrayLike,
    *,
    image_size: Indices | None = None,
    max_runs: Integer | None = None,
    implementation: Implementation | None = None,
) -> RunLengths:
    """The run lengths of `[..., n, H, W]` bool or integer masks, in which nonzero is set.

    >>> jaxops.encode_rle(jnp.eye(3, dtype=bool)[None]).to_coco()
    [{'size': [3, 3], 'counts': '013000'}]

    With `image_size`, `[..., 2]` and maybe traced, only that corner of each mask is encoded.
    `max_runs`, the room for each mask's runs, defaults to `8 * W + 1`.
    """
    caller = "encode_rle"
    if isinstance(masks, np.ndarray) and masks.dtype.kind in "iu" and masks.itemsize == 8:
        masks = masks != 0  # JAX may drop the high half
    masks = _arguments.array(caller, "masks", masks)
    if not any(jnp.issubdtype(masks.dtype, kind) for kind in (jnp.bool_, jnp.integer)):
        raise TypeError(
            f"{caller}: masks must be bool or integers, got dtype {masks.dtype}; "
            "compare with a threshold first"
        )
    if masks.ndim < 3:
        raise ValueError(f"{caller}: masks must have shape [..., n, H, W], got {masks.shape}")
    canvas = _canvas.checked(caller, masks.shape[-2:], "rle", max_runs)
    sizes = _canvas.image_sizes(caller, image_size, canvas, masks.shape[:-3])
    results = primitives.encode_rle(
        masks if is_whole_bytes(masks.dtype) else masks.astype(bool),
        sizes,
        canvas=canvas,
        implementation=chosen_implementation(caller, implementation),
    )
    return _canvas.wrapped(canvas, results, sizes)
