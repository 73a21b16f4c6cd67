def slice_update(x, value, index):
    x = x.copy()
    x[index] = value
    return x
