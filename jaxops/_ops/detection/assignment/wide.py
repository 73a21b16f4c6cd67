"""Numbers with twice the precision of their dtype, on platforms that may have no float64.

Each is the sum of two floats, as in T. J. Dekker, "A floating-point technique for extending the
available precision", Numerische Mathematik 18, 1971. A sum with an infinity is NaN.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp


class Wide(NamedTuple):
    high: jax.Array  # the number, rounded
    low: jax.Array  # what that left out

    @staticmethod
    def of(x: jax.Array) -> Wide:
        return Wide(x, jnp.zeros_like(x))

    @staticmethod
    def exact_sum(a: jax.Array, b: jax.Array) -> Wide:
        total = a + b
        from_b = total - a
        return Wide(total, (a - (total - from_b)) + (b - from_b))

    def plus(self, other: Wide) -> Wide:
        high, error = Wide.exact_sum(self.high, other.high)
        return Wide.exact_sum(high, error + (self.low + other.low))

    def minus(self, other: Wide) -> Wide:
        return self.plus(Wide(-other.high, -other.low))

    def is_less(self, other: Wide) -> jax.Array:
        return (self.high < other.high) | ((self.high == other.high) & (self.low < other.low))

    def at(self, index: Any) -> Wide:
        return Wide(self.high[index], self.low[index])

    def where(self, condition: jax.Array, other: Wide) -> Wide:
        """This number where the condition holds, and elsewhere the other."""
        return Wide(*(jnp.where(condition, a, b) for a, b in zip(self, other, strict=True)))
