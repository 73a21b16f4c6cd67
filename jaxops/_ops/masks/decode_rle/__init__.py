"""Dense masks from run lengths."""
