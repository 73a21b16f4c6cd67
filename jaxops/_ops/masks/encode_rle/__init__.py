"""From dense masks to run lengths."""
