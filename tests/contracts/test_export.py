import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

import jaxops
from jaxops._core import native
from tests import oracle
from tests.back_ends import LAX_FORM, exhaustive
from tests.catalog import BY_NAME, assert_close, for_each, looped
from tests.cuda_on_host import cuda_branch_on_host
from tests.lowering import reloaded
from tests.meshes import make_mesh
from tests.stored_exports import FOLDER
from tests.support import python_output, small_integers

PLATFORMS = ("cpu", "cuda", "tpu") if native.cuda else ("cpu", "tpu")


@for_each()
@pytest.mark.parametrize("name", [None, exhaustive(LAX_FORM)])
def test_one_export_for_any_batch_on_any_platform(entry, name):
    """For a TPU, the default implementation also lowers the `lax` form."""
    (size,) = jax.export.symbolic_shape("batch")
    types = [jax.ShapeDtypeStruct((size, *a.shape), a.dtype) for a in entry.arguments()]
    step = entry.with_gradient(jax.vmap)
    with jaxops.use_implementation(name):
        exported = reloaded(step, *types, platforms=PLATFORMS)
    assert ("jaxops_" in exported.mlir_module()) == (name is None)
    arguments = entry.arguments((3,))
    expected = jax.jit(step)(*arguments)
    assert_close(exported.call(*arguments), expected)
    assert_close(
        exported.call(*(a[:1] for a in arguments)), jax.tree.map(lambda a: a[:1], expected)
    )


@pytest.mark.parametrize("name", [None, "xla"])
def test_symbolic_batch_and_width_without_vmap(name):
    def model(x):
        x = jaxops.pad(jaxops.pad(x, (1, 2), "reflect"), (3, -1), value=2)
        return jaxops.strided_slice(x, 1, None, None, -2)

    def gradient(x):
        return jax.grad(lambda x: model(x).sum())(x)

    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 5, width"), "float32")
    with jaxops.use_implementation(name):
        exported = reloaded(lambda x: (model(x), gradient(x)), shape)
    x = small_integers((2, 5, 4))
    reflected = oracle.pad(x, [(0, 0), (0, 0), (1, 2)], "reflect")
    expected = oracle.pad(reflected, [(0, 0), (0, 0), (3, -1)], value=2)[:, ::-2]
    assert_close(exported.call(x), (expected, gradient(x)))


def pooled_with_gradient(features, boxes):
    def pool(features):
        each = jax.vmap(lambda box: jaxops.roi_align(features, box[None], 2))(boxes)
        return jaxops.roi_align(features, boxes, (3, 2)) + each[:, 0, :1]

    return pool(features), jax.grad(lambda f: (pool(f) ** 2).sum())(features)


def on_each_canvas(draw):
    return lambda *a: [draw(*a, (9, 11), output=o) for o in ("bool", "packed", "labels", "rle")]


def with_head_gradients(protos, coeffs, boxes):
    def total(protos, coeffs):
        windows = jaxops.box_windows(boxes, protos.shape[:2])
        masks = jaxops.assemble_masks(protos, coeffs, windows, activation="sigmoid")
        return jaxops.mask_bce(protos, coeffs, windows, masks > 0.5).sum() + masks.sum()

    return jax.value_and_grad(total, (0, 1))(protos, coeffs)


def with_resize_gradients(x):
    def total(x):
        h, w = x.shape[1:3]
        parts = [
            jaxops.interpolate(x, scale_factor=(2, 1.5), mode="nearest"),
            jaxops.interpolate(x, (w, 3), mode="bilinear", antialias=True),
            jaxops.interpolate(x, (2, h + 1, 9), mode="trilinear", align_corners=True),
            jaxops.interpolate(x, (h, 5), mode="area", image_size=(4, 5)),
        ]
        return sum((part**2).mean() for part in parts)

    return jax.value_and_grad(total)(x)


def found_objects(x):
    found = jaxops.connected_components(jaxops.remove_small_components(x > 0, 2, 4), 6)
    measures = jaxops.measure_labels(found.labels, x.shape[0])
    return found, measures, jaxops.distance_transform(x > -6, rank=3, spacing=(1, 2, 3))


def annotated(vertices):
    masks, runs = (jaxops.draw_polygons(vertices, (5, 6), output=o) for o in ("bool", "rle"))
    overlaps = [jaxops.mask_iou(a, b) for a in (masks, runs) for b in (masks, runs)]
    kept = jaxops.nms_by_overlap(overlaps[0], vertices[:, 0, 0], 3)
    return overlaps, kept, jaxops.decode_rle(runs, (5, 7)), runs.windows()


OF_ANY_SIZE = {
    "roi_align": (pooled_with_gradient, "h, w, c", "n, 4"),
    "roi_align of a stack": (
        lambda f, b: jaxops.roi_align(
            f, b, 2, image_index=jnp.arange(b.shape[0]), image_size=(4, 6)
        ),
        "m, h, w, c",
        "n, 4",
    ),
    "grid_sample": (
        jax.value_and_grad(lambda x, g: jaxops.grid_sample(x, g / 7).sum(), (0, 1)),
        "m, h, w, c",
        "m, n, 2",
    ),
    "deformable_attention": (
        jax.value_and_grad(
            lambda v, p, w: jaxops.deformable_attention(v, [(2, 3)], p / 9, w).sum(), (0, 1, 2)
        ),
        "6, m, c",
        "n, m, 1, 3, 2",
        "n, m, 1, 3",
    ),
    "interpolate": (with_resize_gradients, "m, h, w, c"),
    "annotations": (annotated, "n, m, 2"),
    "mask_iou": (lambda x: jaxops.mask_iou(x > 0, x > 1), "n, h, w"),
    "objects": (found_objects, "m, h, w"),
    "linear_assignment": (jaxops.linear_assignment, "m, n, h"),
    "nms": (lambda b, s: [jaxops.nms(b, x, 4) for x in (s, s.astype("int32"))], "n, 4", "n"),
    "paste_masks": (on_each_canvas(jaxops.paste_masks), "n, h, w", "n, 4"),
    "decode_masks": (
        on_each_canvas(lambda p, c, b, *a, **k: jaxops.decode_masks(p, c, jnp.int32(b), *a, **k)),
        "h, w, c",
        "n, c",
        "n, 4",
    ),
    "encode_rle": (lambda m: jaxops.encode_rle(m > 0).take([0, -1]), "n, 6, 7"),
    "mask head": (with_head_gradients, "h, w, c", "n, c", "n, 4"),
    "crop": (lambda m, b: (jaxops.crop(m, b), jaxops.mask_windows(m)), "h, w, n", "n, 4"),
    "boxes": (
        lambda a, b: (jaxops.box_iou(a, b, kind="giou"), jaxops.pyramid_levels(a)),
        "n, 4",
        "m, 4",
    ),
}


@pytest.mark.parametrize("name", [None, exhaustive(LAX_FORM)])
@pytest.mark.parametrize("case", OF_ANY_SIZE)
def test_symbolic_counts_and_sides(case, name):
    (function, *shapes), scope = OF_ANY_SIZE[case], jax.export.SymbolicScope()
    shapes = [jax.export.symbolic_shape(shape, scope=scope) for shape in shapes]
    with jaxops.use_implementation(name):
        types = [jax.ShapeDtypeStruct(s, "float32") for s in shapes]
        exported = reloaded(function, *types, platforms=PLATFORMS)
    sizes = {"h": 6, "w": 7, "c": 2, "n": 5, "m": 3}
    arguments = [small_integers([sizes.get(str(n), n) for n in shape]) for shape in shapes]
    boxes = np.float32([[0, 0, 4, 4], [1, 1, 5, 3], [2, 0, 10, 8], [0, 0, 4, 2], [3, 3, 4, 4]])
    arguments = [boxes[: len(a)] if a.shape[-1] == 4 else a for a in arguments]
    assert_close(exported.call(*arguments), jax.jit(function)(*arguments))


def test_a_stored_vjp():
    entry = BY_NAME["mode_pad"]
    (x,) = entry.arguments()
    exported = reloaded(entry.function, x, vjp_order=1)
    assert_close(jax.grad(lambda x: (exported.call(x) ** 2).sum())(x), entry.gradient(x))


@for_each(lambda entry: len(entry.makers) > 1)
def test_exported_for_one_device_and_run_on_four(entry):
    in_axes = (None, *[0] * (len(entry.makers) - 1))
    first, *rest = entry.arguments((4,))
    exported = reloaded(jax.vmap(entry.function, in_axes), first[0], *rest, platforms=["cpu"])
    sharded = jax.device_put(rest, NamedSharding(make_mesh("auto"), P("data")))
    assert_close(
        jax.jit(exported.call)(first[0], *sharded),
        looped(entry.reference, in_axes, [first[0], *rest]),
    )


@pytest.mark.parametrize(
    "target", sorted({*native.cpu.handlers, *(p.stem for p in FOLDER.iterdir())})
)
def test_stored_exports_still_run(kernel, target):
    with np.load(FOLDER / f"{target}.npz") as stored:
        exported = jax.export.deserialize(bytearray(stored["export"]))
        inputs, results = (
            [stored[k] for k in sorted(stored) if k.startswith(s)] for s in ("input", "result")
        )
    assert f"@{target}(" in exported.mlir_module()
    if kernel == "cuda_on_host":
        exported = cuda_branch_on_host(exported)
    assert_close(exported.call(*inputs), results)


def test_the_persistent_compilation_cache(tmp_path):
    script = """
import jax, jaxops, numpy as np
hits = []
jax.monitoring.register_event_listener(lambda event, **_: hits.append(event.endswith("cache_hits")))
print(jax.jit(lambda x: jaxops.pad(x, (2, 1), "wrap"))(np.arange(3)), sum(hits))
"""
    settings = {
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    assert python_output("-c", script, **settings) == "[1 2 0 1 2 0] 0\n"
    assert python_output("-c", script, **settings) == "[1 2 0 1 2 0] 1\n"
