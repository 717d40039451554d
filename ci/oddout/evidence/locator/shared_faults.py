"""Looks for faults that the judge has too, by setting the CPU's results against NumPy's."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator

import jax

from oddout.compat import jaxprs
from oddout.evidence.locator.computation import Computation, Place
from oddout.evidence.locator.grading import grade, grade_of
from oddout.evidence.locator.recording import Call
from oddout.evidence.locator.reduction import as_steps, insides, smallest_suspect
from oddout.evidence.locator.suspects import Suspect
from oddout.evidence.locator.walking import OutOfTimeError, check_time
from oddout.testing.oracle import functions

_CALLS_CHECKED = 4  # of one program
_log = logging.getLogger(__name__)


def shared_faults(calls: Iterable[Call], deadline: float) -> list[Suspect]:
    """None on a GPU: what it shares with the CPU is located there, where no input can fault it."""
    found: list[Suspect] = []
    checked: Counter[object] = Counter()
    for call in calls if jax.default_backend() == "cpu" else ():
        checked[call.program.jaxpr] += 1
        if call.outputs is None or checked[call.program.jaxpr] > _CALLS_CHECKED:
            continue
        try:
            found.extend(_in_call(call, deadline))
        except OutOfTimeError:
            break
        except Exception:  # as for a program that takes a PRNG key
            _log.debug("%s cannot be set against NumPy", call.program.name, exc_info=True)
    return found


def _in_call(call: Call, deadline: float) -> Iterator[Suspect]:
    body, settings = jaxprs.body_of(call.program.jaxpr), call.settings._replace(by_numpy=True)
    whole = as_steps(body, call.inputs, settings, place=Place((call.stack,)))
    yield from _inaccurate_functions(whole, deadline)
    # Only where its results are exactly the call's do the recorded ones save a compilation.
    same = call.outputs if whole.steps and len(whole.outputs) == len(body.results) else None
    if whole.steps and (grade(whole, same, same) if same else grade_of(whole)).level:
        yield from filter(None, [smallest_suspect(whole, deadline)])


def _inaccurate_functions(whole: Computation, deadline: float) -> Iterator[Suspect]:
    """Each by itself, since the bound on a whole program has room for such an error."""
    for step in whole.steps:
        check_time(deadline)
        for inside in insides(step, whole.settings):
            yield from _inaccurate_functions(inside, deadline)
        if step.name in functions.RULES:
            alone = Computation([step], whole.settings)
            if (verdict := grade_of(alone)).level:
                yield Suspect(alone, verdict)
