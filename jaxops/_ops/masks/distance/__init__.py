"""The Euclidean distance transform."""
