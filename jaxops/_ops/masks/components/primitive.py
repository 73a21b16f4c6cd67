"""Connected components. Each pixel gets its component's number, or with `gives_areas` its area."""

import itertools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._core import native
from jaxops._core.custom_call import CustomCall, Kernel, NoKernel, Platform, opaque_workspace
from jaxops._core.elements import is_whole_bytes
from jaxops._core.op import Op

# For each connectivity, the rank, and along how many axes at most two neighbours differ.
NEIGHBOURHOODS = {4: (2, 1), 8: (2, 2), 6: (3, 1), 18: (3, 2), 26: (3, 3)}


def _least_neighbour(image: jax.Array, roots: jax.Array, most_steps: int) -> jax.Array:
    """The least root among each pixel and its equal neighbours."""
    least = roots = roots.reshape(image.shape)
    zero = jnp.zeros((), image.dtype)
    for offset in itertools.product((-1, 0, 1), repeat=image.ndim):
        if 0 < sum(map(abs, offset)) <= most_steps:
            shift = [(step, -step, 0) for step in offset]
            is_joined = (lax.pad(image, zero, shift) == image) & (image != zero)
            # Reading `least` twice in a step would double the code that XLA emits with each.
            offered = jnp.where(is_joined, lax.pad(roots, jnp.int32(0), shift), roots)
            least = jnp.minimum(least, offered)
    return least.ravel()


def _flattened(parents: jax.Array) -> jax.Array:
    """Each pixel's root. Every step halves every path."""

    def jump(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        above = state[0].at[state[0]].get(mode="promise_in_bounds", wrap_negative_indices=False)
        return above, (above != state[0]).any()

    return lax.while_loop(lambda state: state[1], jump, (parents, jnp.array(True)))[0]


def _components_lax(
    image: jax.Array, *, connectivity: int, gives_areas: bool
) -> tuple[jax.Array, jax.Array]:
    """Hangs each root under the least root that its tree touches, until none touches another.

    A tree that is left alone in one round has only lesser neighbours in the next. So the trees
    halve every two rounds, whatever the pattern.
    """
    if image.size == 0:
        return jnp.zeros(image.shape, "int32"), jnp.int32(0)
    image = image if is_whole_bytes(image.dtype) else image.astype("int8")
    pixels, most_steps = jnp.arange(image.size, dtype="int32"), NEIGHBOURHOODS[connectivity][1]

    def hang(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        roots, least = state
        roots = _flattened(roots.at[roots].min(least))
        return roots, _least_neighbour(image, roots, most_steps)

    start = pixels, _least_neighbour(image, pixels, most_steps)
    roots, _ = lax.while_loop(lambda state: (state[0] != state[1]).any(), hang, start)
    is_set = image.ravel().astype(bool)
    numbers = (is_set & (roots == pixels)).cumsum(dtype="int32")
    of_root = jnp.zeros_like(pixels).at[roots].add(1) if gives_areas else numbers
    return jnp.where(is_set, of_root[roots], 0).reshape(image.shape), numbers[-1]


def _batch_rank(image: Any, *, connectivity: int, **params: Any) -> int:
    return image.ndim - NEIGHBOURHOODS[connectivity][0]


def _types(image: Any, **params: Any) -> Any:
    batch = image.shape[: _batch_rank(image, **params)]
    return [(image.shape, jnp.dtype("int32")), (batch, jnp.dtype("int32"))]


def _call(platform: Platform, image: Any, **params: Any) -> Kernel:
    if not is_whole_bytes(image.dtype):
        return NoKernel(f"dtype {image.dtype}")
    rank, workspace = _batch_rank(image, **params), None
    if platform == "cuda":
        lines = native.cpu.components_lines(pixels=math.prod(image.shape[rank:]))
        workspace = opaque_workspace(image.shape[:rank], lines)
    return CustomCall("jaxops_components_v1", params, workspace)


components = Op(
    "connected_components",
    result=_types,
    batch_rank=_batch_rank,
    lax_form=_components_lax,
    custom_call=_call,
    multiple_results=True,
    keeps_weak_type=False,
    lax_form_is_unbatched=True,
)
components.def_constant()
