"""Sampling images at scattered points."""
