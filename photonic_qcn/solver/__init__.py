"""The numerical core: arrays in, arrays out.

States evolve as e^{−iHt}. Matrices act on column vectors, so they are indexed [out, in]; stacks of
states have one row per sample.
"""
