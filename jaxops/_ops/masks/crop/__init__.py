"""Cropping masks to boxes."""
