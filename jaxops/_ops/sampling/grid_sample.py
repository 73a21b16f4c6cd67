"""Sampling an image or a volume at a grid of points."""

from __future__ import annotations

import functools
import math
from typing import Any, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from jaxops import _arguments
from jaxops._arguments import chosen_implementation
from jaxops._core import meshes
from jaxops._core.arithmetic import rounded_product
from jaxops._core.elements import FLOATS, is_whole_bytes, resampled_dtype, sum_dtype
from jaxops._ops.sampling import primitive, taps
from jaxops._ops.sampling.taps import Frame, Sampling
from jaxops.typing import Implementation, SampleMode, SamplePadding, Values

_CALLER = "grid_sample"

# By `normalized` and `align_corners`.
_FRAMES: dict[tuple[bool, bool], Frame] = {
    (False, False): "pixel edges",
    (False, True): "pixel centres",
    (True, False): "signed edges",
    (True, True): "signed centres",
}


def _check_shapes(image: tuple[int, ...], grid: tuple[int, ...]) -> None:
    if grid[-1:] not in ((2,), (3,)):
        hint = ". Move the axis of the coordinates to the end" if {2, 3} & set(grid[:2]) else ""
        raise ValueError(f"{_CALLER}: grid must have shape [..., 2] or [..., 3], got {grid}{hint}")
    axes, layout = grid[-1], "[..., h, w, c]" if grid[-1] == 2 else "[..., d, h, w, c]"
    rank = len(image) - axes - 1
    if rank < 0 or grid[:-1][:rank] != image[:rank]:
        raise ValueError(
            f"{_CALLER}: image {layout} and grid [..., *points, {axes}] must have the same batch "
            f"axes, got {image} and {grid}"
        )
    sides, last = image[rank:-1], image[rank + 1 :]
    if all(isinstance(n, int) for n in image[rank:]):
        if max(sides) > primitive.MAX_SIDE or math.prod(sides) >= 2**31:
            raise ValueError(
                f"{_CALLER}: image must have sides of at most 2**24, and under 2**31 pixels, "
                f"got {image}"
            )
        if grid[rank:-1] == last and 0 < sides[0] <= 4 and min(last) >= 8:
            raise ValueError(
                f"{_CALLER}: image must be {layout}, and {image} with a grid of {grid} seems to "
                f"have its channels first. Pass jnp.moveaxis(image, {-axes - 1}, -1), or if the "
                "image is as you mean it, flatten the grid's points"
            )


def _kept_inside(grid: jax.Array, sides: jax.Array, frame: Frame, reflects: bool) -> jax.Array:
    """Positions in the frame of pixel centres. A wild point's lies outside the image."""
    is_finite = jnp.isfinite(grid).all(-1, keepdims=True)
    scale, before, after = taps.scale_and_shifts(frame, sides)
    positions = rounded_product(jnp.where(is_finite, grid, 0) + before, scale) - after
    if reflects:
        # The mirrors lie `after` beyond the outer pixels' centres.
        span = jnp.maximum(sides - 1 + 2 * after, 1)
        phase = lax.rem(abs(positions + after), jnp.broadcast_to(2 * span, grid.shape))
        positions = jnp.where(phase > span, 2 * span - phase, phase) - after
    # `jnp.clip` would give half the slope on the clamp itself.
    positions = jnp.where(positions > 0, jnp.where(positions < sides - 1, positions, sides - 1), 0)
    return jnp.where(is_finite, positions, -4)


@functools.partial(jax.jit, static_argnames=("sampling", "padding", "implementation"), inline=True)
def _sample(
    image: jax.Array,
    grid: jax.Array,
    sampling: Sampling,
    padding: SamplePadding,
    implementation: Implementation | None,
) -> jax.Array:
    axes = grid.shape[-1]
    rank = image.ndim - axes - 1
    image, grid = meshes.on_one_batch((image, grid), rank)
    if padding != "zeros":
        sides = lax.broadcast_to_rank(jnp.array(image.shape[rank:-1][::-1], grid.dtype), grid.ndim)
        grid = _kept_inside(grid, sides, sampling.frame, padding == "reflection")
        sampling = sampling._replace(frame="pixel centres")
    points = grid.astype(sum_dtype(resampled_dtype(image.dtype)))
    is_lone = grid.ndim == rank + 1  # the primitive needs an axis of points
    points = points[..., None, :] if is_lone else points
    sampling = sampling._replace(point_rank=points.ndim - rank - 1)
    samples = primitive.sample(
        points, image, sampling=sampling, slopes=(0,), implementation=implementation
    )
    return samples[..., 0, :] if is_lone else samples


@functools.partial(jax.jit, static_argnums=(2, 3, 4), inline=True)
def _sample_ids(image: jax.Array, grid: jax.Array, *how: Any) -> jax.Array:
    """Samples each byte of the integers as a channel, so that none is rounded."""
    image, grid = meshes.on_one_batch((image, grid), image.ndim - grid.shape[-1] - 1)
    whole = image if is_whole_bytes(image.dtype) else image.astype("int8")
    samples = _sample(whole.view("uint8"), grid, *how).astype("uint8")
    return samples.view(whole.dtype).astype(image.dtype)


def grid_sample(
    image: ArrayLike,
    grid: Values,
    *,
    mode: SampleMode = "bilinear",
    padding_mode: SamplePadding = "zeros",
    align_corners: bool = False,
    normalized: bool = True,
    implementation: Implementation | None = None,
) -> jax.Array:
    """Samples an image or a volume at any points, by bilinear or nearest interpolation.

    This is PyTorch's `grid_sample` with the channels last. It is differentiable in the image and in
    the grid, to any order.

    Args:
        image: `[..., h, w, c]` floats of 16, 32 or 64 bits, uint8 or bool. A volume is
            `[..., d, h, w, c]`. With `mode="nearest"` it may hold any integers, such as ids.
        grid: `[..., *points, 2]` real numbers `(x, y)`, or `[..., *points, 3]` with `(x, y, z)` for
            a volume. `points` stands for any number of axes, or none.
        mode: `"bilinear"` or `"nearest"`. There is no bicubic mode.
        padding_mode: What lies outside the image: `"zeros"`, the nearest pixel of the `"border"`,
            or the image's `"reflection"`.
        align_corners: If it is false, coordinates are measured from the outer edges of the outer
            pixels. If it is true, they are measured from those pixels' centres. It is static.
        normalized: Whether -1 to 1 spans the image, as in PyTorch and ONNX. Otherwise coordinates
            are in pixels. It is static.
        implementation: `"ffi"` for the kernel, `"xla"` for plain `lax` operations, or `"auto"`.
            None takes the default, which `use_implementation` sets.

    Returns:
        `[..., *points, c]` in the dtype of `image`, or in float32 for uint8 and bool, whatever the
        mode.

    Notes:
        On an axis of `size` pixels, a coordinate `x` becomes a position `u`, in which the centres
        of pixels are whole numbers. The sum and the product are rounded separately, so all
        implementations read the same pixels.

        - By default, `u = ((x + 1) * size - 1) / 2`.
        - With `align_corners=True`, `u = (x + 1) / 2 * (size - 1)`.
        - With `normalized=False`, `u = x - 0.5`. These are the coordinates that jaxops uses for
          boxes.
        - With both, `u = x`. These are the coordinates of `map_coordinates`.

        The image is then read at `u`.

        - With `padding_mode="zeros"`, a pixel outside the image counts as 0.
        - With `padding_mode="border"`, `u` is clamped to `[0, size - 1]`.
        - With `padding_mode="reflection"`, `u` is reflected into `[-0.5, size - 0.5]`, or with
          `align_corners` into `[0, size - 1]`, and is then clamped.
        - With `mode="bilinear"`, the result is linear on each axis, between the pixel `floor(u)`
          and the next one.
        - With `mode="nearest"`, the result is the pixel at `u` rounded, with ties to even. The
          grid's gradient is zero.

        A point with a NaN or infinite coordinate gives zeros, and adds nothing to any gradient.

        An image that seems to have its channels first is an error: that is an image `[c, H, W]`
        with `c <= 4` and `H, W >= 8` beside a grid `[H, W, 2]`, and likewise for a volume. Move the
        channels last or, if they are last already, flatten the grid's points. Other images with
        their channels first cannot be detected.

    Examples:
        >>> image = jnp.array([[0.0, 10.0], [20.0, 30.0]])[..., None]
        >>> print(jaxops.grid_sample(image, [[0, 0], [0.5, -0.5], [1, 0.5]]).ravel())
        [15. 10. 15.]
    """
    image = _arguments.ids(_CALLER, "image", image)
    is_id_map = image.dtype != np.uint8 and jnp.issubdtype(image.dtype, jnp.integer)
    is_nearest = isinstance(mode, str) and mode == "nearest"
    if image.dtype not in (*FLOATS, np.uint8, np.bool_) and not (is_id_map and is_nearest):
        raise TypeError(
            f"{_CALLER}: image must be float32, float64, bfloat16, float16, uint8 or bool, "
            f"got {image.dtype}" + ". Other integers need mode='nearest'" * is_id_map
        )
    points = _arguments.reals(_CALLER, "grid", grid, _arguments.real_dtype(image, grid))
    _check_shapes(image.shape, points.shape)
    if isinstance(mode, str) and mode in ("bicubic", "cubic"):
        raise ValueError(f"{_CALLER}: mode={mode!r} is not offered. Use 'bilinear' or 'nearest'")
    _arguments.choice(_CALLER, "mode", mode, get_args(SampleMode))
    frame = _FRAMES[
        _arguments.flag(_CALLER, "normalized", normalized),
        _arguments.flag(_CALLER, "align_corners", align_corners),
    ]
    return (_sample_ids if is_id_map else _sample)(
        image,
        points,
        Sampling(frame, nearest=mode == "nearest"),
        _arguments.choice(_CALLER, "padding_mode", padding_mode, get_args(SamplePadding)),
        chosen_implementation(_CALLER, implementation),
    )
