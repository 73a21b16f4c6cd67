"""The rule of `implementation="auto"` inside a traced function."""

# XLA fuses a `lax` form with its neighbours. A kernel that only copies cannot win that back between
# elementwise operations, at any size, and a lowering rule cannot see its neighbours. Every other
# primitive skips work, and takes its kernel. docs/performance.md has the evidence.
ONLY_COPY = frozenset(
    {
        "constant_pad",
        "mode_pad",
        "mode_pad_transpose",
        "strided_slice",
        "strided_slice_transpose",
        "slice_update",
        "padded_slice",
        "crop_windows",
    }
)
