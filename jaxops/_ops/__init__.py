"""The primitives. Each module holds one linear map with its transposes, and their rules."""
