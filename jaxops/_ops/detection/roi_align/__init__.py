"""Boxes, cropped out of feature maps and resized."""
