"""Programs made from the entries of the catalogue."""

import jax

from tests.catalog import side_by_side
from tests.gpu_compiler.compiler import Program


def typed(entry, dtype="float32", batch=()):
    return [
        jax.ShapeDtypeStruct(a.shape, dtype if a.dtype == "float32" else a.dtype)
        for a in entry.arguments(batch)
    ]


def over_its_own_source(function, arguments):
    """Cuts the operands out of one pool for each dtype, and writes the results back over them."""
    leaves = [*arguments, *jax.tree.leaves(jax.eval_shape(function, *arguments))]
    size = 2 * max(leaf.size for leaf in leaves)
    pools = {leaf.dtype.name: jax.ShapeDtypeStruct((size,), leaf.dtype) for leaf in leaves}

    def run(pools):
        operands = [pools[a.dtype.name][: a.size].reshape(a.shape) for a in arguments]
        for result in jax.tree.leaves(function(*operands)):
            pool = pools[result.dtype.name]
            pools = {
                **pools,
                pool.dtype.name: jax.lax.dynamic_update_slice(pool, result.ravel(), [0]),
            }
        return pools

    return run, [pools]


def between_slices_and_updates(entry):
    """The function, and each of its transposes alone."""
    function, arguments = jax.vmap(entry.transposable or entry.function), typed(entry, batch=(64,))
    cases = [over_its_own_source(function, arguments)]
    for place in range(entry.floats):

        def pull_back(cotangent, *arguments, place=place):
            def of_one(x):
                return function(*arguments[:place], x, *arguments[place + 1 :])

            return jax.vjp(of_one, arguments[place])[1](cotangent)

        cases.append(
            over_its_own_source(pull_back, [jax.eval_shape(function, *arguments), *arguments])
        )
    return Program(*side_by_side(cases), donate=0)
