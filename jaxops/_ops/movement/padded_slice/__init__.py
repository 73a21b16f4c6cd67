"""Slices at traced starts that may hang over an edge."""
