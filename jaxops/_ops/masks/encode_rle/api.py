"""Dense masks to run lengths."""

from __future__ import annotations

import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxops import _arguments
from jaxops._arguments import chosen_implementation
from jaxops._core.elements import is_whole_bytes
from jaxops._ops.masks import canvas_arguments
from jaxops._ops.masks.encode_rle import primitive
from jaxops._ops.masks.run_lengths import RunLengths
from jaxops.typing import Implementation, Indices, Integer


def encode_rle(
    masks: ArrayLike,
    *,
    image_size: Indices | None = None,
    max_runs: Integer | None = None,
    implementation: Implementation | None = None,
) -> RunLengths:
    """Run-length encodes binary masks, in the order that COCO uses.

    Args:
        masks: `[..., n, H, W]` bool or integers. Every nonzero pixel belongs to the mask.
        image_size: Each image's own `(height, width)`, as integers `[..., 2]` or `[2]` that may be
            traced. Only that top-left corner of each mask is encoded.
        max_runs: The static capacity for each mask's runs. The default is `8 * W + 1`.
        implementation: `"ffi"` for the kernel, `"xla"` for plain `lax` operations, or `"auto"`.
            None takes the default, which `use_implementation` sets.

    Returns:
        A `RunLengths`. `RunLengths.to_coco` turns it into COCO's strings.

    Examples:
        >>> jaxops.encode_rle(jnp.eye(3, dtype=bool)[None]).to_coco()
        [{'size': [3, 3], 'counts': '013000'}]
    """
    caller = "encode_rle"
    masks = _arguments.masks(caller, "masks", masks)
    if not any(jnp.issubdtype(masks.dtype, kind) for kind in (jnp.bool_, jnp.integer)):
        raise TypeError(
            f"{caller}: masks must be bool or integers, got dtype {masks.dtype}; "
            "compare with a threshold first"
        )
    if masks.ndim < 3:
        raise ValueError(f"{caller}: masks must have shape [..., n, H, W], got {masks.shape}")
    canvas = canvas_arguments.checked(caller, masks.shape[-2:], "rle", max_runs)
    sizes = canvas_arguments.image_sizes(caller, image_size, canvas, masks.shape[:-3])
    results = primitive.encode_rle(
        masks if is_whole_bytes(masks.dtype) else masks.astype(bool),
        sizes,
        canvas=canvas,
        implementation=chosen_implementation(caller, implementation),
    )
    return canvas_arguments.wrapped(canvas, results, sizes)
