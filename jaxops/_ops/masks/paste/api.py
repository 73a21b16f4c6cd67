"""Small masks, stretched over their boxes."""

from __future__ import annotations

from typing import Literal, overload

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxops import _arguments
from jaxops._arguments import chosen_implementation
from jaxops._core.elements import FLOATS, sum_dtype
from jaxops._ops.masks import canvas_arguments
from jaxops._ops.masks.paste import primitive
from jaxops._ops.masks.run_lengths import RunLengths
from jaxops.typing import Boxes, DenseOutput, Implementation, Indices, Integer, Output, Size


@overload
def paste_masks(
    masks: ArrayLike,
    boxes: Boxes,
    size: Size,
    *,
    threshold: ArrayLike = 0.5,
    image_size: Indices | None = None,
    output: DenseOutput = "bool",
    max_runs: Integer | None = None,
    implementation: Implementation | None = None,
) -> jax.Array: ...
@overload
def paste_masks(
    masks: ArrayLike,
    boxes: Boxes,
    size: Size,
    *,
    threshold: ArrayLike = 0.5,
    image_size: Indices | None = None,
    output: Literal["rle"],
    max_runs: Integer | None = None,
    implementation: Implementation | None = None,
) -> RunLengths: ...
@overload
def paste_masks(
    masks: ArrayLike,
    boxes: Boxes,
    size: Size,
    *,
    threshold: ArrayLike = 0.5,
    image_size: Indices | None = None,
    output: Output,
    max_runs: Integer | None = None,
    implementation: Implementation | None = None,
) -> jax.Array | RunLengths: ...
def paste_masks(
    masks: ArrayLike,
    boxes: Boxes,
    size: Size,
    *,
    threshold: ArrayLike = 0.5,
    image_size: Indices | None = None,
    output: Output = "bool",
    max_runs: Integer | None = None,
    implementation: Implementation | None = None,
) -> jax.Array | RunLengths:
    """Pastes each small mask of a Mask R-CNN head into its box, as a binary mask of the image.

    It stretches each mask over its box and compares it with a threshold, as detectron2 does.

    Args:
        masks: `[..., n, mh, mw]` probabilities. In masks of bool or integers, every nonzero pixel
            counts as 1.
        boxes: `[..., n, 4]` real numbers `(x1, y1, x2, y2)`, in pixels of the output.
        size: The static `(H, W)` of the result.
        threshold: A static positive number. A pixel is set where the stretched mask is greater than
            or equal to it. For masks of bool or integers it is at most 1.
        image_size: Each image's own `(height, width)`, as integers `[..., 2]` or `[2]` that may be
            traced. The masks then have that size, and lie in the top-left corner of `size`.
        output: The form of the result: `"bool"`, `"packed"`, `"labels"` or `"rle"`.
        max_runs: With `output="rle"`, the static capacity for each mask's runs. The default is
            `8 * W + 1`.
        implementation: `"ffi"` for the kernel, `"xla"` for plain `lax` operations, or `"auto"`.
            None takes the default, which `use_implementation` sets.

    Returns:
        The masks, in the form that `output` names.

        - `"bool"` gives the masks as bool `[..., n, H, W]`.
        - `"packed"` gives `numpy.packbits` of those masks along `W`, as uint8.
        - `"labels"` gives int32 `[..., H, W]`. A pixel holds 1 plus the lowest index of an instance
          that covers it, or 0 if none does.
        - `"rle"` gives a `RunLengths`.

    Notes:
        - Output column `X` samples the mask at `(X + 0.5 - x1) / (x2 - x1) * mw - 0.5`, and rows
          follow the same rule. Sampling is bilinear, with zeros beyond the mask's edge.
        - A box that is empty, or whose sides are not finite, gives an empty mask.

    Examples:
        >>> print(jaxops.paste_masks(jnp.array([[[1.0, 0.0]]]), [[1, 0, 5, 1]], (1, 6)).astype(int))
        [[[0 1 1 0 0 0]]]
    """
    caller = "paste_masks"
    given, masks = masks, _arguments.masks(caller, "masks", masks)
    if jnp.iscomplexobj(masks):
        raise TypeError(f"{caller}: masks must be real, got dtype {masks.dtype}")
    if masks.ndim < 3:
        raise ValueError(f"{caller}: masks must have shape [..., n, mh, mw], got {masks.shape}")
    _arguments.static_size(caller, masks.shape[-2:], "the size of the masks")
    is_binary = not jnp.issubdtype(masks.dtype, jnp.floating)
    masks = masks.astype(bool) if is_binary else masks
    masks = masks if masks.dtype in FLOATS else masks.astype("float32")
    wide = sum_dtype(masks.dtype)
    corners = _arguments.boxes(caller, "boxes", boxes, wide)
    if masks.shape[:-3] == corners.shape[:-1]:
        index = "..., 0" if masks.shape[-1] == 1 else "..., 0, :, :"
        raise ValueError(
            f"{caller}: masks must have shape [..., n, mh, mw], got {masks.shape} for boxes of "
            f"shape {corners.shape}. Drop the channel axis, as with masks[{index}]"
        )
    if corners.shape[:-1] != masks.shape[:-2]:
        raise ValueError(
            f"{caller}: there must be one box for each mask, so shape {(*masks.shape[:-2], 4)}, "
            f"got {corners.shape}"
        )
    level = _arguments.static_number(caller, "threshold", threshold)
    if not level > 0:
        raise ValueError(f"{caller}: threshold must be positive, got {level}")
    if is_binary and level > 1:
        raise ValueError(
            f"{caller}: threshold must be at most 1 for masks of bool or integers, in which every "
            f"nonzero pixel counts as 1, got {level}"
        )
    if not is_binary and level <= 1:
        _arguments.require_probabilities(caller, "masks", given, "Logits need a sigmoid first")
    canvas = canvas_arguments.checked(caller, size, output, max_runs)
    sizes = canvas_arguments.image_sizes(caller, image_size, canvas, masks.shape[:-3])
    results = primitive.paste_masks(
        masks,
        corners,
        sizes,
        canvas=canvas,
        threshold=max(level, float(jnp.finfo(wide).tiny)),  # any less would be flushed to zero
        implementation=chosen_implementation(caller, implementation),
    )
    return canvas_arguments.wrapped(canvas, results, sizes)
