"""Slices with static bounds, and assignment to them."""
