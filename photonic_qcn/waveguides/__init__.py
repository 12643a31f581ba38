"""Waveguide arrays: platforms, modes, geometry and the coupling model.

Light runs along z, which is the layout's +x. Guides are numbered by rising y. Fields go as
e^{+iKz} with K = diag(β) + κ, so the solver core sees H = −K. Transfer matrices are T[out, in].
"""
