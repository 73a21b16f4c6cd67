"""The overlap of masks."""
