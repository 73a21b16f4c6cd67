"""Turns arguments as people write them into the forms that primitives take, or says why not.

There is one function for each kind of argument. `caller` is always the public function's name,
with which every message starts.
"""

from jaxops._arguments.arrays import (
    INT32_MAX,
    Operand,
    array,
    converted,
    flags,
    ids,
    int32s,
    is_traced_list,
    masks,
    real_dtype,
    real_numbers,
    real_scalar,
    reals,
    require_broadcast,
    saturate,
    whole_numbers,
)
from jaxops._arguments.fills import cast, fill
from jaxops._arguments.geometry import boxes, image_size, static_size, windows
from jaxops._arguments.implementation import chosen_implementation
from jaxops._arguments.known import known, require_indices, require_inside, require_probabilities
from jaxops._arguments.static import (
    axes,
    choice,
    describe,
    flag,
    integer,
    integers,
    is_sequence,
    is_traced,
    listed,
    pad_mode,
    static_number,
    unwrapped,
)

__all__ = [
    "INT32_MAX",
    "Operand",
    "array",
    "axes",
    "boxes",
    "cast",
    "choice",
    "chosen_implementation",
    "converted",
    "describe",
    "fill",
    "flag",
    "flags",
    "ids",
    "image_size",
    "int32s",
    "integer",
    "integers",
    "is_sequence",
    "is_traced",
    "is_traced_list",
    "known",
    "listed",
    "masks",
    "pad_mode",
    "real_dtype",
    "real_numbers",
    "real_scalar",
    "reals",
    "require_broadcast",
    "require_indices",
    "require_inside",
    "require_probabilities",
    "saturate",
    "static_number",
    "static_size",
    "unwrapped",
    "whole_numbers",
    "windows",
]
