"""BCOO arrays over batch, sparse and dense dimensions. None of this enters a vendor's library."""

import jax
import jax.numpy as jnp
import numpy as np
from common import EXACT, smoke
from jax.experimental import sparse

from oddout.testing import assert_close, check, each

# One letter per axis: batch, sparse or dense.
LAYOUTS = ["s", "ss", "bs", "sd", "bd", "sss", "bss", "ssd", "bbs", "bsd", "bssd", "bbsd"]
ENTRIES = ["unique", "duplicates", "padded"]


def shape_of(layout):
    return {1: (5,), 2: (5, 8), 3: (3, 4, 5), 4: (3, 4, 3, 2)}[len(layout)]


def affordable(layout, dtype, **_):
    return dtype == "float32" or layout in ("ss", "bsd")


def stored(draw, layout, dtype, entries="unique"):
    """Unsorted (data, indices), with small whole values, so that every sum is exact."""
    shape, start, stop = shape_of(layout), layout.count("b"), len(layout) - layout.count("d")
    batch, sizes = shape[:start], shape[start:stop]
    cells = np.array(list(np.ndindex(sizes)), "int32")
    count = len(cells) // 2 + 1
    chosen = np.argsort(draw.rng.random((*batch, len(cells))))[..., :count]
    if entries == "duplicates":
        chosen[..., 1::2] = chosen[..., :1]
    indices = cells[chosen]
    if entries == "padded":  # an index past the end marks an entry to ignore
        indices[..., -1, :] = sizes
    return draw.integers((*batch, count, *shape[stop:]), dtype, 1, 7), indices


def positions(shape, indices):
    """For each stored entry inside the array: where it is stored, and where it belongs."""
    batch = shape[: indices.ndim - 2]
    indices = np.broadcast_to(indices, batch + indices.shape[-2:])
    for slot in np.ndindex(indices.shape[:-1]):
        cell = (*slot[:-1], *indices[slot])
        if all(at < size for at, size in zip(cell, shape, strict=False)):
            yield slot, cell


def densify(shape, data, indices):
    batch = shape[: indices.ndim - 2]
    data = np.broadcast_to(data, batch + data.shape[len(batch) :])
    dense = np.zeros(shape, data.dtype)
    for slot, cell in positions(shape, indices):
        dense[cell] += data[slot]
    return dense


def gather(dense, data, indices):
    picked = np.zeros(data.shape, dense.dtype)
    for slot, cell in positions(dense.shape, indices):
        picked[slot] = dense[cell]
    return picked


def build(shape, data, indices, unique=False):
    return sparse.BCOO((data, indices), shape=shape, unique_indices=unique)


@smoke(layout="bsd", dtype="float32")
@each(affordable, layout=LAYOUTS, dtype=["float32", "complex128", "int32"], entries=ENTRIES)
def test_todense(draw, layout, dtype, entries):
    shape = shape_of(layout)
    check(
        lambda data, indices: build(shape, data, indices).todense(),
        lambda data, indices: densify(shape, data, indices),
        *stored(draw, layout, dtype, entries),
        **EXACT,
    )


@smoke(layout="ss", dtype="float32")
@each(affordable, layout=LAYOUTS, dtype=["float32", "complex128"], entries=ENTRIES)
def test_round_trip(draw, layout, dtype, entries):
    data, indices = stored(draw, layout, dtype, entries)
    split = {"nse": indices.shape[-2], "n_batch": layout.count("b"), "n_dense": layout.count("d")}
    dense = densify(shape_of(layout), data, indices)
    check(lambda x: sparse.BCOO.fromdense(x, **split).todense(), lambda x: x, dense, **EXACT)


@each(layout=["ss", "bsd"])
def test_fromdense_stores_the_entries(draw, layout):
    shape = shape_of(layout)
    data, indices = stored(draw, layout, "float32")
    dense = densify(shape, data, indices)
    got = sparse.BCOO.fromdense(dense, n_batch=layout.count("b"), n_dense=layout.count("d"))
    assert (got.data.shape, got.indices.shape) == (data.shape, indices.shape)
    assert got.indices.dtype == "int32"
    assert_close(got, build(shape, data, indices), rtol=0, atol=0)


@each(affordable, layout=LAYOUTS, dtype=["float32", "complex128"], entries=["unique", "padded"])
def test_extract(draw, layout, dtype, entries):
    shape = shape_of(layout)
    check(
        lambda x, data, indices: sparse.bcoo_extract(build(shape, data, indices, True), x).data,
        gather,
        draw.normal(shape, dtype),
        *stored(draw, layout, dtype, entries),
        **EXACT,
    )


@each(
    lambda layout, axes, **_: max(axes) < len(layout),
    layout=["s", "ss", "bs", "sd", "bss", "bsd", "bssd"],
    axes=[(0,), (1,), (2,), (0, 1), (1, 3)],
    entries=ENTRIES,
)
def test_reduce_sum(draw, layout, axes, entries):
    shape = shape_of(layout)
    check(
        lambda *arrays: sparse.bcoo_reduce_sum(build(shape, *arrays), axes=axes).todense(),
        lambda *arrays: densify(shape, *arrays).sum(axes),
        *stored(draw, layout, "float32", entries),
        **EXACT,
    )


@each(layout=["s", "ss", "bs", "sd", "sss", "bssd"], entries=ENTRIES)
def test_sum_duplicates(draw, layout, entries):
    shape = shape_of(layout)

    def function(data, indices):
        summed = build(shape, data, indices).sum_duplicates(nse=indices.shape[-2])
        return summed.todense(), build(shape, jnp.ones_like(data), summed.indices).todense()

    def reference(data, indices):  # each position is stored once
        return densify(shape, data, indices), densify(shape, data, indices) != 0

    check(function, reference, *stored(draw, layout, "float32", entries), **EXACT)


def contraction(layout, side):
    """Contract the last sparse axis, batched over the first axis if that is a batch axis."""
    shape, axis = shape_of(layout), layout.rindex("s")
    batch = (0,) if layout[0] == "b" else ()
    axes = "ijkl"[: len(layout)]
    lead = axes[: len(batch)]
    rest = axes[len(batch) :].replace(axes[axis], "")
    formula = f"{axes},{lead}{axes[axis]}z->{lead}{rest + 'z' if side == 'left' else 'z' + rest}"

    def function(data, indices, other):
        matrix = build(shape, data, indices)
        if side == "left":
            numbers = (((axis,), (len(batch),)), (batch, batch))
            return sparse.bcoo_dot_general(matrix, other, dimension_numbers=numbers)
        numbers = (((len(batch),), (axis,)), (batch, batch))
        return sparse.bcoo_dot_general(other, matrix, dimension_numbers=numbers)

    def reference(data, indices, other):
        return np.einsum(formula, densify(shape, data, indices), other)

    return function, reference, (*shape[: len(batch)], shape[axis], 2)


@smoke(layout="bss", dtype="float32", side="left")
@each(
    affordable,
    layout=[layout for layout in LAYOUTS if "s" in layout],
    dtype=["float32", "complex128"],
    side=["left", "right"],
    entries=ENTRIES,
)
def test_dot_general(draw, layout, dtype, side, entries):
    function, reference, shape = contraction(layout, side)
    arrays = stored(draw, layout, dtype, entries)
    check(function, reference, *arrays, draw.integers(shape, dtype), **EXACT)


@each(
    op=["todense", "dot_general"], layout=["bs", "bss", "bbsd"], shared=["data", "indices", "both"]
)
def test_partial_batch(draw, op, layout, shared):
    """A batch axis of length 1 in the data or the indices is broadcast."""
    shape = shape_of(layout)
    data, indices = stored(draw, layout, "float32")
    arrays = data if shared == "indices" else data[:1], indices if shared == "data" else indices[:1]
    if op == "todense":
        check(
            lambda *xs: build(shape, *xs).todense(),
            lambda *xs: densify(shape, *xs),
            *arrays,
            **EXACT,
        )
    else:
        function, reference, other = contraction(layout, "left")
        check(function, reference, *arrays, draw.integers(other, "float32"), **EXACT)


def check_linear(function, reference, x, *fixed):
    """Forward and reverse Jacobians of a linear map, and the Hessian of half its squared norm."""

    def derivatives(x, *fixed):
        hessian = jax.hessian(lambda x: jnp.sum(function(x, *fixed) ** 2) / 2)(x)
        return jax.jacfwd(function)(x, *fixed), jax.jacrev(function)(x, *fixed), hessian

    def expected(x, *fixed):
        columns = np.stack(
            [reference(unit.reshape(x.shape), *fixed) for unit in np.eye(x.size)], -1
        )
        jacobian, flat = columns.reshape(columns.shape[:-1] + x.shape), columns.reshape(-1, x.size)
        return jacobian, jacobian, (flat.T @ flat).reshape(2 * x.shape)

    check(derivatives, expected, x, *fixed, **EXACT)


@smoke(op="todense", layout="ss")
@each(
    # JAX cannot transpose a product with dense dimensions, on any backend.
    lambda op, layout: "d" not in layout or not op.startswith("dot_general"),
    op=["todense", "extract", "dot_general_data", "dot_general_operand"],
    layout=["s", "ss", "bs", "ssd", "bss"],
)
def test_jacobians_and_hessian(draw, op, layout):
    shape = shape_of(layout)
    data, indices = stored(draw, layout, "float32")
    multiply, expect, other_shape = contraction(layout, "left")
    other = draw.integers(other_shape, "float32")
    if op == "todense":
        check_linear(
            lambda *xs: build(shape, *xs).todense(), lambda *xs: densify(shape, *xs), data, indices
        )
    elif op == "extract":
        check_linear(
            lambda x, *xs: sparse.bcoo_extract(build(shape, *xs, unique=True), x).data,
            gather,
            draw.integers(shape, "float32"),
            data,
            indices,
        )
    elif op == "dot_general_data":
        check_linear(multiply, expect, data, indices, other)
    else:
        check_linear(
            lambda x, *xs: multiply(*xs, x), lambda x, *xs: expect(*xs, x), other, data, indices
        )
