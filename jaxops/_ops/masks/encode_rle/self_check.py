import jaxops

CHECKS = {"encode_rle": lambda x: jaxops.encode_rle(x.reshape(4, -1, 320) > 0.9, max_runs=9000)}
