"""Reads what a function lowers to, and exports it."""

import re

import jax
import pytest

import jaxops
from jaxops._core import native

needs_cuda_build = pytest.mark.skipif(not native.cuda, reason="built without CUDA kernels")


def lowered(function, *arguments, platform="cpu"):
    return jax.jit(function).trace(*arguments).lower(lowering_platforms=(platform,)).as_text()


def calls(text):
    return re.findall(r"custom_call @(\w+)", text)


def reloaded(function, *types, vjp_order=0, **options):
    export = jax.export.export(jax.jit(function), disabled_checks=jaxops.export_checks(), **options)
    return jax.export.deserialize(export(*types).serialize(vjp_order))
