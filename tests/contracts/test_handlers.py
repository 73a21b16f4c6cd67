"""Handlers trust nothing: these call the targets directly, as a damaged export would.

All back ends share the planners, so most of these calls need no XLA.
"""

import functools
from unittest import mock

import jax
import numpy as np
import pytest

from jaxops._core import native
from tests.catalog import ENTRIES, ONLY_STORED
from tests.cuda_on_host import PREFIX, lowered_as_for_cuda, using
from tests.direct_calls import refusal

F32, I32 = "float32", "int32"
PROTOS, COEFFS, WINDOWS, MASKS = ((4, 5, 3), F32), ((2, 3), F32), ((2, 4), I32), ((2, 4, 5), F32)
LOSS, LOSSES = [PROTOS, COEFFS, WINDOWS, ((4, 5), I32), ((2,), I32)], ((2,), F32)
MAP = {"start": [0, -1], "step": [1, 1], "dilation": [1, 1], "trim_before": [0, 0],
       "trim_after": [0, 0], "traced": [0, 0], "mode": [1]}  # fmt: skip

# The operands, results and attributes of valid calls. Other targets get theirs from the catalogue.
VALID = {
    "crop": ([MASKS, WINDOWS], [MASKS], {"layout": [0]}),
    "remap": ([((3, 4), F32), ((), F32)], [((3, 6), F32)], {**MAP, "has_fill": [1]}),
    "fold": ([((3, 6), F32)], [((3, 4), F32)], MAP),
    "update": (
        [((3, 4), F32), ((3, 2), F32)],
        [((3, 4), F32)],
        {"start": [0, 1], "step": [1, 2], "size": [-1, 2]},
    ),
    "assemble": ([PROTOS, COEFFS, WINDOWS], [MASKS], {"layout": [0], "sigmoid": [0]}),
    "assemble_protos_transpose": ([MASKS, COEFFS, WINDOWS], [PROTOS], {"layout": [0]}),
    "assemble_coeffs_transpose": (
        [MASKS, PROTOS, WINDOWS],
        [COEFFS, ((1, 2, 3), F32)],
        {"layout": [0]},
    ),
    "mask_bce": (LOSS, [LOSSES, ((1, 2), F32)], {}),
    "mask_bce_tangent": ([*LOSS, PROTOS, COEFFS], [LOSSES, ((1, 2), F32)], {}),
    "mask_bce_gradient": ([*LOSS, LOSSES], [PROTOS, COEFFS, ((1, 2, 3), F32)], {}),
    "decode": (
        [PROTOS, COEFFS, WINDOWS, ((4,), F32)],
        [((2, 8, 9), "bool")],
        {"size": [8, 9], "crop_before": [1], "sigmoid": [0], "output": [0], "threshold": 0.0},
    ),
    "nms_v2": (
        [((2, 4), F32), ((2,), F32), ((), F32), ((), F32)],
        [((3,), I32), ((3,), "bool"), ((38, 128), I32)],
        {"has_classes": [0], "has_order": [0]},
    ),
}

# The last result of each is scratch memory of any shape.
OPAQUE = [
    "nms_v3",
    "roi_align_transpose_v3",
    "sample_value_transpose_v2",
    "interpolate",
    "interpolate_transpose",
    "components",
    "measure",
    "distance",
    "mask_iou",
]
ANY_SCRATCH = ["nms_v2", *OPAQUE]

FREE_EXTENTS = {name: free for entry in ENTRIES for name, free in entry.free_extents.items()}

NAMES = [target.removeprefix("jaxops_").removesuffix("_v1") for target in native.cpu.handlers]


@functools.cache
def catalogue_calls():
    calls, ffi_lowering = {}, jax.ffi.ffi_lowering

    def recording(target, **options):
        def rule(ctx, *operands, **attributes):
            types = ([(a.shape, a.dtype) for a in side] for side in (ctx.avals_in, ctx.avals_out))
            calls.setdefault(target, (*types, attributes))
            return ffi_lowering(target, **options)(ctx, *operands, **attributes)

        return rule

    def lower(function, arguments):
        jax.jit(lambda *a: function(*a)).lower(*arguments)

    with mock.patch.object(jax.ffi, "ffi_lowering", recording), using("ffi"):
        for entry in ENTRIES:
            with lowered_as_for_cuda():
                for function in entry.programs():
                    lower(function, entry.arguments())
                # A large batch may take another target, and so may the CPU.
                lower(jax.vmap(entry.function), entry.arguments((128,)))
            for function in entry.programs():
                lower(function, entry.arguments())
    return calls


def target_of(name):
    return f"jaxops_{name}" + "_v1" * (f"jaxops_{name}_v1" in native.cpu.handlers)


def call(kernel, name, operands, results, attributes):
    target = PREFIX * (kernel == "cuda_on_host") + target_of(name)
    function = jax.ffi.ffi_call(target, [jax.ShapeDtypeStruct(*result) for result in results])
    attributes = {
        k: np.array(v, np.int64) if isinstance(v, list) else v for k, v in attributes.items()
    }
    arrays = [np.zeros(shape, jax.numpy.dtype(dtype)) for shape, dtype in operands]
    return jax.block_until_ready(function(*arrays, **attributes))


def assert_refused(kernel, name, *arguments, cause=""):
    with pytest.raises(
        (jax.errors.JaxRuntimeError, ValueError), match=f"{target_of(name)}: .*{cause}"
    ):
        call(kernel, name, *arguments)


def valid_call(name):
    return VALID.get(name) or catalogue_calls()[target_of(name)]


def refusal_with(name, place, buffer, given):
    """Of the call `given`, with one buffer replaced."""
    operands, results, attributes = given
    buffers = [*operands, *results]
    buffers[place] = buffer
    return refusal(target_of(name), buffers[: len(operands)], buffers[len(operands) :], attributes)


def test_the_catalogue_reaches_every_target_in_use():
    assert set(catalogue_calls()) == set(native.cpu.handlers) - ONLY_STORED


@pytest.mark.parametrize("name", OPAQUE)
def test_an_opaque_workspace_needs_only_enough_bytes(kernel, name):
    operands, (*results, (shape, dtype)), attributes = catalogue_calls()[target_of(name)]
    call(kernel, name, operands, [*results, ((np.prod(shape) + 3,), dtype)], attributes)
    assert_refused(kernel, name, operands, [*results, ((2, 16), dtype)], attributes, cause="enough")


def test_a_handler_refuses_what_it_cannot_show_to_a_planner(kernel):
    """All targets share this conversion from XLA's types."""
    operands, results, attributes = VALID["decode"]
    assert not call(kernel, "decode", operands, results, attributes)[0].any()
    packed = [(PROTOS[0], "int4"), *operands[1:]]
    assert_refused(kernel, "decode", packed, results, attributes, cause="bytes wide")
    for key, wrong in [("size", 8.0), ("threshold", [0])]:
        others = {k: v for k, v in attributes.items() if k != key}
        for changed in others, {**others, key: wrong}:
            assert_refused(kernel, "decode", operands, results, changed, cause=key)


@pytest.mark.cuda_on_host
@pytest.mark.parametrize("name", NAMES)
def test_each_buffer_and_attribute_is_checked(name):
    target, given = target_of(name), valid_call(name)
    operands, results, attributes = given
    assert refusal(target, *given) is None
    buffers = [*operands, *results]
    for place, (shape, dtype) in enumerate(buffers):
        is_scratch = name in ANY_SCRATCH and place == len(buffers) - 1
        assert is_scratch or refusal_with(name, place, ((*shape, 7, 1), dtype), given)
        assert refusal_with(name, place, (shape, "complex64"), given)
    assert refusal(target, [], results, attributes)
    assert refusal(target, [*operands, ((), F32)], results, attributes)
    assert refusal(target, operands, [*results, ((1,), F32)], attributes)
    for key in attributes:
        others = {k: v for k, v in attributes.items() if k != key}
        for changed in others, {**others, key: [0] * 9}:
            assert key in refusal(target, operands, results, changed)


@pytest.mark.cuda_on_host
@pytest.mark.parametrize("name", NAMES)
def test_each_extent_is_checked_unless_it_is_free(name):
    operands, results, attributes = valid_call(name)
    if name in OPAQUE:
        results = [*results[:-1], ((4096, 16), "uint8")]
    accepted = {}
    for place, (shape, dtype) in enumerate([*operands, *results]):
        for axis in range(-len(shape), 0):
            longer = [*shape]
            longer[axis] += 1
            if not refusal_with(name, place, (longer, dtype), (operands, results, attributes)):
                accepted.setdefault(place, []).append(axis)
    assert accepted == FREE_EXTENTS.get(name, {})


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("crop", {"layout": [2]}, "layout"),
        ("remap", {"mode": [5]}, "mode"),
        ("remap", {"start": [0, 2**63 - 1]}, "at most 2\\^59"),
        ("remap", {"mode": [0], "step": [1, 2**59]}, "too large"),
        ("remap", {"mode": [0], "dilation": [1, 2**59]}, "too large"),
        ("remap", {"dilation": [1, 0]}, "dilation"),
        ("remap", {"step": [1, 2]}, "only constant mode"),
        ("remap", {"step": [0, 1]}, "step of 0"),
        ("remap", {"trim_before": [0, -1]}, "trims"),
        ("remap", {"trim_after": [0, 5]}, "trims"),
        ("remap", {"trim_after": [0, 4]}, "empty axis"),
        ("remap", {"traced": [0, 1]}, "one start operand"),
        ("fold", {"mode": [0], "step": [1, -1]}, "no strides"),
        ("update", {"start": [0, 2]}, "inside the operand"),
        ("update", {"step": [1, -2]}, "inside the operand"),
        ("update", {"step": [1, 0]}, "steps zero"),
        ("update", {"size": [-2, 2]}, "negative"),
        ("interpolate", {"filter": [4], "antialias": [1]}, "linear or a cubic"),
        ("interpolate", {"antialias": [1], "align_corners": [1]}, "exclude each other"),
        ("interpolate", {"ratios": [1, 0, 0, 0]}, "pairs of zeros"),
        ("interpolate", {"ratios": [1, 2**25, 0, 0]}, "up to 2\\^24"),
        ("interpolate", {"ratios": [3, 1, 0, 0], "filter": [3], "antialias": [1]}, "agree"),
        ("polygons", {"size": [6, 2**23 + 1]}, "at most 2\\^23"),
        ("components", {"connectivity": [5]}, "4, 8, 6, 18 or 26"),
        ("decode", {"size": [8, 2**31]}, "image side"),
        ("decode", {"size": [-8, 9]}, "negative"),
        ("decode", {"output": [1]}, "dtype and shape"),
        ("decode", {"threshold": -1.0}, "threshold"),
    ],
)
def test_attribute_values_are_checked(name, changes, cause):
    operands, results, attributes = valid_call(name)
    assert_refused("ffi", name, operands, results, {**attributes, **changes}, cause=cause)
