"""Small masks, stretched over their boxes."""

from typing import Literal, overload

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxops import _arguments
from jaxops._arguments.implementation import chosen_implementation
from jaxops._core.elements import FLOATS, sum_dtype
from jaxops._ops.masks import canvas_arguments as _canvas
from jaxops._ops.masks.paste import primitive as paste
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
    """Stretches each mask of probabilities over its box, as detectron2 does, and thresholds it.

    >>> print(jaxops.paste_masks(jnp.array([[[1.0, 0.0]]]), [[1, 0, 5, 1]], (1, 6)).astype(int))
    [[[0 1 1 0 0 0]]]

    `masks` is `[..., n, mh, mw]` and `boxes` `[..., n, 4]`, xyxy in output pixels. A pixel is set
    where the bilinear sample, with zeros beyond the mask's edge, is at least `threshold`. An empty
    or non-finite box gives an empty mask. The other arguments are those of `decode_masks`.
    """
    caller = "paste_masks"
    masks = _arguments.array(caller, "masks", masks)
    if jnp.iscomplexobj(masks):
        raise TypeError(f"{caller}: masks must be real, got dtype {masks.dtype}")
    if masks.ndim < 3:
        raise ValueError(f"{caller}: masks must have shape [..., n, mh, mw], got {masks.shape}")
    _arguments.image_size(caller, masks.shape[-2:], "the size of the masks")
    masks = masks if masks.dtype in FLOATS else masks.astype("float32")
    wide = sum_dtype(masks.dtype)
    corners = _arguments.rectangles(caller, "boxes", _arguments.reals(caller, "boxes", boxes, wide))
    if corners.shape[:-1] != masks.shape[:-2]:
        raise ValueError(
            f"{caller}: there must be one box for each mask, so shape {(*masks.shape[:-2], 4)}, "
            f"got {corners.shape}"
        )
    level = _canvas.static_number(caller, "threshold", threshold)
    if not level > 0:
        raise ValueError(f"{caller}: threshold must be positive, got {level}")
    canvas = _canvas.checked(caller, size, output, max_runs)
    sizes = _canvas.image_sizes(caller, image_size, canvas, masks.shape[:-3])
    results = paste.paste_masks(
        masks,
        corners,
        sizes,
        canvas=canvas,
        threshold=max(level, float(jnp.finfo(wide).tiny)),  # any less would be flushed to zero
        implementation=chosen_implementation(caller, implementation),
    )
    return _canvas.wrapped(canvas, results, sizes)
