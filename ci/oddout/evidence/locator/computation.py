"""A few operations with their inputs, which can be compiled alone for the device or the judge."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from oddout.compat import jax_hooks, jaxprs
from oddout.compat.jaxprs import Body, Equation, Frame
from oddout.evidence.arrays import Array
from oddout.evidence.locator import interpreter
from oddout.evidence.locator.interpreter import Side
from oddout.testing.dtypes import wide_type
from oddout.testing.oracle import programs as oracle
from oddout.testing.oracle.bounded import Bounded, given

# What makes the CPU a judge. A release that lacks one of these does not need it.
JUDGE_OPTIONS: dict[str, Any] = {
    "xla_cpu_enable_fast_math": False,
    "xla_cpu_enable_fast_min_max": False,
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_cpu_experimental_onednn_fusion_type": "",
    "xla_cpu_use_onednn": False,
    "xla_disable_hlo_passes": "",
}
Options = tuple[tuple[str, Any], ...]  # for the device's compiler
_MOST_COMPILED = 4000
_compiled: dict[Hashable, Any] = {}


class Settings(NamedTuple):
    """JAX's options that decide what a jaxpr is lowered to, and what judges it."""

    x64: bool
    matmul_precision: str | None
    threefry_partitionable: bool
    by_numpy: bool = False  # NumPy's bounds judge the results, in place of the CPU

    @classmethod
    def current(cls) -> "Settings":
        config: Any = jax.config
        return cls(
            config.jax_enable_x64,
            config.jax_default_matmul_precision,
            config.jax_threefry_partitionable,
        )

    @contextlib.contextmanager
    def applied(self, side: Side) -> Iterator[None]:
        precision = self.matmul_precision if side is Side.DEVICE else "highest"
        with (
            jax_hooks.unwatched(),
            jax.enable_x64(self.x64 or side is Side.EXACT),
            jax.default_matmul_precision(precision),
            jax.threefry_partitionable(self.threefry_partitionable),
            jax.debug_nans(False),
            jax.debug_infs(False),
            jax.disable_jit(False),
            jax.transfer_guard("allow"),
            jax.default_device(None),
        ):
            yield


@dataclass(eq=False)
class Value:
    """An operand or a result. A PRNG key is held as its bits."""

    array: Array
    aval: Any
    is_constant: bool = False  # written into the program, where the compiler can see it

    @property
    def type_name(self) -> str:
        return f"{self.aval.dtype}[{','.join(map(str, self.aval.shape))}]"


class Place(NamedTuple):
    """Where in the user's program an operation was."""

    callers: tuple[Any, ...] = ()  # from the innermost: equations, or lists of frames
    context: str = ""

    def frames(self) -> Iterator[Frame]:
        for caller in self.callers:
            yield from caller if isinstance(caller, list) else jaxprs.frames_of(caller)


class Step(NamedTuple):
    equation: Equation
    params: dict[str, Any]
    operands: Sequence[Value]
    results: Sequence[Value]
    place: Place = Place()

    @property
    def name(self) -> str:
        return str(self.equation.primitive.name)


class Computation:
    """Steps in their order. What they use and do not compute is an input, as it was recorded."""

    def __init__(
        self,
        steps: Sequence[Step],
        settings: Settings,
        outputs: Sequence[Value] | None = None,
        donated: Sequence[Value] = (),
    ) -> None:
        self.steps, self.settings = steps, settings
        self.chosen_outputs = outputs  # None for all the results of the last step
        computed = {value for step in steps for value in step.results}
        used = dict.fromkeys(value for step in steps for value in step.operands)
        self.inputs = [value for value in used if value not in computed and not value.is_constant]
        self._constants = [value for value in used if value.is_constant]
        self.donated = [value for value in self.inputs if value in donated]

    def with_steps(self, steps: Sequence[Step], outputs: Sequence[Value]) -> "Computation":
        return Computation(steps, self.settings, outputs, self.donated)

    @property
    def outputs(self) -> Sequence[Value]:
        return self.chosen_outputs or self.steps[-1].results

    @property
    def donated_positions(self) -> tuple[int, ...]:
        return tuple(map(self.inputs.index, self.donated))

    @functools.cached_property
    def is_sharded(self) -> bool:
        return self.settings.by_numpy and any(jaxprs.is_sharded(s.equation) for s in self.steps)

    @property
    def arrays(self) -> list[Array]:
        return [value.array for value in self.inputs]

    def run(
        self, side: Side, arrays: Sequence[Array] | None = None, options: Options = ()
    ) -> list[Array]:
        arrays = self.arrays if arrays is None else arrays
        if side is Side.JUDGE and self.settings.by_numpy:
            return [each.in_place_of(np.zeros((), each.dtype)) for each in self.bounds]
        if side is Side.EXACT:
            arrays = [array.astype(wide_type(array.dtype)) for array in arrays]
        how = Compilation(side, self.settings, options, self.donated_positions)
        return run(self._key, self.function(side), arrays, how)

    def lower_to_text(
        self, side: Side = Side.DEVICE, platforms: tuple[str, ...] | None = None
    ) -> str:
        """Return the StableHLO of the function of `side`, under the device's settings."""
        jitted = jax.jit(
            self.function(side), keep_unused=True, donate_argnums=self.donated_positions
        )
        with self.settings.applied(Side.DEVICE):
            return str(jitted.trace(*self.arrays).lower(lowering_platforms=platforms).as_text())

    def judged(self, found: Sequence[Array]) -> list[Array]:
        """Return the reference results. The steps of a group are not compiled together.

        Where NumPy's bounds let any result pass, the reference is the element of `found`.
        """
        if self.settings.by_numpy:
            return [each.in_place_of(one) for each, one in zip(self.bounds, found, strict=True)]
        return self.run(Side.JUDGE) if len(self.steps) == 1 else self._run_step_by_step()

    def _run_step_by_step(self) -> list[Array]:
        computed: dict[Value, Value] = {}
        for step in self.steps:
            operands = [computed.get(value, value) for value in step.operands]
            arrays = Computation([step._replace(operands=operands)], self.settings).run(Side.JUDGE)
            for value, array in zip(step.results, arrays, strict=True):
                computed[value] = Value(array, value.aval)
        return [computed[value].array for value in self.outputs]

    @functools.cached_property
    @np.errstate(all="ignore")
    def bounds(self) -> list[Bounded]:
        values = {value: given(value.array) for value in (*self.inputs, *self._constants)}
        for step in self.steps:
            operands = [values[value] for value in step.operands]
            types = [result.aval for result in step.results] or self.types_of(step)
            results = oracle.apply(step.equation, step.params, operands, types)
            values.update(zip(step.results, results, strict=False))
        return [values[value] for value in self.chosen_outputs] if self.chosen_outputs else results

    def types_of(self, step: Step) -> list[Any]:
        """The types of its results, which follow from those of its operands."""
        types = [jax.ShapeDtypeStruct(each.aval.shape, each.aval.dtype) for each in step.operands]
        with self.settings.applied(Side.DEVICE):
            return list(
                jax.eval_shape(lambda *given: self.apply(step, [*given], Side.DEVICE), *types)
            )

    def function(self, side: Side) -> Callable[..., list[Any]]:
        def compute(*arrays: Any) -> list[Any]:
            known = dict(zip(self.inputs, arrays, strict=True))
            for constant in self._constants:
                dtype = constant.array.dtype
                known[constant] = constant.array.astype(
                    wide_type(dtype) if side is Side.EXACT else dtype
                )
            values = {value: jaxprs.from_bits(array, value.aval) for value, array in known.items()}
            for step in self.steps:
                operands = [values[value] for value in step.operands]
                results = self.apply(step, operands, side)
                values.update(zip(step.results, results, strict=False))
            if self.chosen_outputs:
                results = [values[value] for value in self.chosen_outputs]
            return [*map(jaxprs.to_bits, results)]

        return compute

    def apply(self, step: Step, operands: list[Any], side: Side) -> list[Any]:
        if self.is_sharded and jaxprs.is_sharded(step.equation):
            return jaxprs.bind(step.equation.primitive, operands, step.params)
        return interpreter.apply(step.equation, step.params, operands, side)

    @functools.cached_property
    def _key(self) -> Hashable:
        names: dict[Value, Hashable] = {v: (at, v.aval.dtype) for at, v in enumerate(self.inputs)}
        names |= {value: (value.aval.dtype, value.array.tobytes()) for value in self._constants}
        parts: list[Hashable] = []
        for at, step in enumerate(self.steps):
            operands = tuple(names[value] for value in step.operands)
            parts.append((step.equation.primitive, tuple(step.params.items()), operands))
            names |= {value: ("result", at, number) for number, value in enumerate(step.results)}
        return (*parts, tuple(names[value] for value in self.chosen_outputs or ()))


def run_body(body: Body, arrays: Sequence[Array], side: Side, settings: Settings) -> list[Array]:
    """Compile a whole jaxpr, and run it."""
    types = [parameter.aval for parameter in body.parameters[len(body.constants) :]]

    def compute(*inputs: Any) -> list[Any]:
        constants = [jaxprs.from_bits(*pair) for pair in _constants_of(body)]
        arguments = [jaxprs.from_bits(*pair) for pair in zip(inputs, types, strict=True)]
        results = interpreter.evaluate(body._replace(constants=constants), arguments, side)
        return [*map(jaxprs.to_bits, results)]

    return run(_Same(body.equations), compute, arrays, Compilation(side, settings))


def _constants_of(body: Body) -> list[tuple[Array, Any]]:
    pairs = zip(body.constants, body.parameters, strict=False)
    return [(on_host(constant, parameter.aval), parameter.aval) for constant, parameter in pairs]


def on_host(value: Any, aval: Any) -> Array:
    """A copy, since the device's buffer may be donated."""
    with jax_hooks.unwatched(), jax.transfer_guard("allow"):
        if jaxprs.is_key(aval):
            return np.array(jaxprs.to_bits(value))
        return np.array(value).astype(aval.dtype, copy=False)


def on_device(arrays: Sequence[Array], donated: Sequence[int]) -> list[Any]:
    """Only a buffer of JAX's own can be donated."""
    return [
        jax.device_put(array, may_alias=False) if at in donated else array
        for at, array in enumerate(arrays)
    ]


class Compilation(NamedTuple):
    """How a function is compiled."""

    side: Side
    settings: Settings
    options: Options = ()
    donated: tuple[int, ...] = ()


def run(
    key: Hashable, function: Callable[..., list[Any]], arrays: Sequence[Array], how: Compilation
) -> list[Array]:
    key = (key, how, *((array.shape, array.dtype) for array in arrays))
    with how.settings.applied(how.side):
        if (program := _compiled.get(key)) is None:
            if len(_compiled) > _MOST_COMPILED:
                _compiled.clear()
            program = _compiled[key] = _compile(function, arrays, how)
        return [np.asarray(result) for result in program(*on_device(arrays, how.donated))]


def _compile(function: Callable[..., list[Any]], arrays: Sequence[Array], how: Compilation) -> Any:
    is_judge = how.side in (Side.JUDGE, Side.EXACT)
    # Naming even the one device puts a sharding into the program, which can hide a fault.
    place = jax.sharding.make_single_device_sharding(jax_hooks.separate_cpu()) if is_judge else None
    traced = jax.jit(function, in_shardings=place, out_shardings=place, donate_argnums=how.donated)
    with warnings.catch_warnings(action="ignore"):  # a suite may make an unused donation an error
        return traced.lower(*arrays).compile(judge_options() if is_judge else dict(how.options))


@functools.cache
def judge_options() -> dict[str, Any]:
    place = jax.sharding.make_single_device_sharding(jax_hooks.separate_cpu())
    trivial = jax.jit(lambda: 0, out_shardings=place).lower()
    options = dict(JUDGE_OPTIONS)
    while True:
        try:
            trivial.compile(options)
            return options
        except jax.errors.JaxRuntimeError as error:
            unknown = [name for name in options if name in str(error)]
            if not unknown:
                raise
            del options[unknown[0]]


class _Same:
    """A key for one object, which it keeps alive so that its id is not given to another."""

    def __init__(self, held: object) -> None:
        self._held = held

    def __hash__(self) -> int:
        return id(self._held)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other._held is self._held
