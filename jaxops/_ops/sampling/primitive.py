"""Sampling at points, and its two transposes.

| Array | For attention | For a plain image |
|---|---|---|
| points, in the dtype of sums | `[..., q, heads, p, 2]` | `[..., *q, 2 or 3]` |
| factors, likewise, or left out for ones | `[..., q, heads, p, terms]` | `[..., *q, terms]` |
| value | `[..., pixels, heads, c]` | `[..., *sides, c]` |
| samples | `[..., q, heads, c]` | `[..., *q, c]` |

A plain image is not reshaped to the other form, since XLA may copy an array to move an axis of 1.

In `sample`, images may share their points and factors. Both then have an extent of 1 on one run of
the batch axes. The transposes take no such operands.

A sample is the sum over its points and terms of a factor times the interpolated value, which is
differentiated along the set of axes `slopes[term]`. A set is a bit mask. Interpolation is linear on
each axis, so moving the points only adds axes to the sets. These three primitives therefore give
each other's derivatives, to any order.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, get_args

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._core import native
from jaxops._core.batching import Batcher
from jaxops._core.custom_call import CustomCall, Kernel, NoKernel, Platform, opaque_workspace
from jaxops._core.op import Op, Shape, is_linear, is_zero, type_of, zero_tangent
from jaxops._core.partitioning import broadcast_to_batch
from jaxops._ops.sampling import lax_forms, taps
from jaxops._ops.sampling.taps import Sampling

MAX_LEVELS, MAX_SIDE = 32, 2**24

Slopes = tuple[int, ...]


def _batch_rank(points: Any, *others: Any, sampling: Sampling, **params: Any) -> int:
    return points.ndim - sampling.point_rank - 1


def _shared_axes(points: Any, value: Any, sampling: Sampling) -> tuple[int, ...]:
    """The batch axes along which the images of `value` have the same points."""
    axes = range(_batch_rank(points, sampling=sampling))
    return tuple(axis for axis in axes if points.shape[axis] != value.shape[axis])


def _samples_type(points: Any, *others: Any, sampling: Sampling, slopes: Slopes) -> Any:
    value, rank = others[-1], _batch_rank(points, sampling=sampling)
    shape, dtype = lax_forms.samples_type(points, value, sampling)
    return (*value.shape[:rank], *shape[rank:]), dtype


def _samples_in_lax(*operands: jax.Array, sampling: Sampling, slopes: Slopes) -> jax.Array:
    *of_points, value = operands
    shared = _shared_axes(operands[0], value, sampling)
    form: Any = functools.partial(lax_forms.sample, sampling=sampling, slopes=slopes)
    for axis in reversed(range(_batch_rank(*operands, sampling=sampling))):
        form = jax.vmap(form, (*[None if axis in shared else 0] * len(of_points), 0))
    return form(*[x.squeeze(shared) for x in of_points], value)


def _call(
    target: str, platform: Platform, points: Any, *others: Any, sampling: Sampling, slopes: Slopes
) -> Kernel:
    if len(sampling.level_points) > MAX_LEVELS:
        return NoKernel(f"more than {MAX_LEVELS} levels")
    attributes = {
        "frame": get_args(taps.Frame).index(sampling.frame),
        "nearest": sampling.nearest,
        "level_sizes": sum(sampling.level_sizes, ()) if sampling.level_sizes else -1,
        "level_points": sampling.level_points,
        "slopes": slopes,
    }
    return CustomCall(target, attributes)


def _samples_call(platform: Platform, points: Any, *others: Any, **params: Any) -> Kernel:
    is_shared = _shared_axes(points, others[-1], params["sampling"])
    return _call(
        "jaxops_sample_v2" if is_shared else "jaxops_sample_v1", platform, points, **params
    )


def _value_call(
    platform: Platform,
    points: Any,
    samples: Any,
    *factors: Any,
    image: Shape,
    sampling: Sampling,
    slopes: Slopes,
) -> Kernel:
    call = _call(
        "jaxops_sample_value_transpose_v1", platform, points, sampling=sampling, slopes=slopes
    )
    if isinstance(call, NoKernel):
        return call
    rank = _batch_rank(points, sampling=sampling)
    queries_and_points = list(points.shape[rank:-1])
    heads = queries_and_points.pop(1) if sampling.level_sizes else 1
    per_head = math.prod(queries_and_points)
    cells = sum(math.prod(side + 1 for side in level) for level in sampling.sides(image))
    if any(isinstance(n, int) and n >= 2**31 - 1 for n in (heads * per_head, heads * cells)):
        return NoKernel("2**31 points or cells in one image")
    if platform == "cpu":
        return CustomCall(call.target, {**call.attributes, "has_order": False})
    lines = native.cpu.sample_lines(
        heads=heads,
        points=per_head,
        cells=cells,
        channels=samples.shape[-1],
        corner_bytes=points.dtype.itemsize << points.shape[-1],
    )
    workspace = opaque_workspace(points.shape[:rank], lines)
    return CustomCall("jaxops_sample_value_transpose_v2", call.attributes, workspace)


_define = functools.partial(
    Op, batch_rank=_batch_rank, keeps_weak_type=False, lax_form_is_unbatched=True
)

# The operands are points, the factors if there are any, and the value.
sample = _define(
    "sample",
    result=_samples_type,
    lax_form=_samples_in_lax,
    lax_form_is_unbatched=False,
    custom_call=_samples_call,
)

# Points, samples, and the factors if there are any.
value_transpose = _define(
    "sample_value_transpose",
    result=lambda points, samples, *factors, image, sampling, slopes: (
        (
            *points.shape[: -sampling.point_rank - 1],
            *image,
            *sampling.image_and_channels(samples.shape)[1],
        ),
        samples.dtype,
    ),
    lax_form=lax_forms.value_transpose,
    custom_call=_value_call,
)

# Points, samples and the value.
factors_transpose = _define(
    "sample_factors_transpose",
    result=lambda points, samples, value, sampling, slopes: (
        (*points.shape[:-1], len(slopes)),
        points.dtype,
    ),
    lax_form=lax_forms.factors_transpose,
    custom_call=functools.partial(_call, "jaxops_sample_factors_transpose_v1"),
)


def _over_images(batcher: Batcher, operands: Any, dims: Any, **params: Any) -> jax.Array:
    """Points that are not mapped are not copied, if the new axis extends their run of ones."""
    *of_points, value = operands
    value = batcher.repeated(value, dims[-1])
    if all(dim is None for dim in dims[:-1]):
        shared = list(map(batcher.shared, of_points, dims[:-1]))
        last = max(_shared_axes(shared[0], value, params["sampling"]), default=0)
        if all(extent == 1 for extent in shared[0].shape[:last]):
            return sample(*shared, value, **params)
    return sample(*map(batcher.repeated, of_points, dims[:-1]), value, **params)


sample.def_items(items=slice(-1), shared=slice(-1, None), otherwise=_over_images)
factors_transpose.def_items(items=slice(-1), shared=slice(-1, None))


def _image_of(points: Any, value: Any, sampling: Sampling) -> Shape:
    return sampling.image_and_channels(
        type_of(value).shape[_batch_rank(type_of(points), sampling=sampling) :]
    )[0]


def _moves(points_dot: Any, slopes: Slopes, sampling: Sampling) -> list[tuple[int, int, int]]:
    """Each term and axis along which it changes, with the slope that says by how much."""
    if is_zero(points_dot) or sampling.nearest:
        return []
    axes = range(points_dot.shape[-1])
    pairs = (
        (term, axis) for term, slope in enumerate(slopes) for axis in axes if ~slope >> axis & 1
    )
    return [(term, axis, slopes[term] | 1 << axis) for term, axis in pairs]


def _where_finite(points: jax.Array, x: jax.Array) -> jax.Array:
    """A wild point's factor may be NaN too, and must not reach a gradient."""
    return jnp.where(jnp.isfinite(points).all(-1, keepdims=True), x, 0)


def _factors_tangent(
    primals: Sequence[Any], tangents: Sequence[Any], slopes: Slopes, sampling: Sampling
) -> tuple[jax.Array, Slopes] | None:
    """One set of factors and slopes for the change of both the points and the factors, if any."""
    (points, *factors), (points_dot, *factors_dot) = primals, tangents
    moves = _moves(points_dot, slopes, sampling)
    if not factors:
        return (points_dot, tuple(slope for _, _, slope in moves)) if moves else None
    if not moves:
        return None if is_zero(factors_dot[0]) else (factors_dot[0], slopes)
    parts: dict[int, list[jax.Array]] = {}
    if not is_zero(factors_dot[0]):
        for slope, factor_dot in zip(slopes, jnp.unstack(factors_dot[0], axis=-1), strict=True):
            parts.setdefault(slope, []).append(factor_dot)
    tame, steps = _where_finite(points, factors[0]), jnp.unstack(points_dot, axis=-1)
    for term, axis, slope in moves:
        parts.setdefault(slope, []).append(tame[..., term] * steps[axis])
    return jnp.stack([functools.reduce(lax.add, part) for part in parts.values()], -1), tuple(parts)


def _with_total(result: jax.Array, terms: Sequence[jax.Array]) -> tuple[jax.Array, Any]:
    return result, functools.reduce(lax.add, terms) if terms else zero_tangent(result)


@sample.def_jvp
def _sample_jvp(primals: Any, tangents: Any, *, slopes: Slopes, **params: Any) -> Any:
    (points, *factors, value), terms = primals, []
    if not is_zero(tangents[-1]):
        terms.append(sample(points, *factors, tangents[-1], slopes=slopes, **params))
    if moved := _factors_tangent(primals[:-1], tangents[:-1], slopes, params["sampling"]):
        terms.append(sample(points, moved[0], value, slopes=moved[1], **params))
    return _with_total(sample(*primals, slopes=slopes, **params), terms)


@value_transpose.def_jvp
def _value_jvp(primals: Any, tangents: Any, *, slopes: Slopes, **params: Any) -> Any:
    (points, samples, *factors), (points_dot, samples_dot, *factors_dot) = primals, tangents
    terms = []
    if not is_zero(samples_dot):
        terms.append(value_transpose(points, samples_dot, *factors, slopes=slopes, **params))
    changes = (points, *factors), (points_dot, *factors_dot)
    if moved := _factors_tangent(*changes, slopes, params["sampling"]):
        terms.append(value_transpose(points, samples, moved[0], slopes=moved[1], **params))
    return _with_total(value_transpose(*primals, slopes=slopes, **params), terms)


@factors_transpose.def_jvp
def _factors_jvp(primals: Any, tangents: Any, *, slopes: Slopes, **params: Any) -> Any:
    (points, samples, value), (points_dot, samples_dot, value_dot) = primals, tangents
    result, terms = factors_transpose(*primals, slopes=slopes, **params), []
    if not is_zero(samples_dot):
        terms.append(factors_transpose(points, samples_dot, value, slopes=slopes, **params))
    if not is_zero(value_dot):
        terms.append(factors_transpose(points, samples, value_dot, slopes=slopes, **params))
    if moves := _moves(points_dot, slopes, params["sampling"]):
        higher = tuple(dict.fromkeys(slope for _, _, slope in moves))
        rates = factors_transpose(*primals, slopes=higher, **params)
        steps = jnp.unstack(_where_finite(points, points_dot), axis=-1)
        changes = [jnp.zeros_like(result[..., 0])] * len(slopes)
        for term, axis, slope in moves:
            changes[term] = changes[term] + rates[..., higher.index(slope)] * steps[axis]
        terms.append(jnp.stack(changes, -1))
    return _with_total(result, terms)


@sample.def_transpose
def _sample_transpose(cotangent: jax.Array, points: Any, *others: Any, **params: Any) -> Any:
    *factors, value = others
    shared = _shared_axes(points, type_of(value), params["sampling"])
    batch = cotangent.shape[: _batch_rank(points, **params)]
    if not is_linear(value):
        sums = factors_transpose(*broadcast_to_batch(batch, points), cotangent, value, **params)
        return None, sums.sum(shared, keepdims=True), None
    points, *factors = broadcast_to_batch(batch, points, *factors)
    sums = value_transpose(
        points, cotangent, *factors, image=_image_of(points, value, params["sampling"]), **params
    )
    return *[None] * len(others), sums


@value_transpose.def_transpose
def _value_transpose(
    cotangent: jax.Array, points: Any, samples: Any, *factors: Any, image: Shape, **params: Any
) -> Any:
    if is_linear(samples):
        return None, sample(points, *factors, cotangent, **params), *[None] * len(factors)
    return None, None, factors_transpose(points, samples, cotangent, **params)


@factors_transpose.def_transpose
def _factors_transpose(
    cotangent: jax.Array, points: Any, samples: Any, value: Any, **params: Any
) -> Any:
    if is_linear(samples):
        return None, sample(points, cotangent, value, **params), None
    image = _image_of(points, value, params["sampling"])
    return None, None, value_transpose(points, samples, cotangent, image=image, **params)
