"""Sparse matrices as three plain arrays, so that a failing case can be saved and replayed."""

import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax.experimental import sparse

FORMATS = ["CSR", "CSC", "COO", "BCOO", "BCSR"]
LEGACY = ["CSR", "CSC", "COO"]  # these reach the vendor's library with no option set
VENDOR = {"cuda": "cusparse", "rocm": "hipsparse"}
VENDOR_LOWERING = {"jax_bcoo_cusparse_lowering": True}


def pack(format, dense, index_dtype="int32"):
    """Sorted, unique and unpadded: (data, row, col) or (data, indices, indptr)."""
    if format in ("COO", "BCOO"):
        first, second = np.nonzero(dense)
        data = dense[first, second]
    else:
        lines = dense.T if format == "CSC" else dense
        major, first = np.nonzero(lines)
        data, second = lines[major, first], np.searchsorted(major, np.arange(len(lines) + 1))
    return data, first.astype(index_dtype), second.astype(index_dtype)


def build(format, shape, data, first, second):
    if format == "COO":
        return sparse.COO((data, first, second), shape=shape, rows_sorted=True)
    if format == "BCOO":
        indices = jnp.stack([first, second], axis=1)
        return sparse.BCOO((data, indices), shape=shape, indices_sorted=True, unique_indices=True)
    return getattr(sparse, format)((data, first, second), shape=shape)


def to_scipy(format, shape, data, first, second):
    if format in ("COO", "BCOO"):
        return scipy.sparse.coo_array((data, (first, second)), shape=shape)
    kind = scipy.sparse.csc_array if format == "CSC" else scipy.sparse.csr_array
    return kind((data, first, second), shape=shape)
