"""Padding with a constant, or with the array's own elements."""
