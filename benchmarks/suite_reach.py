"""Counts the public `lax` primitives that the suite reaches. Arguments go to pytest.

Each checked function is traced and not run. A primitive counts if it is still in the program once
dead code is removed; one that JAX adds only while lowering another does not.
"""

import sys
from pathlib import Path
from unittest import mock

import jax
import pytest
from jax import lax
from jax.extend.core import Primitive, subjaxprs
from jax.interpreters.partial_eval import dce_jaxpr

from oddout.testing import calls, checks

SUITE = Path(__file__).parents[1] / "suite"


def public_primitives():
    members = [*vars(lax).values(), *vars(lax.linalg).values()]
    return {member.name for member in members if isinstance(member, Primitive)}


def primitives_in(jaxpr):
    names = {equation.primitive.name for equation in jaxpr.eqns}
    return names.union(*map(primitives_in, subjaxprs(jaxpr)))


class Tracing:
    """A pytest plugin that records each case's primitives in place of running its checks."""

    def __init__(self):
        self.cases = {}

    @pytest.fixture(autouse=True)
    def trace_checks(self, request):
        found = self.cases[request.node.nodeid] = set()

        def trace(call, *_):
            with calls.with_options(call):
                jaxpr = jax.make_jaxpr(lambda *xs: call.function(*xs))(*call.inputs).jaxpr
                found.update(primitives_in(dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))[0]))
            return []

        with mock.patch.object(checks, "each_result", trace):
            yield


def main():
    tracing, public = Tracing(), public_primitives()
    if code := pytest.main([str(SUITE), "-qq", "-p", "no:cacheprovider", *sys.argv[1:]], [tracing]):
        sys.exit(code)
    reached = public & set().union(*tracing.cases.values())
    print(f"jax {jax.__version__}: {len(reached)} of {len(public)} primitives")
    print("Not reached:", ", ".join(sorted(public - reached)))
    idle = [case for case, found in tracing.cases.items() if not found]
    print("Cases that pass no operation to a check:", *idle)


if __name__ == "__main__":
    main()
