"""Which source pixels each result pixel of one axis sums, and with what weights.

This is the arithmetic of `xla_ffi/plans/interpolate/axis.h`, which explains it, on whole arrays.
Where the sides are static it runs in NumPy and float64, and gives the program constants.
"""

import functools
from typing import Any, Literal, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._core.arithmetic import divide

Filter = Literal["nearest", "nearest-exact", "linear", "cubic", "area"]

# So many source pixels become so many result pixels. None stands for the sides themselves.
Ratio: TypeAlias = tuple[int, int] | None

Array: TypeAlias = Any  # of NumPy or of JAX


class Method(NamedTuple):
    filter: Filter
    antialias: bool = False
    align_corners: bool = False

    @property
    def is_nearest(self) -> bool:
        return self.filter in ("nearest", "nearest-exact")

    @property
    def radius(self) -> int:
        return 2 if self.filter == "cubic" else 1

    @property
    def widens(self) -> bool:
        """Whether a result pixel sums more source pixels the more that the image shrinks."""
        return self.antialias or self.filter == "area"


def count_at_most(values: Array, bounds: Any) -> Array:
    """For each integer from 0 up to `bounds`, how many of the sorted `values` do not exceed it."""
    if isinstance(values, np.ndarray):
        return np.searchsorted(values, np.arange(bounds), "right")
    return jnp.zeros(bounds, "int32").at[values].add(1, mode="drop").cumsum(dtype="int32")


def _polynomial(coefficients: list[float], x: Array) -> Array:
    """`jnp.polyval` would make a loop."""
    return functools.reduce(lambda total, c: total * x + c, coefficients)


class Extents(NamedTuple):
    """The first `sources` pixels become `results` pixels, from `start` on.

    All three are Python integers, or all are int32 scalars.
    """

    sources: Array
    results: Array
    start: Array


class AxisRuns:
    """`sides` are those of the source array and of the result."""

    def __init__(
        self, method: Method, ratio: Ratio, sides: tuple[Any, Any], extents: Extents, real: Any
    ) -> None:
        (sources, results, start), self.source_side = extents, sides[0]
        is_static = not isinstance(sources, jax.Array)
        self.xp: Any = np if is_static else jnp
        self._method, self._real = method, np.dtype("float64") if is_static else real
        xp = self.xp
        self.lines = xp.arange(sides[1], dtype="int64" if is_static else "int32")
        self.is_inside = (start <= self.lines) & (self.lines < start + results)
        self._sources, results = xp.maximum(sources, 1), xp.maximum(results, 1)
        i = xp.clip(self.lines - start, 0, results - 1)
        if method.filter == "area" or method.align_corners:
            ratio = None
        if method.is_nearest:
            begin = self._nearest(i, ratio, results)
            end = begin + 1
        else:
            begin, end = self._within_reach(i, *(ratio or (self._sources, results)))

        # Empty runs lie before and after the image, and keep both ends in order.
        outside = xp.where(self.lines < start, 0, self._sources).astype(i.dtype)
        self.begin, self.end = (xp.where(self.is_inside, x, outside) for x in (begin, end))
        if method.filter == "area":
            self._scale = 1 / self._floats(end - begin)
        elif method.antialias:
            self._scale = 1 / self._sum_of_taps()

    def weights(self, i: Array, j: Array) -> Array:
        """Of the source pixels `j` in the result pixels `i`, where they are in their runs."""
        if self._method.is_nearest:
            return self.xp.ones((), self._real)
        if self._method.filter == "area":
            return self._scale[i]
        whole, remainder = self._whole[i], self._remainder[i]

        def tap(k: Array) -> Array:
            x = abs(self._floats((k - whole) * self._unit - remainder)) / self._floats(self._width)
            inner, outer = (_polynomial(self._piece(is_outer), x) for is_outer in (False, True))
            return self.xp.where(x < 1, inner, self.xp.where(x < self._method.radius, outer, 0))

        if self._method.antialias:
            return tap(j) * self._scale[i]
        # Indices are clamped, so a pixel at the edge also stands for those beyond it.
        total = tap(j)
        for beyond in range(1, self._method.radius + 1):
            total += self.xp.where(j == 0, tap(j - beyond), 0)
            total += self.xp.where(j == self._sources - 1, tap(j + beyond), 0)
        return total

    def _floats(self, integers: Array) -> Array:
        return self.xp.asarray(integers).astype(self._real)

    def _nearest(self, i: Array, ratio: Ratio, results: Array) -> Array:
        if ratio or self.xp is np:
            p, q = ratio or (self._sources, results)
            step: Array = np.float32(p / q)
        else:
            step = divide(self._sources.astype("float32"), results)
        shift = np.float32(0.5 if self._method.filter == "nearest-exact" else 0)
        position = (i.astype("float32") + shift) * step
        return self.xp.minimum(position.astype(i.dtype), self._sources - 1)

    def _within_reach(self, i: Array, p: Array, q: Array) -> tuple[Array, Array]:
        xp, method = self.xp, self._method
        step, origin, unit = 2 * p, p - q, 2 * q
        if method.align_corners:
            aligned = zip((p - 1, 0, xp.maximum(q - 1, 1)), (step, origin, unit), strict=True)
            step, origin, unit = (xp.where(p > 1, *pair) for pair in aligned)
        self._unit, self._width = unit, xp.maximum(step, unit) if method.antialias else unit
        reach = p + q if method.filter == "area" else method.radius * self._width
        reach = xp.where(p == q, unit, reach).astype(i.dtype)  # a copy, in every mode

        # The products may wrap round in int32. Their difference is a few units, and so is exact.
        estimate = (self._floats(i) * (self._floats(step) / self._floats(unit))).astype(i.dtype)
        correction, self._remainder = divmod(i * step + origin - estimate * unit, unit)
        self._whole = estimate + correction
        begin = self._whole + (self._remainder - reach) // unit + 1
        return xp.clip(begin, 0, self._sources), self._first_from(reach)

    def _first_from(self, offset: Array) -> Array:
        """The first source pixel that lies at least so many units after each result pixel."""
        first = self._whole - (-self._remainder - offset) // self._unit
        return self.xp.clip(first, 0, self._sources)

    def _piece(self, is_outer: bool) -> list[float]:
        """The filter's coefficients, highest first."""
        a = -0.5 if self._method.antialias else -0.75
        cubic = [a, -5 * a, 8 * a, -4 * a] if is_outer else [a + 2, -a - 3, 0, 1]
        return cubic if self._method.filter == "cubic" else [0, 0, -1, 1]

    def _sum_of_taps(self) -> Array:
        width, total = self._floats(self._width), 0
        for k in range(-self._method.radius, self._method.radius):
            begin, end = (self._first_from(cut * self._width) for cut in (k, k + 1))
            twice_middle = (begin + end - 1 - 2 * self._whole) * self._unit - 2 * self._remainder
            x, m = abs(self._floats(twice_middle)) / (2 * width), self._floats(end - begin)
            f, h = self._piece(k in (-2, 1)), self._floats(self._unit) / width
            curvature = 6 * f[0] * x + 2 * f[1]
            total += m * (_polynomial(f, x) + curvature * h * h * (m * m - 1) / 24)
        return total
