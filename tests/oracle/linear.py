import numpy as np


def transpose(move, shape, cotangent):
    """The transpose of `move`, which only copies elements of its argument and fills with 0."""
    size = int(np.prod(shape))
    sources = move(np.arange(1, size + 1).reshape(shape))
    sums = np.zeros(size + 1, np.result_type(cotangent, np.float64))
    np.add.at(sums, sources.ravel(), cotangent.ravel())
    return sums[1:].reshape(shape)
