"""Quotients and products that are correctly rounded on every platform.

XLA's float32 quotient may be 2 ulp out on a GPU, and on any platform it turns a constant divisor
into a reciprocal. Windows, indices and comparisons must not depend on either. So, except on
a CPU, its float32 division is only an estimate, which exact integer arithmetic corrects.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_derivatives import SymbolicZero


def _rounded_ratio(a: jax.Array, b: jax.Array, dtype: Any) -> jax.Array:
    """`round(a * 2**p / b)`, for significands of `p + 1` bits with `b <= a < 2 * b`."""
    p = jnp.finfo(dtype).nmant
    reciprocal = 1 / b.astype(dtype)
    estimate = (a.astype(dtype) * reciprocal * 2.0**p).astype(a.dtype)
    # Both terms wrap round. Their difference is only a few times `b`, so it comes out exact.
    remainder = (a << p) - estimate * b
    # This floor can be wrong only next to a whole number, where the last step makes up for it.
    steps = jnp.floor(remainder.astype(dtype) * reciprocal).astype(a.dtype)
    # No quotient of two floats lies halfway between two others.
    return estimate + steps + (2 * (remainder - steps * b) > b).astype(a.dtype)


def _corrected(a: jax.Array, b: jax.Array) -> jax.Array:
    info = jnp.finfo(a.dtype)
    one, bias = 1 << info.nmant, info.maxexp - 1
    bits = [lax.bitcast_convert_type(x, f"int{info.bits}") for x in (a, b)]
    exponents = [(x >> info.nmant) & (2 * bias + 1) for x in bits]
    top, bottom = ((x & (one - 1)) | one for x in bits)

    shift = (top < bottom).astype(top.dtype)
    exponent = exponents[0] - exponents[1] - shift + bias
    fraction = _rounded_ratio(top << shift, bottom, a.dtype) - one
    sign = (bits[0] ^ bits[1]) & jnp.iinfo(top.dtype).min
    exact = lax.bitcast_convert_type(sign | ((exponent << info.nmant) + fraction), a.dtype)

    is_normal = [(e > 0) & (e <= 2 * bias) for e in (*exponents, exponent)]
    return jnp.where(is_normal[0] & is_normal[1] & is_normal[2], exact, a / b)


def _by_hardware(a: jax.Array, b: jax.Array) -> jax.Array:
    """The hardware rounds correctly, once XLA cannot see a divisor that is constant or repeated."""
    a, b = lax.optimization_barrier((a, b))
    # This changes no result, and makes the divisor depend on each dividend, under `vmap` too.
    return a / jnp.where(jnp.isnan(a), 1, b)


@jax.custom_jvp
def _divide(a: jax.Array, b: jax.Array) -> jax.Array:
    # A GPU rounds a float64 quotient correctly too, and a TPU cannot take a float64 apart.
    if a.dtype == jnp.float64:
        return _by_hardware(a, b)
    return lax.platform_dependent(a, b, cpu=_by_hardware, default=_corrected)


@functools.partial(_divide.defjvp, symbolic_zeros=True)
def _divide_jvp(primals: Sequence[jax.Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """The derivatives of `/`."""
    (a, b), (a_dot, b_dot) = primals, tangents
    quotient, terms = _divide(a, b), []
    if not isinstance(a_dot, SymbolicZero):
        terms.append(a_dot / b)
    if not isinstance(b_dot, SymbolicZero):
        terms.append(-b_dot * quotient / b)  # the square of a tiny `b` would be zero
    return quotient, functools.reduce(lax.add, terms)


def divide(a: jax.Array, b: Any) -> jax.Array:
    """`a / b` in the dtype of `a`, which is float32 or float64.

    Where an operand or the quotient is zero, subnormal, infinite or NaN, it is the platform's.
    """
    return _divide(jnp.asarray(a), jnp.asarray(b, a.dtype))


def rounded_product(x: jax.Array, scale: jax.Array) -> jax.Array:
    """XLA would fuse a product into the sum that follows it. The clip keeps them apart."""
    largest = jnp.finfo(x.dtype).max
    return jnp.clip(x * scale, -largest, largest)
