"""Segment Anything (Kirillov and others, 2023) in plain JAX. docs/segment.md is its manual."""
