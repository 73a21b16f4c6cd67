"""A bad value or shape is a ValueError and a wrong kind of argument a TypeError, at trace time."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops

X, BYTES = np.ones((3, 4), np.float32), np.ones(3, np.uint8)
MASKS, WINDOWS = np.ones((2, 3, 4), np.float32), [[0, 0, 1, 1]] * 2
HEAD, IDS = (
    (np.ones((3, 4, 5), np.float32), np.ones((2, 5), np.float32), WINDOWS),
    np.ones((3, 4), int),
)
TRACED = object()

CASES = [
    ("crop_windows", (X, WINDOWS), {}, ValueError, r"\[..., n, h, w\], got \(3, 4\)"),
    ("crop_windows", (MASKS, WINDOWS[:1]), {}, ValueError, r"\(2, 4\), got \(1, 4\)"),
    ("crop_windows", (MASKS, [[0, 0, 1]] * 2), {}, ValueError, r"\[..., n, 4\], got \(2, 3\)"),
    ("crop_windows", (MASKS, [[0, 0, 1, 1], [0]]), {}, ValueError, "rectangular"),
    ("crop_windows", (MASKS, np.ones((2, 4))), {}, TypeError, "integers.*box_windows"),
    ("crop_windows", (MASKS, None), {}, TypeError, "real numbers, got None"),
    ("crop_windows", (MASKS.tolist(), WINDOWS), {}, TypeError, "JAX or NumPy array"),
    ("crop_windows", (MASKS, WINDOWS), {"layout": "NWH"}, ValueError, "'NHW', 'HWN', got 'NWH'"),
    ("crop_windows", (MASKS, WINDOWS), {"implementation": "cuda"}, ValueError, "'ffi', 'xla'"),
    ("crop", (MASKS, WINDOWS), {}, ValueError, r"boxes of shape \(4, 4\), got \(2, 4\)"),
    ("box_windows", (WINDOWS, 5), {}, ValueError, "height, width"),
    ("box_windows", (WINDOWS, (5, -1)), {}, ValueError, r"got \(5, -1\)"),
    ("box_windows", (WINDOWS, (5, TRACED)), {}, TypeError, "static, got a traced"),
    ("box_mask", (WINDOWS, (5, 5), [1, 2]), {}, ValueError, "padding must be a scalar"),
    ("sanitize_coordinates", (X, BYTES, 5), {}, ValueError, "broadcast"),
    ("sanitize_coordinates", (X, X, 5, 0.5), {}, TypeError, "padding must hold integers"),
    ("pad", (X, (1, 1, 1)), {}, ValueError, "two integers for each"),
    ("pad", (X, [1]), {}, ValueError, "two integers for each"),
    ("pad", (X, 1.0), {}, TypeError, "integer, got 1.0"),
    ("pad", (X, TRACED), {}, TypeError, "static"),
    ("pad", (X, [(1, 2, 3)]), {}, ValueError, "before, after"),
    ("pad", (X, range(10**30)), {}, ValueError, "at most 1024 items"),
    ("pad", (X, (1,) * 6), {}, ValueError, "at most 2 axes"),
    ("pad", (X, [(1, 1)] * 3), {}, ValueError, "each of 2 axes, or one for all, got 3"),
    ("pad", (X, [(1, 1), (1, 2, 3)]), {}, ValueError, "before, after"),
    ("pad", (X, {1: (1, 1), -1: (2, 2)}), {}, ValueError, "repeat"),
    ("pad", (X, {2: (1, 1)}), {}, ValueError, r"\[-2, 2\)"),
    ("pad", (X, (1.0, 1)), {}, TypeError, "integer, got 1.0"),
    ("pad", (X, (TRACED, 1)), {}, TypeError, "static"),
    ("pad", (X, (-3, -2)), {}, ValueError, r"got \(-3, -2\) on axis 1 of size 4"),
    ("pad", (X, (-4, 2), "circular"), {}, ValueError, "an element to repeat"),
    ("pad", (X[:, :0], (1, 0), "reflect"), {}, ValueError, "an element to repeat"),
    ("pad", (X, (1, 1), "mirror"), {}, ValueError, "mode must be one of"),
    ("pad", (X, (1, 1), 0), {}, TypeError, "mode must be one of"),
    ("pad", (X, (2**40,) * 4), {}, ValueError, r"at most 2\*\*59 bytes"),
    ("pad", (X, (2**63, 0), "wrap"), {}, ValueError, r"at most 2\*\*59 bytes"),
    ("pad", (BYTES, (1, 1)), {"value": 300}, ValueError, "fit dtype uint8, got 300"),
    ("pad", (BYTES, (1, 1)), {"value": -1}, ValueError, "fit dtype uint8"),
    ("pad", (BYTES, (1, 1)), {"value": 2**80}, ValueError, "fit dtype uint8"),
    ("pad", (BYTES, (1, 1)), {"value": float("nan")}, ValueError, "fit dtype uint8, got nan"),
    ("pad", (X, (1, 1)), {"value": [1, 2]}, ValueError, "scalar"),
    ("pad", (X, (1, 1)), {"value": "0"}, TypeError, "a number"),
    ("pad", (X, (1, 1)), {"value": 1j}, TypeError, "real"),
    ("constant_pad3d", (X, 1), {}, ValueError, "NCDHW or CDHW"),
    ("constant_pad2d", (MASKS, [1, 1]), {}, ValueError, "1 or 4 integers"),
    ("constant_pad1d", (X, 1), {"data_format": "NCHW"}, ValueError, "'NCL', 'NLC'"),
    ("strided_slice", (X, [0], [0], [3], [0]), {}, ValueError, "stride must not be zero"),
    ("strided_slice", (X, [0, -2], [0, 0], [1, 1]), {}, ValueError, "repeat"),
    ("strided_slice", (X, [0, 1], [0], [1, 1]), {}, ValueError, "one length"),
    ("strided_slice", (X, [0], [TRACED], [3]), {}, TypeError, "padded_slice takes traced starts"),
    ("strided_slice", (X, [0], [0.5], [3]), {}, TypeError, "integer"),
    ("strided_slice", ([X, X], [1], [0], [1]), {}, ValueError, r"axes=\[0\]"),
    ("slice", (X, [(0, 1)]), {}, ValueError, "start, stop, step"),
    ("slice", (X, (0, 1, 1)), {}, TypeError, "start, stop, step"),
    ("slice", (X, [(0, 1, 1)] * 3), {}, ValueError, "at most 2 slices"),
    ("slice_update", (X, BYTES, 1, 0, 2), {}, ValueError, r"shape \(3, 2\), got \(3,\)"),
    ("slice", (X, [range(2, 8, 2)]), {}, TypeError, r"or a slice, got range\(2, 8, 2\)"),
    ("slice", (X, [range(2)]), {}, TypeError, "or a slice, got range"),
    ("slice", (X, range(0)), {}, TypeError, "or a slice, got range"),
    ("strided_slice", (X, [0], [range(2)], [3]), {}, TypeError, "integer, got range"),
    ("slice_update", (X, [1, [2]], 1, 0, 2), {}, ValueError, "rectangular"),
    ("slice_update", (X, [TRACED, [2]], 1, 0, 2), {}, ValueError, "rectangular"),
    ("slice_update", (X, [TRACED, None], 1, 0, 2), {}, TypeError, "a number"),
    ("slice_update", (BYTES, [TRACED, 256], 0, 0, 2), {}, ValueError, "fit dtype uint8, got 256"),
    ("slice_update", (X, MASKS, 0, 0, 3), {}, ValueError, "broadcast"),
    ("slice_update", (BYTES, 256, 0, 0, 2), {}, ValueError, "fit dtype uint8"),
    ("padded_slice", (X, 0, TRACED), {}, TypeError, "sizes must be static"),
    ("padded_slice", (X, 0, -1), {}, ValueError, "from 0 up"),
    ("padded_slice", (X, 0.5, 1), {}, TypeError, "starts must hold integers"),
    ("padded_slice", (X, [0], [1, 1]), {}, ValueError, "one length"),
    ("padded_slice", (X, jnp.zeros((2, 2), int), [1, 1]), {}, ValueError, "use vmap"),
    ("padded_slice", (X[:0], 0, 1, 0), {"mode": "edge"}, ValueError, "an element to repeat"),
    ("padded_slice", (X, [0, 0], [2**40] * 2), {}, ValueError, r"at most 2\*\*59 bytes"),
    ("chunk", (X, 0), {}, ValueError, "at least 1"),
    ("chunk", (X, TRACED), {}, TypeError, "static"),
    ("chunk", (X, 2), {"rule": "even"}, ValueError, "rule must be one of"),
    ("chunk", (X, 10**9), {}, ValueError, r"at most 2\*\*20 pieces, got 1000000000"),
    ("chunk", (X, 2**20 + 1), {"rule": "balanced"}, ValueError, r"at most 2\*\*20 pieces"),
    ("chunk", (X[:0], 10**9), {"rule": "ceil"}, ValueError, r"at most 2\*\*20 pieces"),
    ("unsqueeze", (X, range(10**12)), {}, ValueError, "at most 1024 items"),
    ("squeeze", (X, 0), {}, ValueError, "size 1"),
    ("unsqueeze", (X, [0, -4]), {}, ValueError, "repeat"),
    ("assemble_masks", (MASKS, *HEAD[1:]), {}, ValueError, "same batch axes and k"),
    ("assemble_masks", (np.int32(HEAD[0]), *HEAD[1:]), {}, TypeError, "got int32"),
    ("assemble_masks", HEAD, {"activation": "relu"}, ValueError, "None, 'sigmoid'"),
    ("mask_bce", (*HEAD, IDS), {}, ValueError, "needs target_index"),
    ("mask_bce", (*HEAD, X, [0, 1]), {}, TypeError, "id map must hold integers"),
    ("mask_bce", (*HEAD, IDS.T, [0, 1]), {}, ValueError, "at the size of protos"),
    ("mask_bce", (*HEAD, IDS, [0]), {}, ValueError, r"shape \(2,\), got \(1,\)"),
    ("mask_bce", (*HEAD, IDS, [0, 2**32]), {}, ValueError, "target_index must fit dtype int32"),
    ("mask_bce", (*HEAD, IDS, [TRACED, 2**32]), {}, ValueError, "target_index must fit dtype"),
    ("mask_bce", (*HEAD, IDS, [TRACED, 0.5]), {}, TypeError, "target_index must hold integers"),
    ("mask_bce", (*HEAD, IDS, 1), {}, ValueError, r"shape \(2,\), got \(\)"),
    ("mask_bce", (*HEAD, IDS * 2**32, [0, 1]), {}, ValueError, "targets must fit dtype int32"),
    ("decode_masks", (*HEAD, (8, 8)), {"crop": "before", "threshold": -1}, ValueError, "negative"),
    ("decode_masks", (*HEAD, (8, 8)), {"threshold": TRACED}, TypeError, "static"),
    ("decode_masks", (*HEAD, (8, 8)), {"source": [0, 1]}, ValueError, "source must have shape"),
    ("decode_masks", (*HEAD, (8, 8)), {"output": "runs"}, ValueError, "output must be one of"),
    ("decode_masks", (*HEAD, (2**30, 2**30)), {}, ValueError, r"at most 2\*\*59 bytes"),
    ("decode_masks", (HEAD[0][:0], *HEAD[1:], (8, 8)), {}, ValueError, "a pixel to resize"),
    ("decode_masks", (*HEAD, (8, 8)), {"max_runs": 9}, ValueError, 'goes with output="rle"'),
    ("decode_masks", (*HEAD, (2**16, 2**15)), {"output": "rle"}, ValueError, "must fit int32"),
    ("decode_masks", (*HEAD, (8, 8)), {"image_size": (4, 4, 3)}, ValueError, r"shape \(2,\)"),
    ("decode_masks", (*HEAD, (8, 8)), {"image_size": (4, -4)}, ValueError, "not be negative"),
    ("decode_masks", (*HEAD, (8, 8)), {"image_size": (4.5, 4)}, TypeError, "must hold integers"),
    ("paste_masks", (X, WINDOWS, (8, 8)), {}, ValueError, r"\[..., n, mh, mw\]"),
    ("paste_masks", (MASKS, WINDOWS[:1], (8, 8)), {}, ValueError, "one box for each mask"),
    ("paste_masks", (MASKS, WINDOWS, (8, TRACED)), {}, TypeError, "static"),
    ("paste_masks", (MASKS, WINDOWS, (8, 8)), {"threshold": 0}, ValueError, "positive"),
    ("paste_masks", (MASKS, WINDOWS, (8, 8)), {"threshold": np.nan}, ValueError, "positive"),
    ("paste_masks", (MASKS * 1j, WINDOWS, (8, 8)), {}, TypeError, "real"),
    ("encode_rle", (MASKS,), {}, TypeError, "bool or integers"),
    ("encode_rle", (IDS,), {}, ValueError, r"\[..., n, H, W\]"),
    ("encode_rle", (IDS[None],), {"max_runs": 0}, ValueError, "max_runs must be positive"),
    ("nms", (WINDOWS, [1], 2), {}, ValueError, r"scores must have shape \(2,\)"),
    ("nms", (WINDOWS, [1, 2], TRACED), {}, TypeError, "max_output must be static"),
    ("nms", (WINDOWS, [1, 2], -1), {}, ValueError, "from 0 to"),
    ("nms", (WINDOWS, [1, 2], 2), {"classes": [0.0, 1.0]}, TypeError, "classes must hold integers"),
    ("nms", (WINDOWS, [1, 2], 2), {"iou_threshold": [0.5] * 2}, ValueError, "must be a scalar"),
    ("use_implementation", ("fast",), {}, ValueError, "got 'fast'"),
]


@pytest.mark.parametrize(("name", "arguments", "options", "error", "message"), CASES)
def test_the_message_names_the_function_and_the_cause(name, arguments, options, error, message):
    def call(traced):
        given = jax.tree.map(lambda leaf: traced if leaf is TRACED else leaf, (arguments, options))
        return getattr(jaxops, name)(*given[0], **given[1])

    with pytest.raises(error, match=f"^{name}: .*{message}"):
        jax.eval_shape(call, 1)


def test_vmap_cannot_overflow_a_size():
    grow = jax.vmap(lambda x: jaxops.pad(x, (2**50, 0)))
    with pytest.raises(ValueError, match=r"at most 2\*\*59 bytes"):
        jax.eval_shape(grow, jax.ShapeDtypeStruct((2**20, 1), "uint8"))
