"""The rule of `implementation="auto"` inside a traced function."""

from typing import Any

from jaxops._core.elements import is_narrow_float

# XLA fuses a `lax` form with its neighbours. A kernel that only copies cannot win that back between
# elementwise operations, at any size, and a lowering rule cannot see its neighbours. Every other
# primitive skips work, and takes its kernel. docs/performance.md has the evidence.
_ONLY_COPY = frozenset(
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


def takes_lax_form(name: str, dtype: Any) -> bool:
    """`dtype` is that of the primitive's first operand."""
    # The `lax` form casts such an array to its bits and back, so it cannot work in place.
    return name in _ONLY_COPY and not (name == "slice_update" and is_narrow_float(dtype))
