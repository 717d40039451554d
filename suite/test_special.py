"""Special functions. XLA builds most of them from series and continued fractions.

Their error is not a few ulps of the result: where terms cancel, or a logarithm is exponentiated,
it is a few eps of the largest term. Each function has such a scale, and may be off by 16 eps of it.
"""

import numpy as np
from common import JIT, REAL, smoke
from jax import lax
from scipy import special

from oddout.testing import check, each, eps, widen

POINTS = 1027


def lgamma_terms(x):
    """Lanczos's formula has the terms (x - 1/2) log t and t, with t = x + 7."""
    return (abs(x) + 1) * np.log(abs(x) + 7) + abs(x) + 7 + abs(np.log(abs(x)))


def gamma_exponent(a, x):
    """The terms of the logarithm of the factor x**a exp(-x) / gamma(a)."""
    return abs(a * np.log(x)) + x + lgamma_terms(a)


def beta_exponent(a, b, x):
    return abs(a * np.log(x)) + abs(b * np.log1p(-x)) + sum(map(lgamma_terms, (a, b, a + b)))


def gammainc_by_shape(a, x):
    """The series for P(a, x), differentiated term by term."""
    shifted = a + np.arange(200)[:, None] + 1
    terms = np.exp((shifted - 1) * np.log(x) - x - special.gammaln(shifted))
    return (terms * (np.log(x) - special.digamma(shifted))).sum(axis=0)


def of_the_result(y, *_):
    return abs(y)


def of_a_tail(exponent):
    """The smaller tail is computed, and the other is 1 minus it."""
    return lambda y, *xs: y + np.minimum(y, 0.5) * exponent(*xs)


# JAX's function, SciPy's, the range of each argument, and the scale given the result and them.
FUNCTIONS = {
    "lgamma": (lax.lgamma, special.gammaln, [(0.01, 100)], lambda y, x: lgamma_terms(x)),
    "digamma": (lax.digamma, special.digamma, [(0.01, 100)], lambda y, x: np.log(x + 7) + 1 / x),
    "trigamma": (
        lambda x: lax.polygamma(np.ones((), x.dtype), x),
        lambda x: special.polygamma(1, x),
        [(0.1, 100)],
        lambda y, x: y * lgamma_terms(2),
    ),
    "zeta": (lax.zeta, special.zeta, [(1.5, 8), (0.5, 20)], lambda y, s, q: y * s),
    "erfc": (lax.erfc, lambda x: special.erfc(x), [(0.01, 9)], lambda y, x: y * (1 + x * x)),
    # The result is computed from 1 - x**2, and a rounding of that is magnified near 1.
    "erf_inv": (lax.erf_inv, special.erfinv, [(1e-4, 0.999)], lambda y, x: y + x / (1 - x) / 16),
    "bessel_i0e": (lax.bessel_i0e, special.i0e, [(0.01, 100)], of_the_result),
    "bessel_i1e": (lax.bessel_i1e, special.i1e, [(0.01, 100)], of_the_result),
    "igamma": (lax.igamma, special.gammainc, [(0.5, 12), (0.1, 30)], of_a_tail(gamma_exponent)),
    # Near a = 0.5 SciPy itself is off by 300 eps.
    "igammac": (lax.igammac, special.gammaincc, [(1, 12), (0.1, 30)], of_a_tail(gamma_exponent)),
    "igamma_grad_a": (
        lax.igamma_grad_a,
        gammainc_by_shape,
        [(0.5, 12), (0.1, 30)],
        lambda y, a, x: special.gammainc(a, x) * gamma_exponent(a, x),
    ),
    "betainc": (
        lax.betainc,
        special.betainc,
        [(0.5, 8), (0.5, 8), (0.01, 0.99)],
        of_a_tail(beta_exponent),
    ),
}


@smoke(op=["lgamma", "erfc"], dtype="float32")
@each(op=FUNCTIONS, dtype=REAL, spread=["linear", "logarithmic"])
def test_accuracy(draw, op, dtype, spread):
    function, reference, ranges, scale = FUNCTIONS[op]
    if spread == "linear":
        inputs = [draw.uniform(POINTS, dtype, *ends) for ends in ranges]
    else:
        inputs = [np.exp(draw.uniform(POINTS, dtype, *np.log(ends))) for ends in ranges]
    exact = list(map(widen, inputs))
    allowed = 16 * eps(dtype) * scale(reference(*exact), *exact)
    check(function, lambda *xs: reference(*xs), *inputs, rtol=0, atol=allowed, modes=JIT)


EDGES = {
    "lgamma": [0, -1, -2, np.inf, np.nan],
    "erfc": [-np.inf, 0, np.inf, 1e30, -1e30, np.nan],
    "erf_inv": [-1, 0, 1, 2, np.nan],
    "bessel_i0e": [-np.inf, np.inf, np.nan],
}


@each(op=EDGES, dtype=REAL)
def test_poles_and_limits(op, dtype):
    function, reference, *_ = FUNCTIONS[op]
    x = np.resize(np.array(EDGES[op], dtype), POINTS)
    check(function, lambda x: reference(x), x, ulps=1, modes=JIT)
