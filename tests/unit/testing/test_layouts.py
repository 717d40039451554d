from itertools import combinations

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from jax.experimental import sparse

from oddout.testing import Mismatch, UsageError, assert_close

LAYOUTS = ["COO", "CSR", "CSC", "BCOO", "BCSR", "coo_array", "csr_array", "csc_matrix"]
ENTRIES = [(0, 1, 1), (1, 0, 2)]
each_layout = pytest.mark.parametrize("layout", LAYOUTS)


def matrix(layout, entries=ENTRIES, shape=(2, 3)):
    """Entries are (row, column, value), and are stored as given, duplicates and all."""
    major = int("csc" in layout.lower())
    compressed = "coo" not in layout.lower()
    entries = sorted(entries, key=lambda entry: entry[major]) if compressed else entries
    *cells, data = np.array(entries, "int32").reshape(-1, 3).T
    data = data.astype("float32")
    if compressed:
        pointers = np.searchsorted(cells[major], np.arange(shape[major] + 1)).astype("int32")
        members = (data, cells[1 - major], pointers)
    else:
        members = {"COO": (data, *cells), "BCOO": (data, np.stack(cells, 1))}.get(
            layout, (data, cells)
        )
    return getattr(sparse if layout.isupper() else scipy.sparse, layout)(members, shape=shape)


def mismatch(*values, **options):
    with pytest.raises(Mismatch) as caught:
        assert_close(*values, **options)
    return caught.value


@given(
    st.sampled_from(LAYOUTS),
    st.lists(st.tuples(st.integers(0, 1), st.integers(0, 2), st.integers(1, 9)), max_size=6),
)
def test_order_and_duplicates_do_not_matter(layout, entries):
    dense = np.zeros((2, 3), "float32")
    for row, column, value in entries:
        dense[row, column] += value
    summed = [(*cell, dense[cell]) for cell in zip(*np.nonzero(dense), strict=True)]
    assert_close(matrix(layout, entries), matrix(layout, summed))
    assert_close(matrix(layout, entries), dense, check_layout=False)


@each_layout
def test_stored_count_comes_first(layout):
    with_zero = matrix(layout, [*ENTRIES, (1, 2, 0)])
    assert "number of stored entries" in str(mismatch(matrix(layout), with_zero))


@each_layout
def test_indices_are_exact_and_values_close(layout):
    moved = mismatch(matrix(layout), matrix(layout, [(0, 2, 1), (1, 0, 2)]), atol=9)
    name = {"coo": "col", "csc": "indptr"}.get(layout[:3].lower(), "indices")
    assert moved.comparison.member == name
    assert f"in {name}:" in str(moved)
    changed = matrix(layout, [(0, 1, 1), (1, 0, 3)])
    assert "in data:" in str(mismatch(matrix(layout), changed))
    assert_close(matrix(layout), changed, atol=1)


@each_layout
def test_coalesced_state_is_checked_on_request(layout):
    split = matrix(layout, [(0, 1, 1), (1, 0, 1), (1, 0, 1)])
    assert "coalesced" in str(mismatch(split, matrix(layout), check_coalesced=True))


def test_layouts_must_match_unless_told_otherwise():
    values = [matrix("csr_array").toarray(), *map(matrix, LAYOUTS[:5])]
    for left, right in combinations(values, 2):
        assert "layout" in str(mismatch(left, right))
        assert_close(left, right, check_layout=False)


def test_jax_and_scipy_share_their_layouts():
    assert_close(matrix("CSR"), matrix("csr_array"))
    assert "shape" in str(mismatch(matrix("CSR"), matrix("csr_array", shape=(2, 4))))
    assert "dtype" in str(mismatch(matrix("CSR"), matrix("csr_array").astype("float64")))


def test_sparse_members_of_a_pytree_are_named():
    left, right = matrix("csr_array") * 1j, matrix("csr_array") * 2j
    assert "imaginary part of ['w'].data" in str(mismatch({"w": left}, {"w": right}))


@pytest.mark.parametrize(
    ("kind", "batch", "blocks"),
    [
        ("BCOO", 0, 0),
        ("BCOO", 1, 1),
        ("BCOO", 2, 1),
        ("BCOO", 0, 3),
        ("BCSR", 1, 0),
        ("BCSR", 0, 1),
    ],
)
def test_batch_axes_dense_axes_and_padding(kind, batch, blocks):
    dense = np.arange(24, dtype="float32").reshape(2, 3, 4) % 5 * (np.arange(3) != 1)[:, None]
    padded = getattr(sparse, kind).fromdense(dense, nse=20, n_batch=batch, n_dense=blocks)
    assert_close(padded, dense, check_layout=False)
    assert "Values differ" in str(mismatch(padded, dense + 1, check_layout=False))


def test_a_broadcast_batch_axis_is_expanded():
    data, indices = np.float32([[1], [2]]), np.int32([[[-1]]])
    shared = sparse.BCOO((data, indices), shape=(2, 3))
    assert_close(shared, sparse.BCOO((data, np.int32([[[2]], [[2]]])), shape=(2, 3)))


def test_unknown_layout_is_a_usage_error():
    class Diagonal(sparse.JAXSparse):
        dtype = todense = nse = tree_flatten = tree_unflatten = transpose = None

    with pytest.raises(UsageError, match="Diagonal"):
        assert_close(Diagonal((), shape=(2, 2)), np.eye(2))
