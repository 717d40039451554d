"""Tridiagonal solves. Junk in the two unused ends is in test_permitted.py."""

from common import INEXACT, JIT, smoke
from jax import lax
from matrices import BATCHES, PAST_SQUARES, from_bands, scale_of

from oddout.testing import check_residuals, each, solve_ratio


def ratios(below, diagonal, above, b, x):
    return {"solve": solve_ratio(from_bands(below, diagonal, above), x, b)}


def affordable(dtype, size, **_):
    return dtype == "float32" or size in (4, 66)


@smoke(dtype="float32", size=4)
@each(
    affordable,
    dtype=INEXACT,
    size=[2, 3, 4, 32, 33, 66, 512, 513],
    batch=BATCHES,
    structure=["dominant", "tiny", "huge", *PAST_SQUARES, "needs_pivoting"],
)
def test_solve(draw, dtype, size, batch, structure):
    shape = (size,) if batch == "single" else (3, size)
    below, diagonal, above = draw.uniform((3, *shape), dtype, -0.5, 0.5)
    if structure == "needs_pivoting":  # swap pairs of rows of a dominant matrix
        paired = size - size % 2
        above[..., 0:paired:2] += 4
        below[..., 1:paired:2] += 4
        diagonal[..., :paired], diagonal[..., paired:] = 0, 4
    else:
        diagonal += 4
    below[..., 0] = above[..., -1] = 0
    bands = [band * scale_of(structure, dtype) for band in (below, diagonal, above)]
    b = draw.normal((*shape, 2), dtype)
    check_residuals(lax.linalg.tridiagonal_solve, ratios, *bands, b, modes=JIT)
