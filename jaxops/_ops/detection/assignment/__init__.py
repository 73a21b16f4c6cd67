"""Pairing rows with columns at the least cost."""
