"""The mask head at YOLO-seg's sizes: 160x160 prototypes and 100 instances."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch

import jaxops
from benchmarks.engines import engines
from benchmarks.movement import inside
from benchmarks.peers import Settings
from benchmarks.timing import Contender, Workload, both_implementations, jitted

SIDE, INSTANCES, OUTPUT = 160, 100, 640

# A GPU would otherwise multiply in TF32, and the results would not be comparable.
_einsum = functools.partial(jnp.einsum, precision="highest")


def _head(boxes: np.ndarray, k: int, dtype: str, side: int = SIDE) -> tuple[Any, Any, Any]:
    rng, batch = np.random.default_rng(0), boxes.shape[:-2]
    protos = rng.standard_normal((*batch, SIDE, SIDE, k), np.float32).astype(jnp.dtype(dtype))
    coeffs = (rng.standard_normal((*batch, INSTANCES, k)) / np.sqrt(k)).astype(jnp.dtype(dtype))
    return protos, coeffs, np.asarray(jaxops.box_windows(boxes, (side, side), normalized=True))


def _tolerance(dtype: str) -> float:
    return 5e-2 if dtype == "bfloat16" else 1e-3


def dense_loss(protos: Any, coeffs: Any, windows: Any, ids: Any, index: Any) -> jax.Array:
    """One image's total, as it is written without jaxops."""
    z = _einsum("nk,hwk->nhw", coeffs, protos).astype(jnp.promote_types(protos.dtype, "float32"))
    terms = jax.nn.softplus(z) - (ids == index[:, None, None]) * z
    return jnp.where(inside(jnp, windows, *ids.shape), terms, 0).sum()


def careful_loss(*operands: Any) -> jax.Array:
    """One image at a time, computed again in the backward pass."""
    return jax.lax.map(lambda image: jax.checkpoint(dense_loss)(*image), operands).sum()


def _torch_loss(protos: Any, coeffs: Any, windows: Any, ids: Any, index: Any) -> Any:
    def image_loss(p: Any, c: Any, w: Any, t: Any) -> Any:
        z = torch.einsum("nk,hwk->nhw", c, p)
        terms = torch.nn.functional.binary_cross_entropy_with_logits(z, t, reduction="none")
        return (terms * inside(torch, w, SIDE, SIDE, device=z.device)).sum()

    def total(protos: Any, coeffs: Any) -> Any:
        targets = ((i == j[:, None, None]).float() for i, j in zip(ids, index, strict=True))
        return sum(map(image_loss, protos, coeffs, windows, targets))

    gradients, value = torch.func.grad_and_value(total, (0, 1))(protos, coeffs)
    return value, gradients


def loss(
    boxes: np.ndarray, peers: Settings | None = None, k: int = 32, dtype: str = "float32"
) -> Workload:
    head, batch = _head(boxes, k, dtype), len(boxes)
    ids = np.random.default_rng(0).integers(0, INSTANCES, (batch, SIDE, SIDE), np.int32)
    operands = (*head, ids, np.tile(np.arange(INSTANCES, dtype=np.int32), (batch, 1)))

    def step(total: Callable[..., jax.Array]) -> Callable[..., Any]:
        return jax.value_and_grad(total, (0, 1))

    contenders = both_implementations(step(lambda *a: jaxops.mask_bce(*a).sum()), *operands)
    contenders["hand-written"] = jitted(step(careful_loss), *operands)
    if peers:
        contenders |= peers.torch(_torch_loss, *operands)
    name = f"mask_bce with both gradients, batch {batch}"
    return Workload(name, contenders, _tolerance(dtype))


def _in_engines(head: tuple[Any, Any, Any], nodes: str, side: int) -> dict[str, Contender]:
    """`nodes` has the `logits` `[1, n, h, w]`, and whether each of the `rows` and `columns` of the
    result is inside each window. They are spared working that out."""
    protos, coeffs, windows = head
    x1, y1, x2, y2 = (windows[None, :, i, None, None] for i in range(4))
    x, y = np.arange(side), np.arange(side)[:, None]
    return engines(
        f"flat = MatMul(coeffs, protos) logits = Reshape(flat, planes) {nodes}",
        {
            "coeffs": coeffs,
            "protos": protos.reshape(SIDE * SIDE, -1).T,
            "rows": (y >= y1) & (y < y2),
            "columns": (x >= x1) & (x < x2),
        },
        {
            "planes": np.array([1, INSTANCES, SIDE, SIDE]),
            "sizes": np.array([1, INSTANCES, side, side]),
            "zero": np.zeros((), np.float32),
        },
        lambda masks: masks[0],
    )


def assembly(
    boxes: np.ndarray, peers: Settings | None = None, k: int = 32, dtype: str = "float32"
) -> Workload:
    def careful(protos: Any, coeffs: Any, windows: Any) -> jax.Array:
        masks = jax.nn.sigmoid(_einsum("nk,hwk->nhw", coeffs, protos))
        return jnp.where(inside(jnp, windows, SIDE, SIDE), masks, 0)

    def in_torch(protos: Any, coeffs: Any, windows: Any) -> Any:
        masks = torch.einsum("nk,hwk->nhw", coeffs, protos).sigmoid()
        return masks * inside(torch, windows, SIDE, SIDE, device=masks.device)

    head = _head(boxes, k, dtype)
    contenders = both_implementations(
        functools.partial(jaxops.assemble_masks, activation="sigmoid"), *head
    )
    contenders["hand-written"] = jitted(careful, *head)
    if peers:
        nodes = """
            chances = Sigmoid(logits)
            inside = And(rows, columns)
            masks = Where(inside, chances, zero)
        """
        contenders |= peers.torch(in_torch, *head) | _in_engines(head, nodes, SIDE)
    return Workload("assemble_masks with sigmoid", contenders, _tolerance(dtype))


def two_taps(planes: jax.Array, axis: int, outputs: int = OUTPUT) -> jax.Array:
    side = planes.shape[axis]
    position = np.clip((np.arange(outputs) + 0.5) * side / outputs - 0.5, 0, side - 1)
    first = position.astype(np.int32)
    weight = np.expand_dims(position - first, [a for a in range(3) if a != axis]).astype(
        planes.dtype
    )
    near, far = (planes.take(tap, axis, mode="clip") for tap in (first, first + 1))
    return near + weight * (far - near)


def decoding(
    boxes: np.ndarray,
    peers: Settings | None = None,
    k: int = 32,
    dtype: str = "float32",
    packed: bool = False,
) -> Workload:
    def careful(protos: Any, coeffs: Any, windows: Any) -> jax.Array:
        resized = two_taps(two_taps(_einsum("nk,hwk->nhw", coeffs, protos), 2), 1)
        masks = (resized > 0) & inside(jnp, windows, OUTPUT, OUTPUT)
        return jnp.packbits(masks, -1) if packed else masks

    def in_torch(protos: Any, coeffs: Any, windows: Any) -> Any:
        logits = torch.einsum("nk,hwk->nhw", coeffs, protos)[None]
        resized = torch.nn.functional.interpolate(logits, (OUTPUT, OUTPUT), mode="bilinear")[0]
        masks = (resized > 0) & inside(torch, windows, OUTPUT, OUTPUT, device=logits.device)
        if not packed:
            return masks
        places = torch.tensor([128, 64, 32, 16, 8, 4, 2, 1], dtype=torch.uint8, device=masks.device)
        return (masks.unflatten(-1, (-1, 8)) * places).sum(-1, dtype=torch.uint8)

    head, shape = _head(boxes, k, dtype, OUTPUT), (INSTANCES, OUTPUT, OUTPUT)
    options: Any = {"size": shape[1:], "output": "packed" if packed else "bool"}
    contenders = both_implementations(functools.partial(jaxops.decode_masks, **options), *head)
    contenders["hand-written"] = jitted(careful, *head)
    if peers:
        contenders |= peers.torch(in_torch, *head)
    if peers and not packed:
        nodes = """
            resized = Resize <mode = "linear"> (logits, "", "", sizes)
            positive = Greater(resized, zero)
            in_rows = And(positive, rows)
            masks = And(in_rows, columns)
        """
        contenders |= _in_engines(head, nodes, OUTPUT)
    return Workload(f"decode_masks to 640x640, {options['output']}", contenders, _tolerance(dtype))


# Each operation, with the batch that it is measured at.
OPERATIONS = [(loss, (8,)), (assembly, ()), (decoding, ())]


def workloads(settings: Settings) -> Iterator[Workload]:
    for make, batch in OPERATIONS:
        yield make(settings.boxes.sample(*batch, INSTANCES), settings)
    yield decoding(settings.boxes.sample(INSTANCES), settings, packed=True)


def coverage_workloads(settings: Settings) -> Iterator[Workload]:
    """Square boxes at random places, each covering the same share of the image."""
    for make, batch in OPERATIONS:
        for percent in (1, 7, 25, 50, 100):
            side = np.sqrt(percent / 100)
            corner = np.random.default_rng(0).random((*batch, INSTANCES, 2)) * (1 - side)
            workload = make(np.concatenate([corner, corner + side], -1))
            workload.detail = f"{percent}%"
            yield workload
