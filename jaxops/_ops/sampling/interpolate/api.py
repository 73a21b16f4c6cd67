"""PyTorch's `interpolate`, with the channels last."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxops import _arguments
from jaxops._arguments import chosen_implementation
from jaxops._core import meshes
from jaxops._core.elements import FLOATS, is_narrow_float
from jaxops._ops.sampling.interpolate import arguments, primitive
from jaxops._ops.sampling.interpolate.arguments import CALLER
from jaxops._ops.sampling.interpolate.runs import Method, Ratio
from jaxops.typing import Implementation, Indices, ResizeMode, Size, Values


def _volume(
    image: jax.Array, size: Sequence[Any], ratios: Sequence[Ratio], **how: Any
) -> jax.Array:
    """Resizes the slices, and the depth. Whichever leaves fewer voxels goes first."""
    (image,) = meshes.on_one_batch([image], image.ndim - 4)

    def slices(x: jax.Array) -> jax.Array:
        return primitive.interpolate(x, size=size[1:], ratios=ratios[1:], **how)

    def depth(x: jax.Array) -> jax.Array:
        *batch, d, h, w, c = x.shape
        flat = x.reshape(*batch, d, h, w * c)
        flat = primitive.interpolate(flat, size=(size[0], h), ratios=(ratios[0], None), **how)
        return flat.reshape(*batch, size[0], h, w, c)

    d, h, w = image.shape[-4:-1]
    if d == size[0] and ratios[0] is None:
        return slices(image)
    is_rounded_once = is_narrow_float(image.dtype) and not how["method"].is_nearest
    x = image.astype("float32") if is_rounded_once else image
    excess = size[0] * h * w - d * size[1] * size[2]
    x = slices(depth(x)) if isinstance(excess, int) and excess < 0 else depth(slices(x))
    return x.astype(image.dtype) if is_rounded_once else x


@functools.partial(
    jax.jit, static_argnames=("size", "ratios", "method", "implementation"), inline=True
)
def _interpolate(
    image: jax.Array,
    *placing: jax.Array,
    size: tuple[Any, ...],
    ratios: tuple[Ratio, ...],
    method: Method,
    implementation: Implementation | None,
) -> jax.Array:
    how: dict[str, Any] = {"method": method, "implementation": implementation}
    if len(size) == 3:
        return _volume(image, size, ratios, **how)
    if len(size) == 1:
        row = image[..., None, :, :]
        return primitive.interpolate(row, size=(1, *size), ratios=(None, *ratios), **how).squeeze(
            -3
        )
    return primitive.interpolate(image, *placing, size=size, ratios=ratios, **how)


def interpolate(
    image: ArrayLike,
    size: Size | None = None,
    *,
    mode: ResizeMode,
    scale_factor: Values | None = None,
    align_corners: bool = False,
    antialias: bool = False,
    image_size: Indices | None = None,
    target: Indices | None = None,
    value: ArrayLike = 0,
    implementation: Implementation | None = None,
) -> jax.Array:
    """Resizes a sequence, an image or a volume.

    This is PyTorch's `interpolate` with the channels last. It is linear in the image, and
    differentiable to any order.

    Args:
        image: `[..., h, w, c]` floats of 16, 32 or 64 bits, uint8 or bool. The nearest modes take
            any dtype. A sequence is `[..., w, c]`, and a volume is `[..., d, h, w, c]`.
        size: The static `(H, W)` of the result. One side resizes a sequence, and three a volume.
        mode: `"nearest"`, `"nearest-exact"`, `"bilinear"`, `"bicubic"` or `"area"`. `"linear"` and
            `"trilinear"` mean `"bilinear"`.
        scale_factor: Instead of `size`, a static number for each axis, or one for both axes of an
            image. A side of `n` pixels becomes `floor(n * scale_factor)`.
        align_corners: Whether the centres of the corner pixels are aligned, and not their outer
            edges. It is static, and needs `"bilinear"` or `"bicubic"`.
        antialias: Whether to widen the filter when shrinking, as Pillow does. It is static, needs
            `"bilinear"` or `"bicubic"`, and excludes `align_corners`.
        image_size: `[..., 2]` or `[2]` integers, which may be traced: the `(h, w)` of the real,
            top-left part of each padded image. The rest has no effect, and its gradient is zero.
        target: `[..., 4]` or `[4]` integers, which may be traced: the xyxy window of the result
            that each image fills. `letterbox` gives such windows.
        value: The scalar that the result holds outside `target`. It may be traced.
        implementation: `"ffi"` for the kernel, `"xla"` for plain `lax` operations, or `"auto"`.
            None takes the default, which `use_implementation` sets.

    Returns:
        `[..., H, W, c]`, or likewise for a sequence or a volume. It has the dtype of `image`,
        except that uint8 and bool give float32 in the modes that sum.

    Notes:
        On an axis of `n` pixels that becomes `N`, the ratio `r` is `n / N`, or `1 / scale_factor`.
        Result pixel `i` is then as follows, with indices clamped to the image.

        - `"nearest"` copies pixel `floor(i * r)`, and `"nearest-exact"` copies pixel
          `floor((i + 0.5) * r)`. `r` and the product are each rounded to float32, as in PyTorch.
        - `"bilinear"` is linear between the two pixels around `u = (i + 0.5) * r - 0.5`. With
          `align_corners`, `u = i * (n - 1) / (N - 1)`, or 0 if `N` is 1.
        - `"bicubic"` is Keys' cubic with `a = -0.75`, at the same `u`.
        - `"area"` is the mean of the pixels from `floor(i * n / N)` up to `ceil((i + 1) * n / N)`,
          which is adaptive average pooling.
        - With `antialias`, the triangle, or the cubic with `a = -0.5`, is widened by `max(r, 1)`.
          Pixels outside the image are left out, and the other weights are scaled to sum to 1.

        Sums are kept in at least float32. A NaN or an infinity reaches only the result pixels whose
        filters cover it. Every side must be from 1 to 2^23. For the weights, a `scale_factor` is
        taken as the nearest fraction whose terms are at most 2^24, so 0.3 is 3/10.

        `image_size` and `target` are for images, and need `size`. Untraced values that do not fit
        are errors. Traced ones are clamped to the arrays, and if either is then empty, the whole
        result is `value`.

    Examples:
        >>> image = jnp.array([[0.0, 4.0], [8.0, 12.0]])[..., None]
        >>> print(jaxops.interpolate(image, (2, 4), mode="bilinear")[..., 0])
        [[ 0.  1.  3.  4.]
         [ 8.  9. 11. 12.]]
        >>> top_row = jaxops.interpolate(
        ...     image, (1, 6), mode="nearest", image_size=(1, 2), target=[1, 0, 5, 1], value=-1
        ... )
        >>> print(top_row[..., 0])
        [[-1.  0.  0.  4.  4. -1.]]
    """
    image = _arguments.ids(CALLER, "image", image)
    method = arguments.method(mode, antialias, align_corners)
    if not method.is_nearest and image.dtype not in (*FLOATS, np.uint8, np.bool_):
        raise TypeError(
            f"{CALLER}: for mode {mode!r}, image must be float32, float64, bfloat16, float16, "
            f"uint8 or bool, got {image.dtype}. Convert it, or for a map of ids use 'nearest-exact'"
        )
    sides, ratios = arguments.sides_and_ratios(image.shape, size, scale_factor, method)
    fill = _arguments.fill(CALLER, value, primitive.result_dtype(image.dtype, method))
    placing: Sequence[Any] = ()
    if image_size is not None or target is not None:
        if size is None or len(sides) != 2:
            raise ValueError(f"{CALLER}: image_size and target need a size of (H, W)")
        place = arguments.size_and_target(image.shape, sides, image_size, target)
        placing = *place, jnp.broadcast_to(fill, image.shape[:-3])
    return _interpolate(
        image,
        *placing,
        size=sides,
        ratios=ratios,
        method=method,
        implementation=chosen_implementation(CALLER, implementation),
    )
