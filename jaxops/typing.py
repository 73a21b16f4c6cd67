"""The types of the public functions' arguments.

They say what kind of thing an argument is. Lengths, shapes and dtypes are checked at trace time.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, SupportsIndex, TypeAlias, Union

import jax
import numpy as np
from jax.typing import ArrayLike

__all__ = [
    "Activation",
    "Axes",
    "Bounds",
    "BoxFormat",
    "Boxes",
    "ChunkRule",
    "Crop",
    "DataFormat1D",
    "DataFormat2D",
    "DataFormat3D",
    "DenseOutput",
    "Flags",
    "Implementation",
    "Indices",
    "Integer",
    "Integers",
    "IouKind",
    "Layout",
    "Output",
    "PadMode",
    "Pads",
    "ResizeMode",
    "SampleMode",
    "SamplePadding",
    "Size",
    "Slices",
    "Values",
    "Windows",
]

Activation = Literal["sigmoid"]
BoxFormat = Literal["xyxy", "xywh", "cxcywh", "yxyx"]
ChunkRule = Literal["floor", "ceil", "balanced"]
Crop = Literal["after", "before"]
DataFormat1D = Literal["NCL", "NLC"]
DataFormat2D = Literal["NCHW", "NHWC"]
DataFormat3D = Literal["NCDHW", "NDHWC"]
Implementation = Literal["ffi", "xla", "auto"]
IouKind = Literal["iou", "giou", "diou", "ciou"]
Layout = Literal["NHW", "HWN"]
DenseOutput = Literal["bool", "packed", "labels"]
Output = Literal[DenseOutput, "rle"]
PadMode = Literal["constant", "reflect", "symmetric", "replicate", "circular", "edge", "wrap"]
ResizeMode = Literal[
    "nearest", "nearest-exact", "bilinear", "bicubic", "area", "linear", "trilinear"
]
SampleMode = Literal["bilinear", "nearest"]
SamplePadding = Literal["zeros", "border", "reflection"]

_Array: TypeAlias = jax.Array | np.ndarray

Integer: TypeAlias = SupportsIndex
"""A Python or NumPy integer, or a scalar array of one."""

_Pair: TypeAlias = Sequence[Integer] | _Array

Integers: TypeAlias = Integer | Sequence[Integer] | _Array
"""One for each of some axes. A lone integer serves for a list of one."""

Axes: TypeAlias = Integers
"""Distinct axes, which may be negative."""

Size: TypeAlias = _Pair
"""`(height, width)`. Any sequence will do, since `x.shape[-2:]` has no length in its type."""

Bounds: TypeAlias = Integer | Sequence[Integer | None] | _Array | None
"""The starts, the ends or the strides of slices."""

Slices: TypeAlias = slice | Sequence[slice | Sequence[Integer | None] | _Array] | _Array
"""A `slice` or `(start, stop, step)` for each leading axis."""

# A mapping is invariant in its keys, so `Integer` there would refuse a `dict[int, ...]`.
Pads: TypeAlias = Integer | Sequence[Integer | _Pair] | _Array | Mapping[Any, _Pair]
"""An integer, a flat sequence, `(before, after)` pairs, or a dict from axes to pairs."""

# Each quotes only its own name, which `get_type_hints` finds wherever the alias is imported.
Values: TypeAlias = ArrayLike | Sequence["Values"]
"""An array, a number, or nested lists of them."""

Indices: TypeAlias = Integer | _Array | Sequence["Indices"]
"""An array of integers, an integer, or nested lists of them."""

Flags: TypeAlias = bool | np.bool_ | _Array | Sequence["Flags"]
"""A bool array, or nested lists of bools."""

Boxes: TypeAlias = _Array | Sequence[Union[ArrayLike, "Boxes"]]
"""xyxy rectangles, `[..., 4]`."""

Windows: TypeAlias = _Array | Sequence[Union[Integer, _Array, "Windows"]]
"""Integer xyxy rectangles, `[..., n, 4]`."""
