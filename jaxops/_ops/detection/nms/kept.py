"""The result of non-maximum suppression."""

from typing import NamedTuple

import jax


class Kept(NamedTuple):
    """The result of `nms`: the indices of the kept boxes, in a fixed number of slots.

    Attributes:
        indices: int32 `[..., max_output]`, the kept boxes from the highest score down, and then -1
            in each unused slot. Indexing with -1 reads the last box, so mask what you gather with
            `valid`.
        valid: bool `[..., max_output]`, whether each slot is used.

    Examples:
        >>> scores = jnp.array([0.5, 0.75])
        >>> kept = jaxops.nms([[0, 0, 1, 1]] * 2, scores, 2)
        >>> print(kept.indices, jnp.where(kept.valid, scores[kept.indices], 0))
        [ 1 -1] [0.75 0.  ]
    """

    indices: jax.Array
    valid: jax.Array


jax.export.register_namedtuple_serialization(Kept, serialized_name="jaxops.Kept")
