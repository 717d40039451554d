"""Runs one generated program, checks its results, and names the operation if any is wrong."""

import contextlib
import dataclasses
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from oddout.compat import jaxprs
from oddout.core.text import shorten
from oddout.evidence.arrays import Array
from oddout.evidence.diagnosis import diagnose
from oddout.evidence.difference import Difference
from oddout.evidence.locator.computation import Settings, on_device
from oddout.evidence.locator.reduction import as_steps, smallest_suspect
from oddout.evidence.locator.reproduction import with_evidence
from oddout.formats.folder import Property
from oddout.formats.operations import NO_OPERATION, OPERATION
from oddout.testing.generator.programs import Program, generate
from oddout.testing.oracle import programs as oracle
from oddout.testing.oracle.bounded import Bounded, given

_SECONDS_TO_REDUCE = 30


class Failure(NamedTuple):
    """What the program's test reports."""

    message: str
    properties: list[tuple[str, str]]  # for JUnit


class UnjudgedError(Exception):
    """The program could not be written or bounded, which says nothing of the backend."""


@contextlib.contextmanager
def _not_the_backends() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise UnjudgedError(f"oddout cannot judge it: {shorten(repr(error), 300)}") from error


@np.errstate(all="ignore")
def try_program(seed: int, number: int, test: str, evidence: Path | None) -> Failure | None:
    with _not_the_backends():
        program = generate(seed, number)
    print(program.script(), flush=True)  # for the report of a crash
    with jax.enable_x64(program.x64):
        with _not_the_backends():
            jitted = jax.jit(program.function(), donate_argnums=program.donated)
            traced = jitted.trace(*program.types)
            body, compiled = jaxprs.body_of(traced.jaxpr), None
        for arrays in program.input_sets():
            try:
                compiled = compiled or traced.lower().compile()
                found = [*map(np.asarray, compiled(*on_device(arrays, program.donated)))]
            except jax.errors.JaxRuntimeError as error:
                if compiled and jax.default_backend() != "cpu":
                    raise  # it may be a fault of the GPU, which is not provoked again
                failure: Failure | None = Failure(
                    f"JaxRuntimeError: {shorten(str(error), 2000)}", []
                )
            else:
                with _not_the_backends():
                    bounds = oracle.evaluate(body, [*map(given, arrays)])
                failure = _first_wrong(found, bounds)
            if failure:
                located = _locate(program, body, arrays, test, evidence) if evidence else []
                return Failure(f"{failure.message}\n\n{program.text}", failure.properties + located)
    return None


def _first_wrong(found: list[Array], bounds: list[Bounded]) -> Failure | None:
    for at, (result, bound) in enumerate(zip(found, bounds, strict=True)):
        if (wrong := bound.violated_by(result)).any():
            expected = np.where(wrong, bound.in_place_of(result), result)
            diagnosis, detail = diagnose(Difference(result, expected, 0, 0))
            first = np.flatnonzero(wrong)[0]
            right = f"{bound.value.flat[first]} ± {bound.errors.flat[first]:.1g}".removesuffix(
                " ± 0"
            )
            message = (
                f"Result {at} is wrong in {wrong.sum():,} of {wrong.size:,} elements. "
                f"The first is {result.flat[first]}, where NumPy gives {right}."
            )
            return Failure(message, [(Property.DIAGNOSIS, diagnosis), (Property.DETAIL, detail)])
    return None


def _locate(
    program: Program, body: jaxprs.Body, arrays: list[Array], test: str, evidence: Path
) -> list[tuple[str, str]]:
    try:
        whole = as_steps(body, arrays, Settings.current()._replace(by_numpy=True), program.donated)
        suspect = smallest_suspect(whole, time.monotonic() + _SECONDS_TO_REDUCE, any_dtype=True)
        operation = with_evidence(suspect, evidence, test) if suspect else None
    except Exception as error:  # it must not take the place of the finding
        return [(NO_OPERATION, f"Locating the operation failed: {shorten(repr(error), 200)}")]
    if operation is None:
        return [(NO_OPERATION, "It was right when it was compiled again to locate the operation.")]
    # With no test to explain, it is enough that it is wrong on its own inputs.
    return [(OPERATION, dataclasses.replace(operation, confirmed=True).to_json())]
