"""A whole program, from a seed and its number."""

import math
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from oddout.testing.dtypes import Array

# Importing these adds their steps to OPERATIONS.
from oddout.testing.generator import elementwise, linear, rearranging, reducing  # noqa: F401
from oddout.testing.generator.draft import MODULES, OPERATIONS, Draft, Input, Operation
from oddout.testing.generator.nesting import extend
from oddout.testing.generator.shapes import draw_shape, draw_total
from oddout.testing.generator.values import input_sets

_LARGE_PRIME = 1_000_003


@dataclass(frozen=True)
class Program:
    """The text of a function `f`, with what it takes to call it."""

    name: str
    text: str
    inputs: list[Input]
    x64: bool
    donated: tuple[int, ...]
    total: int
    seed: int

    @property
    def types(self) -> list[Any]:
        return [
            jax.ShapeDtypeStruct(each.variable.shape, each.variable.dtype) for each in self.inputs
        ]

    def script(self) -> str:
        """Compiles it and runs it once, which is all that a crash usually takes."""
        arguments = [f"jnp.zeros({each.shape}, '{each.dtype}')" for each in self.types]
        mesh = "jax.sharding.Mesh(np.reshape(jax.devices()[:4], (2, 2)), ('a', 'b'))"
        lines = [
            "import jax, jax.numpy as jnp, numpy as np",
            "from jax import lax",
            *["jax.config.update('jax_enable_x64', True)"] * self.x64,
            *["jax.config.update('jax_num_cpu_devices', 4)", f"mesh = {mesh}"]
            * ("mesh" in self.text),
            self.text,
            f"print(jax.jit(f, donate_argnums={self.donated})({', '.join(arguments)}))",
        ]
        return "\n".join(lines)

    def function(self) -> Callable[..., Any]:
        names: dict[str, Any] = {**MODULES, "mesh": device_mesh()}
        exec(compile(self.text, f"<program {self.name}>", "exec"), names)
        function: Callable[..., Any] = names["f"]
        return function

    def input_sets(self) -> Iterator[list[Array]]:
        return input_sets(self.inputs, self.total, self.seed)


def device_mesh() -> Any:
    """Four devices where there are as many, as the CPU can pretend to have."""
    shape = {1: (1, 1), 2: (2, 1), 3: (2, 1)}.get(len(jax.local_devices()), (2, 2))
    return jax.sharding.Mesh(np.reshape(jax.local_devices()[: math.prod(shape)], shape), ("a", "b"))


def first_steps(seed: int, number: int) -> list[Operation]:
    """A seed goes through every sequence once before it repeats one, in an order of its own.

    Even numbers begin with three everyday steps, and odd ones with two steps of any kind.
    """
    turn, is_odd = divmod(number, 2)
    choices = sorted(OPERATIONS, key=lambda each: each.write.__name__)
    choices = [each for each in choices if is_odd or each.is_everyday]
    random.Random(seed).shuffle(choices)
    length = 2 if is_odd else 3
    code = (turn + seed) * _LARGE_PRIME % len(choices) ** length
    return [choices[code // len(choices) ** at % len(choices)] for at in range(length)]


def generate(seed: int, number: int) -> Program:
    chance = random.Random(f"{seed}-{number}")
    draft = Draft(chance, x64=chance.random() < 0.25, total=draw_total(chance))
    steps = first_steps(seed, number)
    with jax.enable_x64(draft.x64):
        x = draft.input(draw_shape(chance, draft.total), draft.dtype(steps[0].kinds))
        draft.variables.append(x)
        for step in steps:
            x = draft.apply(step, x)
        # Each kernel adds to the time of compiling, and most faults need only a few steps.
        x = extend(draft, x, chance.choices((0, 1, 2, 5), (28, 6, 2, 1))[0])
    others = [each for each in draft.variables[1:] if each != x and draft.maybe(0.1)]
    lines = [*draft.lines, f"return [{', '.join(map(str, [*others, x]))}]"]
    body = "".join(f"    {line}\n" for line in lines)
    inputs = [each for each in draft.inputs if f"{each.variable}" in body]
    text = f"def f({', '.join(str(each.variable) for each in inputs)}):\n{body}"
    donated = tuple(
        at for at, each in enumerate(inputs) if each.variable[1:] == x[1:] and draft.maybe()
    )
    return Program(
        f"{seed}-{number}", text, inputs, draft.x64, donated, draft.total, chance.getrandbits(63)
    )
