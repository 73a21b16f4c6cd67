"""Masks from polygons."""
