"""Elementary functions as plain polynomials, for the inner loops of compiled kernels.

The compiler can evaluate these for several elements at once, which a call to libm prevents.
numba notices edits only in a kernel's own file, so empty the `__pycache__` folders after one here.
"""

from math import factorial

import numpy as np

from photonic_qcn.solver.compiling import inner_kernel

# Taylor coefficients in x², highest first, of cos x and of sin x / x. They suffice up to π/2.
_COSINE_AND_SINC = tuple(
    ((-1) ** k / factorial(2 * k), (-1) ** k / factorial(2 * k + 1)) for k in range(10, -1, -1)
)


@inner_kernel
def phasor(angle: float) -> complex:
    """e^{i·angle}, to within the rounding of the angle."""
    half = angle / 2 - np.pi * np.rint(angle / (2 * np.pi))
    cosine, sinc = 0.0, 0.0
    for even, odd in _COSINE_AND_SINC:
        cosine, sinc = cosine * half * half + even, sinc * half * half + odd
    sine = sinc * half
    return cosine * cosine - sine * sine + 2j * sine * cosine
