"""Compiles for an H100 with XLA's real GPU compiler, which needs no GPU. Nothing here is run.

These tests need jax 0.11.2 or later with its CUDA plugin. A fault in the compiler aborts the
process, so run them with `-n`, which reports that as a failure.
"""
