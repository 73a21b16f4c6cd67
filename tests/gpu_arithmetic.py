"""Models on the CPU the float32 arithmetic that XLA does not round correctly on a GPU.

That replaces two of JAX's lowerings for the rest of the process, so only `pytest --gpu-division`
installs it. Every test then runs with the likeliest model, unless it chooses another. A model is
part of the key of `jit`.
"""

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import Primitive
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir

from jaxops._core import arithmetic
from jaxops._core.lowering import _lower_plain

# None for the CPU's own rounding. "reciprocal" multiplies by the divisor's reciprocal, as a GPU
# does. An integer moves every quotient and square root by so many ulp.
model = jax.make_user_context(None)


def _nudged(x):
    bits = lax.bitcast_convert_type(x, "int32") + jnp.int32(model.value)
    is_ordinary = (abs(x) > 1e-37) & (abs(x) < 1e38)
    return jnp.where(is_ordinary, lax.bitcast_convert_type(bits, "float32"), x)


def _register(primitive, emit):
    # The CPU's own operation, under another name, on operands of one shape.
    plain = Primitive(f"plain_{primitive.name}")
    plain.def_abstract_eval(lambda first, *rest: first)
    mlir.register_lowering(plain, lambda ctx, *operands: [emit(*operands)])

    def modelled(*operands):
        operands = jnp.broadcast_arrays(*operands)
        is_modelled = model.value is not None and operands[0].dtype == "float32"
        if is_modelled and model.value != "reciprocal":
            return _nudged(plain.bind(*operands))
        if is_modelled and primitive is lax.div_p:
            a, b = operands
            # Without the barrier, XLA would merge the two steps again.
            return a * lax.optimization_barrier(plain.bind(jnp.ones_like(b), b))
        return plain.bind(*operands)

    def rule(ctx, *operands, **params):
        return _lower_plain(modelled, ctx, operands, ctx.avals_out, multiple_results=False)

    mlir.register_lowering(primitive, rule, platform="cpu")


def install():
    _register(lax.div_p, stablehlo.divide)
    _register(lax.sqrt_p, stablehlo.sqrt)
    by_hardware = arithmetic._by_hardware

    def as_on_a_gpu(a, b):
        is_modelled = model.value is not None and a.dtype == "float32"
        return (arithmetic._corrected if is_modelled else by_hardware)(a, b)

    arithmetic._by_hardware = as_on_a_gpu
