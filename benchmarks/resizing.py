"""`interpolate` and its gradient, alone and in a training step."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from torch.nn import functional

import jaxops
from benchmarks.engines import channels_first, channels_last, engines
from benchmarks.peers import Settings, on_cpu, small_integers, torch_backward
from benchmarks.timing import Contender, Workload, all_implementations, both_implementations, jitted
from jaxops.typing import ResizeMode


class Resize(NamedTuple):
    shape: tuple[int, int, int, int]
    size: tuple[int, int]
    mode: ResizeMode = "bilinear"
    antialias: bool = False

    def __str__(self) -> str:
        sides = ("x".join(map(str, sides)) for sides in (self.shape[1:], self.size))
        return (
            f"{self.shape[0]} of {' to '.join(sides)}, {self.mode}"
            + ", antialiased" * self.antialias
        )

    def ours(self, images: jax.Array) -> jax.Array:
        return jaxops.interpolate(images, self.size, mode=self.mode, antialias=self.antialias)

    def with_jax_image(self, images: jax.Array) -> jax.Array:
        shape = (len(images), *self.size, images.shape[-1])
        method = self.mode.removesuffix("-exact")
        return jax.image.resize(images.astype("float32"), shape, method, self.antialias)

    def with_torch(self, planes: Any) -> Any:
        return functional.interpolate(planes, self.size, mode=self.mode, antialias=self.antialias)

    def with_takes(self, images: jax.Array) -> jax.Array:
        """Bilinear, with two `take`s on each axis."""
        for axis, count in enumerate(self.size, 1):
            n = images.shape[axis]
            u = np.maximum((np.arange(count) + 0.5) * n / count - 0.5, 0)
            low, high = (jnp.take(images, np.int32(u + k), axis, mode="clip") for k in (0, 1))
            share = (u % 1).astype("float32").reshape(-1, *[1] * (3 - axis))
            images = low * (1 - share) + high * share
        return images

    def jax_forms(self) -> dict[str, Callable[[jax.Array], jax.Array]]:
        has_takes = self.mode == "bilinear" and not self.antialias
        return {"jax.image": self.with_jax_image} | (
            {"hand-written": self.with_takes} if has_takes else {}
        )

    def with_opencv(self, images: np.ndarray) -> np.ndarray:
        import cv2

        flag = cv2.INTER_LINEAR if self.mode == "bilinear" else cv2.INTER_NEAREST_EXACT
        resized = np.empty((len(images), *self.size, images.shape[-1]), images.dtype)
        for image, into in zip(images, resized, strict=True):
            cv2.resize(image, self.size[::-1], into, interpolation=flag)
        return resized


def _opencv(resize: Resize, images: np.ndarray) -> dict[str, Contender]:
    """It has no antialiased filter, and takes at most 128 channels."""
    if resize.antialias or images.shape[-1] > 128:
        return {}
    return on_cpu("cv2", {"OpenCV": Contender(lambda: resize.with_opencv(images))})


def _engines(resize: Resize, images: np.ndarray) -> dict[str, Contender]:
    """In both layouts. OpenVINO ignores ONNX's `antialias`."""
    options = {
        "bilinear": 'mode = "linear"',
        "bicubic": 'mode = "cubic", cubic_coeff_a = -0.5',
        "nearest-exact": 'mode = "nearest", nearest_mode = "round_prefer_ceil"',
    }[resize.mode] + ", antialias = 1, exclude_outside = 1" * resize.antialias
    node = f'resized = Resize <{options}> (images, "", "", sizes)'
    count, *_, channels = resize.shape
    sizes = {"sizes": np.array([count, channels, *resize.size])}
    found = engines(node, {"images": channels_first(images)}, sizes, channels_last)
    if channels > 1:
        sizes = {"sizes": np.array([count, *resize.size, channels])}
        last = engines(node, {"images": images}, sizes)
        found |= {f"{name}, channels last": contender for name, contender in last.items()}
    return {n: c for n, c in found.items() if not (resize.antialias and n.startswith("OpenVINO"))}


def _pillow(resize: Resize, photographs: np.ndarray) -> dict[str, Contender]:
    """It always antialiases. It is spared the conversions from and to arrays."""

    @functools.cache
    def opened() -> list[Any]:
        from PIL import Image

        return [Image.fromarray(photograph) for photograph in photographs]

    def run() -> list[Any]:
        from PIL import Image

        method = Image.Resampling[resize.mode.upper()]
        return [image.resize(resize.size[::-1], method) for image in opened()]

    contender = Contender(run, exact_run=lambda: np.stack(run()))
    return on_cpu("PIL", {"Pillow": contender}) if resize.antialias else {}


def _pytorch(
    settings: Settings, form: Callable[..., Any], array: np.ndarray
) -> dict[str, Contender]:
    """In both layouts, since which is faster depends on the workload."""

    def on_planes(planes: Any) -> Any:
        return form(planes).movedim(1, -1)

    planar = settings.torch(on_planes, np.moveaxis(array, -1, 1).copy())
    eager = Settings(settings.boxes, compile_torch=False)
    (last,) = eager.torch(lambda x: on_planes(x.movedim(-1, 1)), array).values()
    return planar | {"PyTorch, channels last": last}


def _forward(settings: Settings, resize: Resize, images: np.ndarray) -> Workload:
    is_bytes = images.dtype == np.uint8
    contenders = both_implementations(resize.ours, images)
    contenders |= {name: jitted(form, images) for name, form in resize.jax_forms().items()}
    if is_bytes:  # PyTorch resizes them only on a CPU, where it rounds, as the other two do
        rounding = Settings(settings.boxes, compile_torch=False)
        contenders |= on_cpu("torch", _pytorch(rounding, resize.with_torch, images))
        contenders |= _pillow(resize, images)
    else:
        contenders |= _pytorch(settings, resize.with_torch, images)
    name = f"interpolate, {'uint8, ' * is_bytes}{resize}"
    contenders |= _opencv(resize, images) | _engines(resize, images)
    return Workload(name, contenders, 1e-2 if is_bytes else 1e-3)


def _backward(settings: Settings, resize: Resize) -> Workload:
    count, h, w, channels = resize.shape
    terms = small_integers(count, *resize.size, channels)

    def transposed(form: Callable[..., Any]) -> Callable[..., Any]:
        images = jax.ShapeDtypeStruct(resize.shape, "float32")
        return lambda terms: jax.linear_transpose(form, images)(terms)

    contenders = both_implementations(transposed(resize.ours), terms)
    contenders |= {name: jitted(transposed(f), terms) for name, f in resize.jax_forms().items()}
    planar, _ = torch_backward(resize.with_torch, (count, channels, h, w))
    last, _ = torch_backward(
        lambda x: resize.with_torch(x.movedim(-1, 1)).movedim(1, -1), resize.shape
    )
    eager = Settings(settings.boxes, compile_torch=False)
    contenders |= eager.torch(
        lambda g: planar(g)[0].movedim(1, -1), np.moveaxis(terms, -1, 1).copy()
    )
    contenders["PyTorch, channels last"] = eager.torch(last, terms)["PyTorch"]
    return Workload(f"gradient of interpolate, {resize}", contenders, 1e-3)


def workloads(settings: Settings) -> Iterator[Workload]:
    photographs = (4, 1080, 1920, 3)
    shrinking = [
        Resize(photographs, (360, 640), antialias=True),
        Resize(photographs, (224, 224), "bicubic", antialias=True),
    ]
    for resize in [
        Resize((2, 128, 128, 19), (512, 512)),
        Resize((2, 64, 64, 256), (128, 128)),
        Resize((100, 200, 200, 1), (800, 800)),
        *shrinking,
    ]:
        yield _forward(settings, resize, small_integers(*resize.shape))
        yield _backward(settings, resize)
    for resize in [*shrinking, Resize(photographs, (432, 768))]:
        # Mid greys, so that no peer clips the cubic's overshoot.
        yield _forward(settings, resize, 100 + 4 * small_integers(*photographs, dtype="uint8"))
    for resize in [
        Resize((2, 64, 64, 256), (128, 128), "nearest-exact"),
        Resize((100, 200, 200, 1), (800, 800), "nearest-exact"),
    ]:
        yield _forward(settings, resize, small_integers(*resize.shape))


def pyramid_step(settings: Settings) -> Iterator[Workload]:
    """A training step of a feature pyramid of width 32 that labels each pixel with 19 classes."""
    rng, side, width, classes = np.random.default_rng(0), 256, 32, 19
    shapes: dict[str, list[tuple[int, ...]]] = {
        "down": [(3, 3, 3, width), *[(3, 3, width, width)] * 3],
        "lateral": [(width, width)] * 3,
        "head": [(width, classes)],
    }
    weights = {
        name: [rng.standard_normal(s, "f") / np.float32(np.prod(s[:-1]) ** 0.5) for s in layers]
        for name, layers in shapes.items()
    }
    images = rng.random((4, side, side, 3), np.float32)
    labels = rng.integers(0, classes, images.shape[:-1], np.int32)

    def step(form: Callable[[Resize, jax.Array], jax.Array]) -> Callable[..., Any]:
        def resized(x: Any, like: jax.Array) -> jax.Array:
            return form(Resize(x.shape, (like.shape[1], like.shape[2])), x)

        def loss(weights: Any, images: jax.Array, labels: jax.Array) -> jax.Array:
            levels, layout = [images], ("NHWC", "HWIO", "NHWC")
            for kernel in weights["down"]:
                x = jax.lax.conv_general_dilated(
                    levels[-1], kernel, (2, 2), "SAME", None, None, layout
                )
                levels.append(jax.nn.relu(x))
            top = levels[-1]
            for level, lateral in zip(levels[-2:0:-1], weights["lateral"], strict=True):
                top = resized(top, level) + level @ lateral
            logits = resized(top @ weights["head"][0], images)
            return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[..., None], -1).mean()

        def update(weights: Any, *batch: jax.Array) -> Any:
            return jax.tree.map(lambda w, g: w - 0.1 * g, weights, jax.grad(loss)(weights, *batch))

        return update

    operands = weights, images, labels
    yield Workload(
        "a training step of a small feature pyramid",
        all_implementations(step(Resize.ours), *operands)
        | {"jax.image": jitted(step(Resize.with_jax_image), *operands)}
        | {"hand-written": jitted(step(Resize.with_takes), *operands)},
        tolerance=1e-3,
    )
