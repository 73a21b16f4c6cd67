"""From a mask head's prototypes to binary masks at the size of the image."""
