import jax

import jaxops


def _partners(x: jax.Array) -> list[jax.Array]:
    """Eighths tie often, and every implementation breaks ties in the same way."""
    valid = x[:4, 0, :12] > -0.5
    small = jaxops.linear_assignment(x[:4, :, :12], valid_columns=valid)
    return [*small, *jaxops.linear_assignment(x[0].reshape(4, -1), maximize=True)]


CHECKS = {"linear_assignment": _partners}
