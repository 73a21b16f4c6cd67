"""Which element types the data-movement kernels take, and how the `lax` forms stay bit-exact."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

FLOATS = tuple(map(jnp.dtype, ("float16", "bfloat16", "float32", "float64")))


def is_key(dtype: Any) -> bool:
    return jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key)


def is_whole_bytes(dtype: Any) -> bool:
    """False for int4 and its kin, which XLA packs, and for PRNG keys."""
    return not is_key(dtype) and (dtype == jnp.bool_ or jax.dtypes.itemsize_bits(dtype) % 8 == 0)


def sum_dtype(dtype: Any) -> Any:
    """The dtype in which sums are kept: float32 for narrower floats."""
    narrow = jnp.issubdtype(dtype, jnp.floating) and dtype.itemsize < 4
    return jnp.dtype("float32") if narrow else dtype


def is_narrow_float(dtype: Any) -> bool:
    return is_whole_bytes(dtype) and sum_dtype(dtype) != dtype


def resampled_dtype(dtype: Any) -> Any:
    """The dtype of what is interpolated from an image: float32 for uint8 and bool."""
    return dtype if dtype in FLOATS else jnp.dtype("float32")


def for_gathering(x: jax.Array, indices: Any) -> tuple[jax.Array, Any]:
    """bfloat16 as its bits, or XLA's CPU back end widens the whole array before it gathers.

    The cast is free where it fuses with the gather. The barrier ties it to the indices, or XLA
    would lift it out of a loop, where it is a copy.
    """
    if x.dtype != jnp.bfloat16:
        return x, indices
    x, indices = lax.optimization_barrier((x, indices))
    return x.view("uint16"), indices


def _barrier_on_cpu(values: Any) -> Any:
    return lax.platform_dependent(values, cpu=lax.optimization_barrier, default=lambda x: x)


def moves_bits(form: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
    """Runs a `lax` form that only moves elements on their bits.

    XLA moves narrow floats by way of float32, which rewrites NaNs, and `lax.pad` refuses keys.
    """

    @functools.wraps(form)
    def on_bits(*operands: jax.Array, **params: Any) -> jax.Array:
        dtype, bound = operands[0].dtype, functools.partial(form, **params)

        def convert(cast: Callable[[jax.Array], jax.Array]) -> list[jax.Array]:
            return [cast(x) if x.dtype == dtype else x for x in operands]

        if is_key(dtype):
            axes = tuple(-1 if x.dtype == dtype else None for x in operands)
            words = jax.vmap(bound, axes, -1)(*convert(jax.random.key_data))
            return jax.random.wrap_key_data(words, impl=jax.random.key_impl(operands[0]))
        if is_narrow_float(dtype):
            # As in `for_gathering`. On a GPU the cast is free, and a barrier would stop fusion.
            operands = _barrier_on_cpu(operands)
            unsigned = jnp.dtype(f"uint{8 * dtype.itemsize}")
            bits = bound(*convert(lambda x: lax.bitcast_convert_type(x, unsigned)))
            # XLA would cast back before it transposes a gather's result, and on a CPU that rewrites
            # NaNs too. There the barrier is gone by the time of fusion, but on a GPU it is not.
            return lax.bitcast_convert_type(_barrier_on_cpu(bits), dtype)
        return bound(*operands)

    return on_bits
