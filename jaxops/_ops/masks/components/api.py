"""Finding the objects in a mask, and removing the small ones."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxops import _arguments
from jaxops._arguments import chosen_implementation
from jaxops._core import meshes
from jaxops._ops.masks import volumes
from jaxops._ops.masks.components.primitive import NEIGHBOURHOODS, components
from jaxops._ops.masks.components.result import Components
from jaxops.typing import Implementation, Integer, Values


def _checked(caller: str, image: object, connectivity: object) -> tuple[jax.Array, int]:
    hint = ". It counts a pixel's neighbours, so scikit-image's 1 and 2 are 4 and 8 in an image"
    neighbours = volumes.one_of(caller, "connectivity", connectivity, tuple(NEIGHBOURHOODS), hint)
    pixels = _arguments.ids(caller, "image", image)
    volumes.require_integers(caller, "image", pixels.dtype, "Compare it with a threshold first")
    volumes.batch_of(caller, "image", pixels, NEIGHBOURHOODS[neighbours][0])
    return pixels, neighbours


def connected_components(
    image: ArrayLike, connectivity: Integer, *, implementation: Implementation | None = None
) -> Components:
    """Numbers the connected components of an image or a volume.

    Zero is the background, and neighbouring pixels belong together if they are equal. So a map of
    classes is split into objects in one call. The labels are those of scikit-image's `label`, and
    for a binary mask those of SciPy's.

    Args:
        image: `[..., h, w]` bool or integers. A volume is `[..., d, h, w]`.
        connectivity: The static number of a pixel's neighbours. For images it is 4, or 8 with the
            diagonals. For volumes it is 6, 18 with the edges, or 26 with the corners too.
        implementation: `"ffi"` for the kernel, `"xla"` for plain `lax` operations, or `"auto"`.
            None takes the default, which `use_implementation` sets.

    Returns:
        `Components(labels, count)`, which are int32 of the image's shape and int32 `[...]`.
        Components are numbered from 1, in the row-major order of their first pixels.

    Notes:
        There is no limit on the count. One image must have fewer than 2^31 - 1 pixels.

    Examples:
        >>> image = jnp.array([[1, 1, 0, 2], [0, 0, 1, 2]])
        >>> print(jaxops.connected_components(image, 4).labels)
        [[1 1 0 2]
         [0 0 3 2]]
        >>> print(jaxops.connected_components(image, 8).count)
        2
    """
    caller = "connected_components"
    pixels, neighbours = _checked(caller, image, connectivity)
    chosen = chosen_implementation(caller, implementation)
    return Components(
        *components(pixels, connectivity=neighbours, gives_areas=False, implementation=chosen)
    )


def _least_areas(caller: str, min_area: object, batch: tuple[int, ...]) -> jax.Array:
    given = _arguments.real_numbers(caller, "min_area", min_area)
    if given.shape not in ((), batch):
        raise ValueError(
            f"{caller}: min_area must be a scalar, or have the batch shape {batch}, "
            f"got {given.shape}"
        )
    if not jnp.issubdtype(given.dtype, jnp.floating):
        return jnp.asarray(_arguments.int32s(caller, "min_area", given))
    if (known := _arguments.known(given)) is not None and np.isnan(known).any():
        raise ValueError(f"{caller}: min_area must not be NaN")
    # The conversion saturates.
    return jnp.asarray(np.ceil(given) if isinstance(given, np.ndarray) else jnp.ceil(given)).astype(
        "int32"
    )


def remove_small_components(image: ArrayLike, min_area: Values, connectivity: Integer) -> jax.Array:
    """Sets to zero each connected component that has too few pixels.

    `~remove_small_components(~mask, ...)` fills the small holes of a bool mask.

    Args:
        image: `[..., h, w]` bool or integers, or a volume `[..., d, h, w]`. Its components are
            those of `connected_components`.
        min_area: The fewest pixels that a component may have, as a number, or as `[...]` with one
            for each image. It may be traced.
        connectivity: The static number of a pixel's neighbours: 4 or 8 for images, and 6, 18 or 26
            for volumes.

    Returns:
        An array of the shape and dtype of `image`.

    Examples:
        >>> print(jaxops.remove_small_components(jnp.array([[7, 7, 0, 7, 3]]), 2, 4))
        [[7 7 0 0 0]]
    """
    caller = "remove_small_components"
    pixels, neighbours = _checked(caller, image, connectivity)
    rank = NEIGHBOURHOODS[neighbours][0]
    least = _least_areas(caller, min_area, pixels.shape[:-rank])
    least = least.reshape(least.shape + (1,) * (pixels.ndim - least.ndim))
    pixels, least = meshes.on_one_batch((pixels, least), pixels.ndim - rank)
    chosen = chosen_implementation(caller, None)
    areas, _ = components(pixels, connectivity=neighbours, gives_areas=True, implementation=chosen)
    return jnp.where(areas >= least, pixels, jnp.zeros((), pixels.dtype))
