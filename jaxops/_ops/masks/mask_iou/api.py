"""The overlap of masks."""

from __future__ import annotations

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxops import _arguments
from jaxops._arguments import Operand, chosen_implementation
from jaxops._ops.masks import volumes
from jaxops._ops.masks.mask_iou import primitive
from jaxops._ops.masks.run_lengths import RunLengths, checked_fields
from jaxops.typing import Flags, Implementation, Indices

_CALLER = "mask_iou"


def _list(name: str, given: object) -> tuple[Sequence[jax.Array], tuple[int, ...]]:
    """Its operands, and its shape `[..., n]`."""
    if isinstance(given, RunLengths):
        fields = checked_fields(_CALLER, name, given)
        return fields, fields[1].shape
    if isinstance(given, (list, dict)):
        raise TypeError(
            f"{_CALLER}: {name} must be an array or a RunLengths, got a {type(given).__name__}. "
            "Stack dense masks, and read COCO's records with RunLengths.from_coco"
        )
    masks = _arguments.masks(_CALLER, name, given)
    volumes.require_integers(_CALLER, name, masks.dtype, "Compare it with a threshold first")
    if masks.ndim < 3:
        raise ValueError(f"{_CALLER}: {name} must have shape [..., n, H, W], got {masks.shape}")
    shape = volumes.batch_of(_CALLER, name, masks, 2)
    return [masks if masks.dtype in (np.bool_, np.uint8, np.int8) else masks.astype(bool)], shape


def _crowd(given: object, shape: tuple[int, ...]) -> Operand:
    """COCO's `iscrowd` is 0 or 1."""

    def as_bool(item: object) -> Operand:
        numbers = _arguments.real_numbers(_CALLER, "crowd", item, or_bool=True)
        if (known := _arguments.known(numbers)) is not None and not np.isin(known, (0, 1)).all():
            raise ValueError(f"{_CALLER}: crowd must be bool, or 0 and 1, got {known.tolist()}")
        return numbers.astype(bool)

    if given is None:
        return jnp.zeros(shape, bool)
    flags = _arguments.converted(_CALLER, "crowd", given, as_bool)
    if not flags.ndim:
        return jnp.broadcast_to(flags, shape)
    return _arguments.flags(_CALLER, "crowd", flags, shape)


def mask_iou(
    a: ArrayLike | RunLengths,
    b: ArrayLike | RunLengths,
    *,
    crowd: Flags | Indices | None = None,
    implementation: Implementation | None = None,
) -> jax.Array:
    """Computes the intersection over union (IoU) of every mask of `a` with every mask of `b`.

    Args:
        a: Dense masks `[..., n, H, W]` of bool or integers, in which every nonzero pixel belongs to
            the mask, or a `RunLengths` of `[..., n]` masks.
        b: `[..., m]` masks in either form, with the same batch axes.
        crowd: `[..., m]`, `[m]` or a scalar, as bool or as 0 and 1. Where it is set, the area of
            `a`'s mask replaces the union, as for `iscrowd` in pycocotools.
        implementation: `"ffi"` for the kernel, `"xla"` for plain `lax` operations, or `"auto"`.
            None takes the default, which `use_implementation` sets.

    Returns:
        float32 `[..., n, m]`, which is 0 where the union is empty.

    Notes:
        - The two counts of pixels are exact. Each is rounded to float32, and their quotient is
          correctly rounded, so all implementations give the same bits.
        - Two masks of different sizes give NaN, and so does a mask whose runs overflowed
          `max_runs`. The size of a dense mask is `(H, W)`.
        - A slot that holds no mask, as `RunLengths.take` and `RunLengths.from_coco` use for
          padding, gives 0.
        - The kernels read each mask once, and then compare only the pairs whose boxes meet. They
          hold one bit for each dense pixel, and never decode run lengths.

    Examples:
        >>> masks = jnp.array([[[1, 1, 0, 0]], [[1, 1, 1, 1]]])
        >>> print(jaxops.mask_iou(masks, jaxops.encode_rle(masks), crowd=[0, 1]))
        [[1.  1. ]
         [0.5 1. ]]
    """
    first, rows = _list("a", a)
    # The kernels read one buffer once, even if it is given twice.
    second, columns = (first, rows) if b is a else _list("b", b)
    if rows[:-1] != columns[:-1]:
        raise ValueError(
            f"{_CALLER}: a and b must have the same batch axes, got masks {rows} and {columns}"
        )
    return primitive.mask_iou(
        *first,
        *second,
        _crowd(crowd, columns),
        is_a_encoded=isinstance(a, RunLengths),
        implementation=chosen_implementation(_CALLER, implementation),
    )
