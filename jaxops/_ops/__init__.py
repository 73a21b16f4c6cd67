"""The operations, by family. Each has a folder with its public functions, its primitives and its
self-check. What the operations of a family share lies beside those folders."""
