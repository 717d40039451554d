"""Operations with several right answers, and what all those answers have in common."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from oddout.evidence.arrays import Array
from oddout.evidence.difference import widen

# The results of those that `invariants` knows nothing of cannot be verified.
NOT_UNIQUE = frozenset(
    {
        *("eigh", "svd", "qr", "lu", "eig", "geqrf", "geqp3", "schur", "hessenberg"),
        *("tridiagonal", "approx_top_k"),
    }
)
_LU = (
    "np.take_along_axis((np.tril(lu, -1) + np.eye(*lu.shape[-2:]))[..., :min(lu.shape[-2:])] "
    "@ np.triu(lu)[..., :min(lu.shape[-2:]), :], np.argsort(order)[..., None], -2)"
)


class Invariant(NamedTuple):
    """It is source text, so that the judge and a reproduction script compute the same."""

    label: str
    names: str  # of the operation's results
    expression: str

    def of(self, results: Sequence[Array]) -> Array:
        values = dict(zip(self.names.split(", "), map(widen, results), strict=False))
        return np.asarray(eval(self.expression, {"np": np}, values))


def invariants(name: str, params: dict[str, Any]) -> list[Invariant]:
    names, expressions = "", {}
    if name == "eigh":
        names, expressions = "v, w", {"the spectrum": "w", "V^H V": "v.conj().mT @ v"}
        if params["subset_by_index"] is None:
            expressions["V diag(w) V^H"] = "v * w[..., None, :] @ v.conj().mT"
    elif name == "svd":
        names, expressions = "s", {"the spectrum": "s"}
        if params["compute_uv"]:
            product = "u[..., :s.shape[-1]] * s[..., None, :] @ vh[..., :s.shape[-1], :]"
            names = "s, u, vh"
            expressions |= {"U^H U": "u.conj().mT @ u", "U diag(s) V^H": product}
    elif name == "qr" and not params["pivoting"]:
        names, expressions = "q, r", {"Q R": "q @ r", "Q^H Q": "q.conj().mT @ q"}
    elif name == "lu":
        names, expressions = "lu, pivots, order", {"P^T L U": _LU}
    return [Invariant(label, names, expression) for label, expression in expressions.items()]
