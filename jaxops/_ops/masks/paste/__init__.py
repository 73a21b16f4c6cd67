"""Small masks, stretched over their boxes."""
