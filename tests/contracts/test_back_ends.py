"""The other back ends give what the default one does, on each distinct call that the rules make.

Batching and derivative rules run before lowering, so `test_transformations.py` tests them on the
default implementation alone. Most of its programs end in the same few calls.
"""

import functools

import jax
import pytest
from jax.extend.core import subjaxprs

from tests.back_ends import OTHERS
from tests.catalog import BY_NAME, assert_close, for_each, side_by_side
from tests.cuda_on_host import using


def calls_in(jaxpr):
    """For each of jaxops' primitives, its name, its parameters and its operands' shapes."""
    own = {
        (str(e.primitive), str(e.params), *(v.aval.shape for v in e.invars))
        for e in jaxpr.eqns
        if "implementation" in e.params
    }
    return own.union(*map(calls_in, subjaxprs(jaxpr)))


def programs_of(entry):
    """Pairs of a function and its arguments."""
    for in_axes in entry.mixed_in_axes():
        arguments = entry.mapped_arguments(in_axes)
        yield jax.vmap(entry.function, in_axes), arguments
        if entry.floats:
            yield entry.gradient_of_vmap(in_axes), arguments
            yield jax.vmap(entry.gradient, in_axes), arguments
    if entry.floats and not entry.linear:
        yield jax.vmap(entry.curvature), entry.arguments((3,))


@functools.cache
def distinct_programs(name):
    """Those that make a call which no earlier one does, as one program, with its results."""
    chosen, seen = [], set()
    for function, arguments in programs_of(BY_NAME[name]):
        if new := calls_in(jax.make_jaxpr(function)(*arguments).jaxpr) - seen:
            chosen.append((function, arguments))
            seen |= new
    assert chosen
    program, arguments = side_by_side(chosen)
    return program, arguments, jax.jit(program)(arguments)


@pytest.mark.parametrize("back_end", OTHERS)
@for_each()
def test_each_distinct_call_under_strict_promotion(entry, back_end):
    program, arguments, expected = distinct_programs(entry.name)
    with using(back_end), jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        assert_close(jax.jit(program)(arguments), expected)
