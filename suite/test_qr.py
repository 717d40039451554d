"""QR factorisation."""

import jax.numpy as jnp
import numpy as np
from common import INEXACT, JIT, must_hold, smoke
from matrices import BATCHES, REGULAR, SINGULAR, SIZES, affordable, general, stack

from oddout.testing import check_residuals, each, factor_ratio, orthogonality_ratio


def ratios(a, q, r):
    return {
        "QR": factor_ratio(a, q, np.triu(r)),
        "orthogonality": orthogonality_ratio(q),
        "triangle": must_hold((np.tril(r, -1) == 0).all(axis=(-2, -1))),
    }


@smoke(dtype="float32", size=33, structure="random")
@each(affordable, dtype=INEXACT, size=SIZES, batch=BATCHES, structure=REGULAR + SINGULAR)
def test_qr(draw, dtype, size, batch, structure):
    a = stack(batch, structure, lambda kind: general(draw, kind, (size, size), dtype))
    check_residuals(jnp.linalg.qr, ratios, a, modes=JIT)


@each(
    dtype=["float32", "complex128"],
    shape=[(65, 7), (7, 65), (257, 2)],
    mode=["reduced", "complete"],
    structure=["random", "graded", "rank_one"],
)
def test_rectangular_qr(draw, dtype, shape, mode, structure):
    a = stack("batched", structure, lambda kind: general(draw, kind, shape, dtype))
    check_residuals(lambda a: jnp.linalg.qr(a, mode=mode), ratios, a, modes=JIT)
