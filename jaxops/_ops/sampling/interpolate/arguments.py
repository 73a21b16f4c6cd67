"""Checks `interpolate`'s mode, and works out the result's sides and where each image goes."""

import math
from fractions import Fraction
from typing import Any, get_args

import jax
import jax.numpy as jnp
import numpy as np

from jaxops import _arguments
from jaxops._arguments import Operand
from jaxops._ops.sampling.interpolate.primitive import MAX_SIDE
from jaxops._ops.sampling.interpolate.runs import Filter, Method, Ratio
from jaxops.typing import ResizeMode

CALLER = "interpolate"

_FILTERS: dict[ResizeMode, Filter] = {
    "nearest": "nearest",
    "nearest-exact": "nearest-exact",
    "linear": "linear",
    "bilinear": "linear",
    "trilinear": "linear",
    "bicubic": "cubic",
    "area": "area",
}
_LAYOUTS = {1: "[..., w, c]", 2: "[..., h, w, c]", 3: "[..., d, h, w, c]"}


def method(mode: ResizeMode, antialias: object, align_corners: object) -> Method:
    chosen = Method(
        _FILTERS[_arguments.choice(CALLER, "mode", mode, get_args(ResizeMode))],
        _arguments.flag(CALLER, "antialias", antialias),
        _arguments.flag(CALLER, "align_corners", align_corners),
    )
    for name in ("antialias", "align_corners"):
        if getattr(chosen, name) and chosen.filter not in ("linear", "cubic"):
            raise ValueError(f"{CALLER}: {name} needs mode 'bilinear' or 'bicubic', got {mode!r}")
    if chosen.antialias and chosen.align_corners:
        raise ValueError(f"{CALLER}: antialias and align_corners must not both be true")
    return chosen


def _require_sides(name: str, sides: tuple[Any, ...]) -> None:
    if any(isinstance(n, int) and not 1 <= n <= MAX_SIDE for n in sides):
        raise ValueError(f"{CALLER}: {name} sides from 1 to 2**23, got {sides}")


def _source_sides(shape: tuple[int, ...], name: str, count: int) -> tuple[int, ...]:
    if count not in _LAYOUTS:
        raise ValueError(f"{CALLER}: {name} must have 1, 2 or 3 items, got {count}")
    if len(shape) <= count:
        raise ValueError(
            f"{CALLER}: image must be {_LAYOUTS[count]} for this {name}, got {shape}. If it has no "
            "axis of channels, pass image[..., None]"
        )
    sides = shape[-count - 1 : -1]
    _require_sides(f"image {_LAYOUTS[count]} must have", sides)
    return sides


def _scaled_side(side: Any, factor: float) -> Any:
    if isinstance(side, int):
        return math.floor(side * factor)
    numerator, denominator = factor.as_integer_ratio()
    if denominator > MAX_SIDE:
        raise ValueError(
            f"{CALLER}: with the symbolic side {side}, scale_factor must be a short binary "
            f"fraction such as 2 or 0.75, got {factor}. Give size instead"
        )
    return side * numerator // denominator


def _ratio(factor: float, chosen: Method) -> Ratio:
    if chosen.filter == "area" or chosen.align_corners or factor == 1:
        return None
    if chosen.is_nearest:
        return float(np.float32(1 / factor)).as_integer_ratio()
    nearest = min(Fraction(factor), 1 / Fraction(factor)).limit_denominator(2 * MAX_SIDE)
    return (nearest if factor > 1 else 1 / nearest).as_integer_ratio()


def sides_and_ratios(
    shape: tuple[int, ...], size: object, scale_factor: object, chosen: Method
) -> tuple[tuple[Any, ...], tuple[Ratio, ...]]:
    if (size is None) == (scale_factor is None):
        raise ValueError(f"{CALLER}: give either size or scale_factor, and not both")
    if size is not None:
        if not _arguments.is_sequence(size):
            raise TypeError(
                f"{CALLER}: size must have a side for each axis, such as (H, W) for an image or "
                f"(W,) for a sequence, got {_arguments.describe(size)}"
            )
        hint = ". For sizes that vary, see image_size and target"
        sides = tuple(
            n if jax.export.is_symbolic_dim(n) else _arguments.integer(CALLER, "size", n, hint)
            for n in _arguments.listed(CALLER, "size", size)
        )
        _source_sides(shape, "size", len(sides))
        _require_sides("size must have", sides)
        return sides, (None,) * len(sides)

    listed = _arguments.listed(CALLER, "scale_factor", scale_factor)
    factors = [_arguments.static_number(CALLER, "scale_factor", factor) for factor in listed]
    factors *= 1 if _arguments.is_sequence(scale_factor) else 2
    sources = _source_sides(shape, "scale_factor", len(factors))
    if not all(1 / MAX_SIDE <= factor <= MAX_SIDE for factor in factors):
        raise ValueError(f"{CALLER}: scale_factor must be from 2**-23 to 2**23, got {factors}")
    sides = tuple(map(_scaled_side, sources, factors))
    _require_sides(f"scale_factor {factors} of {sources} must give", sides)
    return sides, tuple(_ratio(factor, chosen) for factor in factors)


def _target(target: object, batch: tuple[int, ...], size: tuple[Any, ...]) -> Operand:
    given = _arguments.int32s(CALLER, "target", target, "; letterbox gives such windows")
    if given.shape not in ((4,), (*batch, 4)):
        raise ValueError(
            f"{CALLER}: target must have shape {(*batch, 4)} or (4,), got {given.shape}"
        )
    if (known := _arguments.known(given)) is not None:
        limits = [n if isinstance(n, int) else MAX_SIDE for n in size[::-1]]
        low, high = known[..., :2], known[..., 2:]
        if (is_wrong := ((low < 0) | (high < low) | (high > limits)).any(-1)).any():
            raise ValueError(
                f"{CALLER}: target must be an xyxy window inside the result, of height {size[0]} "
                f"and width {size[1]}, got {known[is_wrong][0].tolist()}"
            )
    return given


def size_and_target(
    shape: tuple[int, ...], size: tuple[Any, ...], image_size: object, target: object
) -> tuple[Operand, Operand]:
    """int32 `[..., 2]` and `[..., 4]`. One that is None is the whole array."""
    batch, sides = shape[:-3], shape[-3:-1]
    if image_size is None:
        sizes: Operand = jnp.broadcast_to(jnp.array(sides, "int32"), (*batch, 2))
    else:
        sizes = _arguments.image_size(CALLER, image_size, batch, positive=True)
        _arguments.require_inside(CALLER, image_size, sides, "the sides of image")
    whole = target is None
    window = jnp.array([0, 0, *size[::-1]], "int32") if whole else _target(target, batch, size)
    return sizes, jnp.broadcast_to(window, (*batch, 4))
