"""The framework: how a primitive is defined, batched, sharded and lowered."""
