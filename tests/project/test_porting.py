"""The examples of docs/porting.md for ONNX, Scenic and Keras.

The packages of other extras are imported only inside the exhaustive tests.
"""

import doctest

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

import jaxops
from tests.manual import blocks
from tests.support import ROOT, python_output

PAGE = ROOT / "docs/porting.md"


def code_of(title):
    """The recipes of one section, since those of the whole page would import Keras."""
    section = PAGE.read_text().split(f"\n## {title}\n")[1].split("\n## ")[0]
    return "\n".join(block for block in blocks(PAGE, "python") if block in section)


SCENIC, KERAS = code_of("Scenic's Deformable DETR"), code_of("Keras models")


def defined(name, source):
    namespace = {"jnp": jnp}
    exec(source, namespace)
    return namespace[name]


def ordered(boxes):
    (session,) = [block for block in blocks(PAGE, "pycon") if "def ordered" in block]
    return defined("ordered", doctest.DocTestParser().get_examples(session)[0].source)(boxes)


def kept_by_onnx(boxes, scores, most, **attributes):
    """Rows of (class, box), for one image with `scores` of `[classes, n]`."""
    import onnxruntime
    from onnx import TensorProto, helper

    inputs = {
        "boxes": np.float32([boxes]),
        "scores": np.float32([scores]),
        "most": np.int64([most]),
        "iou_threshold": np.float32([0.5]),
        "score_threshold": np.float32([0.25]),
    }
    types = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in inputs.items()
    ]
    node = helper.make_node("NonMaxSuppression", list(inputs), ["kept"], **attributes)
    result = helper.make_tensor_value_info("kept", TensorProto.INT64, None)
    model = helper.make_model_gen_version(
        helper.make_graph([node], "nms", types, [result]),
        opset_imports=[helper.make_opsetid("", 11)],
    )
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    return session.run(None, inputs)[0][:, 1:].tolist()


def kept_by_jaxops(boxes, scores, most):
    indices, valid = jax.vmap(lambda row: jaxops.nms(boxes, row, most, score_threshold=0.25))(
        jnp.array(scores)
    )
    return np.column_stack([np.nonzero(valid)[0], indices[valid]]).tolist()


@pytest.mark.exhaustive
def test_the_flipped_box_of_the_page_in_onnx():
    boxes = [[0, 0, 4, 4], [4, 4, 0, 0], [6, 6, 8, 8]]
    assert kept_by_onnx(boxes, [[0.9, 0.8, 0.7]], 3) == [[0, 0], [0, 2]]


@pytest.mark.exhaustive
@pytest.mark.parametrize("most", [10, 200])
def test_ordered_corners_give_what_onnx_keeps(any_implementation, most):
    rng = np.random.default_rng(0)
    boxes, scores = rng.random((200, 4), "f"), rng.random((3, 200), "f")
    expected = kept_by_onnx(boxes, scores, most)
    assert kept_by_jaxops(ordered(boxes), scores, most) == expected
    assert kept_by_jaxops(boxes, scores, most) != expected


@pytest.mark.exhaustive
def test_onnx_does_not_order_boxes_that_are_given_by_their_centres():
    rng = np.random.default_rng(0)
    boxes, scores = np.float32(rng.uniform([0, 0, -1, -1], 2, (200, 4))), rng.random((1, 200), "f")
    corners = jaxops.convert_boxes(boxes, "cxcywh", "xyxy")
    expected = kept_by_onnx(boxes, scores, 200, center_point_box=1)
    assert kept_by_jaxops(corners, scores, 200) == expected
    assert kept_by_jaxops(ordered(corners), scores, 200) != expected


def attention_by_formula(value, level_sizes, locations, weights):
    """Scenic's conventions: centres at half-integers, zeros outside, and the points innermost.

    Every pixel is weighed by a triangle on each axis, so nothing is gathered.
    """
    points, start, total = locations.shape[-2], 0, 0
    for level, (h, w) in enumerate(level_sizes):
        pixels = value[:, start : start + h * w].reshape(len(value), h, w, *value.shape[2:])
        across, down = (
            jax.nn.relu(1 - abs(locations[..., level, :, axis, None] * n - 0.5 - np.arange(n)))
            for axis, n in enumerate((w, h))
        )
        shares = weights[..., level * points : (level + 1) * points]
        total += jnp.einsum(
            "bqhp,bqhpy,bqhpx,byxhd->bhqd", shares, down, across, pixels, precision="highest"
        )
        start += h * w
    return total


def test_scenics_attention(any_implementation):
    rng, sizes = np.random.default_rng(0), ((4, 6), (3, 2))
    value, weights = rng.standard_normal((2, 30, 3, 4), "f"), rng.random((2, 5, 3, 2 * 4), "f")
    locations = np.float32(rng.uniform(-0.3, 1.3, (2, 5, 3, 2, 4, 2)))
    cotangent = rng.standard_normal((2, 3, 5, 4), "f")

    def with_gradients(attend):
        result, pull_back = jax.vjp(
            lambda v, *rest: attend(v, sizes, *rest), value, locations, weights
        )
        return result, *pull_back(cotangent)

    found, expected = (
        jax.jit(with_gradients, static_argnums=0)(attend)
        for attend in (defined("scenic_attention", SCENIC), attention_by_formula)
    )
    for got, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(got, wanted, 1e-5, 2e-5)


@pytest.mark.parametrize("queries", [5, 9])
def test_scenics_matcher(any_implementation, queries):
    cost, counts = np.random.default_rng(0).random((6, queries, 5), "f"), np.arange(6)
    found = jax.jit(defined("scenic_matches", SCENIC))(cost, counts)
    for (rows, columns), matrix, count in zip(found.tolist(), cost, counts, strict=True):
        matched = linear_sum_assignment(matrix[:, : max(count, 1)].T)[1].tolist()
        spare = [row for row in range(queries) if row not in matched]
        assert rows == [*matched, *spare][:5] and columns == list(range(5))


AFTER_THE_EXPORTS = """
import numpy as np
import pytest
import tensorflow as tf

rng = np.random.default_rng(0)
given = [rng.random((3, 32, 32, 3), "f"), np.sort(32 * rng.random((3, 5, 4), "f"))]
np.savez("arrays.npz", *given, model.predict(given, verbose=0))

with pytest.raises((TypeError, ValueError), match="KerasTensor"):
    jaxops.roi_align(features, boxes, 7)
with pytest.raises(ValueError, match="Cannot serialize code with custom calls"):
    model.export("refused")
unchecked = {"native_serialization_disabled_checks": jaxops.export_checks()}
model.export("unchecked", jax2tf_kwargs=unchecked)
loaded = tf.saved_model.load("unchecked")
with pytest.raises(tf.errors.NotFoundError, match="No FFI handler registered"):
    loaded.serve(given)
"""

# The packages that an export must not need, and the code that loads it.
LOADERS = {
    ("jax", "jaxops"): """
import tensorflow as tf
loaded = tf.saved_model.load("saved_model")
run = loaded.serve
""",
    ("keras", "tensorflow"): """
import pathlib, jax, jaxops
loaded = jax.export.deserialize(bytearray(pathlib.Path("model.jax").read_bytes()))
assert "jaxops_roi_align" in loaded.mlir_module()
run = loaded.call
""",
}

COMPARISON = """
import numpy as np
*given, expected = np.load("arrays.npz").values()
for batch in (1, 3):
    np.testing.assert_allclose(run([x[:batch] for x in given]), expected[:batch], atol=1e-5)
"""


@pytest.mark.exhaustive
def test_exporting_a_keras_model(tmp_path):
    """Keras fixes its back end on import, and each export must load with packages hidden."""
    settings = {"KERAS_BACKEND": "jax", "KERAS_HOME": str(tmp_path), "JAX_PLATFORMS": "cpu"}
    settings["XLA_FLAGS"] = ""  # TensorFlow's XLA reads them too, and aborts on one that it lacks
    python_output("-c", KERAS + AFTER_THE_EXPORTS, cwd=tmp_path, **settings)
    for absent, loader in LOADERS.items():
        hide = f"import sys; sys.modules.update(dict.fromkeys({absent}))"
        python_output("-c", hide + loader + COMPARISON, cwd=tmp_path, **settings)
