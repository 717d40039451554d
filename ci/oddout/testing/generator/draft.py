"""A program while it is being written: its lines, and the type of each variable."""

import itertools
import math
import random
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from oddout.testing.dtypes import NEED_X64
from oddout.testing.generator import shapes
from oddout.testing.generator.shapes import Shape

T = TypeVar("T")
MODULES = {"jax": jax, "jnp": jnp, "lax": lax, "np": np}  # that a program's text may name
# Each dtype's kind, and how often it is drawn: float, complex, signed, unsigned, bool.
DTYPES = {
    "float32": ("f", 40),
    "bfloat16": ("f", 10),
    "float16": ("f", 6),
    "float64": ("f", 30),
    "complex64": ("c", 4),
    "complex128": ("c", 3),
    "int8": ("i", 4),
    "int16": ("i", 1),
    "int32": ("i", 10),
    "int64": ("i", 8),
    "uint8": ("u", 3),
    "uint16": ("u", 1),
    "uint32": ("u", 2),
    "uint64": ("u", 2),
    "bool": ("b", 3),
}
ANY, NUMBERS, REAL, ORDERED, INEXACT = "fciub", "fciu", "fiu", "fiub", "fc"


class Variable(NamedTuple):
    name: str
    shape: Shape
    dtype: str

    def __str__(self) -> str:
        return self.name

    @property
    def kind(self) -> str:
        return DTYPES[self.dtype][0]

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Input(NamedTuple):
    variable: Variable
    indexes: int = 0  # the length of the axis that its values are positions on
    is_unique: bool = False  # and then they are all within that axis


class Operation(NamedTuple):
    """One kind of step. `write` gets a fitting operand, and gives the result or its text."""

    write: Callable[["Draft", Variable], "str | Variable"]
    kinds: str
    least_rank: int
    is_everyday: bool


OPERATIONS: list[Operation] = []


def operation(
    kinds: str = ANY, rank: int = 0, *, everyday: bool = False
) -> Callable[[Callable[["Draft", Variable], Any]], None]:
    return lambda write: OPERATIONS.append(Operation(write, kinds, rank, everyday))


@dataclass
class Draft:
    """The body of a function. An inner function's draft shares the inputs and the names."""

    chance: random.Random
    x64: bool
    total: int  # about as many elements as an array may grow to
    depth: int = 0
    is_transformed: bool = False  # under vmap or a derivative
    lines: list[str] = field(default_factory=list)
    variables: list[Variable] = field(default_factory=list)
    inputs: list[Input] = field(default_factory=list)
    numbers: Iterator[int] = field(default_factory=itertools.count)

    def pick(self, *options: T) -> T:
        return self.chance.choice(options)

    def maybe(self, probability: float = 0.5) -> bool:
        return self.chance.random() < probability

    def axis(self, x: Variable) -> int:
        return self.chance.randrange(x.rank)

    def axes(self, x: Variable) -> tuple[int, ...]:
        count = self.pick(1, 1, self.chance.randint(1, x.rank))
        return tuple(sorted(self.chance.sample(range(x.rank), count)))

    def length(self, times: int) -> int:
        """For a new axis of an array that has `times` elements without it."""
        return shapes.draw_length(self.chance, 2 * self.total // times)

    def dtype(self, kinds: str = ANY) -> str:
        weights = {
            name: weight
            for name, (kind, weight) in DTYPES.items()
            if kind in kinds and (self.x64 or name not in NEED_X64)
        }
        return self.chance.choices(list(weights), list(weights.values()))[0]

    def variable(self, shape: Sequence[int], dtype: str, letter: str = "v") -> Variable:
        return Variable(f"{letter}{next(self.numbers)}", tuple(shape), dtype)

    def input(
        self, shape: Sequence[int], dtype: str, indexes: int = 0, *, unique: bool = False
    ) -> Variable:
        self.inputs.append(Input(self.variable(shape, dtype, "x"), indexes, unique))
        return self.inputs[-1].variable

    def like(self, x: Variable) -> Variable:
        """An earlier variable of the same type, or a new input."""
        earlier = [each for each in self.variables if each[1:] == x[1:]]
        is_reused = earlier and self.maybe(0.5 if earlier[1:] else 0.15)
        return self.pick(*earlier) if is_reused else self.input(x.shape, x.dtype)

    def partner(self, x: Variable) -> str:
        """An expression that broadcasts against `x`."""
        if self.maybe(0.15) and x.kind != "b":
            return str(
                self.pick(
                    *(0, 1, 2, 3, 7),
                    *((-1, -2) if x.kind != "u" else ()),
                    *((0.5, 0.1) if x.kind in INEXACT else ()),
                )
            )
        fitting = [v for v in self.variables if v is not x and v.dtype == x.dtype and _fits(v, x)]
        if fitting and self.maybe():
            return self.pick(*fitting).name
        shape = x.shape[self.chance.randint(0, x.rank) * self.maybe(0.4) :]
        if shape and self.maybe(0.4):
            wider = self.chance.randrange(len(shape))
            shape = tuple(
                self.length(x.size) if (at, length) == (wider, 1) else self.pick(1, length)
                for at, length in enumerate(shape)
            )
        if shape and self.maybe(0.1):
            return f"(jnp.arange({shape[-1]}) % 5).astype('{x.dtype}')"
        return self.input(shape, self.dtype(x.kind) if self.maybe(0.08) else x.dtype).name

    def add(self, expression: str, like: Variable | None = None) -> Variable:
        """Assign it to a new variable. JAX is asked for the type, unless it is `like` another's."""
        if like is None:
            like = self._type_of(expression)
        result = self.variable(like.shape, like.dtype)
        self.lines.append(f"{result} = {expression}")
        self.variables.append(result)
        return result

    def _type_of(self, expression: str) -> Variable:
        names = set(re.findall(r"\b[xv]\d+\b", expression))
        known = [*self.variables, *(each.variable for each in self.inputs)]
        used = {each.name: jax.ShapeDtypeStruct(*each[1:]) for each in known if each.name in names}
        function = eval(f"lambda {', '.join(used)}: {expression}", dict(MODULES))
        result = jax.eval_shape(function, *used.values())
        return Variable("", result.shape, result.dtype.name)

    def cast(self, x: Variable, dtype: str) -> Variable:
        if x.dtype == dtype:
            return x
        part = ".real" if x.kind == "c" and DTYPES[dtype][0] != "c" else ""
        return self.add(f"{x}{part}.astype('{dtype}')", x._replace(dtype=dtype))

    def without_half_precision(self, x: Variable) -> Variable:
        return self.cast(x, "float32") if x.dtype.endswith("16") else x

    def reshape(self, x: Variable, shape: Shape) -> Variable:
        return x if x.shape == shape else self.add(f"{x}.reshape({shape})", x._replace(shape=shape))

    def apply(self, step: Operation, x: Variable) -> Variable:
        """First cuts, converts and reshapes `x` into something that the operation takes."""
        while x.size > 4 * self.total:
            axis = x.shape.index(max(x.shape))
            x = self.add(f"{x}[{':, ' * axis}:{max(x.shape[axis] * self.total // x.size, 1)}]")
        if x.kind not in step.kinds:
            x = self.cast(x, self.dtype(step.kinds))
        if x.rank < step.least_rank:
            x = self.reshape(x, shapes.regrouped(self.chance, x.shape, step.least_rank))
        result = step.write(self, x)
        return self.add(result) if isinstance(result, str) else result

    def inner(self, *parameters: Variable, is_transformed: bool = False) -> "Draft":
        return replace(
            self,
            depth=self.depth + 1,
            is_transformed=self.is_transformed or is_transformed,
            lines=[],
            variables=[*self.variables, *parameters],
        )

    def define(self, inner: "Draft", parameters: Sequence[Variable], result: str) -> str:
        name = f"f{next(self.numbers)}"
        self.lines.append(f"def {name}({', '.join(map(str, parameters))}):")
        self.lines += [f"    {line}" for line in (*inner.lines, f"return {result}")]
        return name


def _fits(part: Variable, whole: Variable) -> bool:
    pairs = zip(reversed(part.shape), reversed(whole.shape), strict=False)
    return part.rank <= whole.rank and all(length in (1, other) for length, other in pairs)
