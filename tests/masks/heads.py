"""Inputs and gradients of the mask head."""

import jax
import jax.numpy as jnp
import numpy as np

import jaxops
from tests.support import random_windows


def normal(shape, dtype, seed, scale=1.0):
    return (np.random.default_rng(seed).normal(size=shape) * scale).astype(jnp.dtype(dtype))


def make_head(batch, size, k, n, dtype, seed):
    protos = normal((*batch, *size, k), dtype, seed)
    coeffs = normal((*batch, n, k), dtype, seed + 1, 2 / np.sqrt(max(k, 1)))
    return protos, coeffs, random_windows((*batch, n), size, seed)


def head_gradients(protos, coeffs, windows, weights=1.0):
    ids = np.zeros(protos.shape[:-1], np.int32)

    def total(protos, coeffs):
        losses = jaxops.mask_bce(protos, coeffs, windows, ids, np.zeros(windows.shape[:-1], int))
        masks = jaxops.assemble_masks(protos, coeffs, windows, activation="sigmoid")
        return (losses * weights).sum() + masks.sum()

    return jax.jit(jax.grad(total, (0, 1)))(protos, coeffs)
