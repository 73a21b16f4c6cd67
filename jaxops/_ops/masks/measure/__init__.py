"""Areas, windows and centroids of labels."""
