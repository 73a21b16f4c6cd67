"""Resizing sequences, images and volumes."""
