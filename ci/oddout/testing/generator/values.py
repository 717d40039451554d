"""The inputs that one program is run on, several sets of them, each of another sort."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from oddout.testing.dtypes import Array, limits
from oddout.testing.generator.draft import Input

# Whole numbers make most results exact, so that the smallest slip shows.
Sort = Literal["whole", "special", "normal", "positive", "wide", "scaled"]
_ELEMENTS = 60_000  # in all sets together, unless two sets have more


def input_sets(inputs: Sequence[Input], total: int, seed: int) -> Iterator[list[Array]]:
    chance = np.random.default_rng(seed)
    others: list[Sort] = ["normal", "positive", "wide", "scaled", "special", "whole"]
    sorts: list[Sort] = [
        "whole",
        "special",
        *(others[at] for at in chance.permutation(len(others))),
    ]
    for sort in sorts[: max(_ELEMENTS // total, 2)]:
        yield [_draw(chance, each, sort) for each in inputs]


def _draw(chance: np.random.Generator, given: Input, sort: Sort) -> Array:
    variable, length = given.variable, given.indexes
    shape, dtype = variable.shape, np.dtype(variable.dtype)
    values: Array
    if given.is_unique:
        values = chance.permutation(length)[: variable.size].reshape(shape)
    elif length:
        is_inside = sort in ("whole", "positive")
        values = chance.integers(*(0, length) if is_inside else (-length - 2, length + 3), shape)
    elif variable.kind == "b":
        values = np.asarray(chance.random(shape) < (0.98 if sort == "positive" else 0.5))
    elif variable.kind in "iu":
        values = _integers(chance, shape, dtype, sort)
    else:
        values = _floats(chance, shape, dtype, sort)
        if variable.kind == "c":
            values = values + 1j * _floats(
                chance, shape, dtype, "whole" if sort == "special" else sort
            )
    with np.errstate(all="ignore"):
        return np.asarray(values).astype(dtype)


def _integers(
    chance: np.random.Generator, shape: Sequence[int], dtype: np.dtype, sort: Sort
) -> Array:
    ends = np.iinfo(dtype)
    if sort == "wide":
        return np.asarray(chance.integers(ends.min, ends.max, shape, dtype, endpoint=True))
    most = 100 if sort == "normal" else 4
    least = 1 if sort == "positive" else max(-most, ends.min)
    values = np.asarray(chance.integers(least, most, shape, dtype, endpoint=True))
    return (
        _with_some(chance, values, [ends.min, ends.max, ends.max - 1])
        if sort == "special"
        else values
    )


def _floats(
    chance: np.random.Generator, shape: Sequence[int], dtype: np.dtype, sort: Sort
) -> Array:
    info = limits(dtype)
    if sort == "whole":
        return np.asarray(chance.integers(-3, 5, shape), float)
    if sort == "positive":
        return np.asarray(chance.uniform(0.25, 2, shape))
    values = np.asarray(chance.standard_normal(shape))
    if sort == "special":
        rare = [np.inf, -np.inf, -0.0, float(info.max), float(info.tiny), float(info.tiny) / 2]
        return _with_some(chance, values, [np.nan, np.nan, np.nan, *rare])
    if sort in ("wide", "scaled"):
        exponents = chance.integers(info.minexp, info.maxexp - 3, shape if sort == "wide" else ())
        return np.asarray(np.ldexp(values, exponents // chance.choice([1, 2, 8])))
    return values


def _with_some(chance: np.random.Generator, values: Array, specials: Sequence[float]) -> Array:
    """A few, and not in every input, so that most of the result still says something."""
    for _ in range(chance.choice([0, 1, 1, 3])):
        place = chance.choice([0, values.size - 1, *chance.integers(values.size, size=2)])
        values.flat[place] = specials[int(chance.integers(len(specials)))]
    return values
