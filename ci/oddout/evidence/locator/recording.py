"""Keeps the programs that a test runs, with their inputs and outputs, in bounded memory."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from oddout.compat import jax_hooks, jax_internals, jaxprs
from oddout.compat.jax_hooks import Program
from oddout.compat.jaxprs import Frame
from oddout.evidence.arrays import Array
from oddout.evidence.difference import float_info
from oddout.evidence.locator.computation import Settings, on_host
from oddout.evidence.locator.source_lines import current_stack

MOST_BYTES = 512 << 20
_FIRST_CALLS = 16  # of one program are all kept; then every power of two
_ODD_CALLS = 4  # more of one program, which raise, or take or give a NaN or an infinity


@dataclass
class Call:
    """One run of a program."""

    program: Program
    settings: Settings
    stack: list[Frame]
    inputs: list[Array]
    outputs: list[Array] | None = None  # None if it raised


class Recorder:
    """Keeps a sample of the calls, which includes the first calls of every program."""

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.total = 0
        self.left_out = 0  # for their size or their types, as opposed to repeats
        self.refused = ""  # the last program that could not be compiled
        self.overwrote = ""  # the last one that changed an input that it was not given to keep
        self._bytes = 0
        self._counts: Counter[Any] = Counter()
        self._odd_counts: Counter[Any] = Counter()

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        """Record calls. Raises IncompatibleJaxError on exit if the record cannot be trusted."""
        jax_hooks.watch(self.watch, self.watch_compiler)
        try:
            yield
        finally:
            jax_hooks.stop_watching()
        if jax_internals.has_started():
            jax_hooks.verify()

    @contextlib.contextmanager
    def watch_compiler(self, program: Program) -> Iterator[None]:
        try:
            yield
        except Exception:
            self.refused = program.name
            raise

    def watch(self, program: Program, arguments: Sequence[Any], run: Callable[[], Any]) -> Any:
        self.total += 1
        jaxpr = program.jaxpr
        size = get_call_bytes(program)
        if size is None or self._bytes + size > MOST_BYTES:
            self.left_out += 1
            return run()
        is_due = self._is_sampled(jaxpr)
        if not is_due and self._odd_counts[jaxpr] >= _ODD_CALLS:
            return run()
        inputs = [*map(on_host, arguments, jaxpr.in_avals)]
        call = Call(program, Settings.current(), [], inputs)
        try:
            results = run()
            with contextlib.suppress(Exception):  # the test gets this error when it reads them
                call.outputs = [*map(on_host, results, jaxpr.out_avals)]
            if any(map(_has_changed, arguments, inputs, jaxpr.in_avals)):
                self.overwrote = program.name
            return results
        finally:
            if is_due or self._is_odd(call):
                call.stack = current_stack()
                self.calls.append(call)
                self._bytes += size

    def _is_sampled(self, jaxpr: Any) -> bool:
        self._counts[jaxpr] += 1
        return self._counts[jaxpr] <= _FIRST_CALLS or self._counts[jaxpr].bit_count() == 1

    def _is_odd(self, call: Call) -> bool:
        arrays = [*call.inputs, *(call.outputs or ())]
        floats = (array for array in arrays if float_info(array.dtype))
        is_odd = call.outputs is None or not all(np.isfinite(array).all() for array in floats)
        self._odd_counts[call.program.jaxpr] += is_odd
        return is_odd


def get_call_bytes(program: Program) -> int | None:
    """Return the size of the inputs and outputs of `program`, or None unless all are arrays."""
    if program.jaxpr is None:
        return None
    types = [*program.jaxpr.in_avals, *program.jaxpr.out_avals]
    if not all(map(jaxprs.is_array, types)):
        return None
    return sum(int(aval.size * aval.dtype.itemsize) for aval in types)


def _has_changed(argument: Any, before: Array, aval: Any) -> bool:
    is_donated = isinstance(argument, jax.Array) and argument.is_deleted()
    return not is_donated and on_host(argument, aval).tobytes() != before.tobytes()
