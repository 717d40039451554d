"""Makes JAX's default device return a GPU's values, in a process of its own.

The lowering of a primitive is replaced for the default device only, so the locator's judge, which
has its own CPU client, is unchanged. Run as a script, it prints what the locator says of each
scenario in the module that its argument names.
"""

import contextlib
import dataclasses
import functools
import importlib
import json
import math
import subprocess
import sys
from pathlib import Path

import jax
from jax._src.interpreters import mlir


@contextlib.contextmanager
def replace_on_device(**implementations):
    """Each implementation gets the primitive's `bind`, its operands and its parameters."""
    in_progress = set()  # the primitives whose replacement is being lowered

    def lower(primitive, rule, context, *operands, **params):
        is_on_device = context.module_context.backend in (None, jax.devices()[0].client)
        if primitive in in_progress or not is_on_device:
            return rule(context, *operands, **params)
        implementation = implementations[primitive.name.replace("-", "_")]
        function = functools.partial(implementation, primitive.bind, **params)
        in_progress.add(primitive)
        try:
            return mlir.lower_fun(function, primitive.multiple_results)(context, *operands)
        finally:
            in_progress.remove(primitive)

    entries = [
        (table, primitive, entry)
        for table in (mlir._lowerings, mlir._platform_specific_lowerings["cpu"])
        for primitive, entry in table.items()
        if primitive.name.replace("-", "_") in implementations
    ]
    for table, primitive, entry in entries:
        rule = functools.partial(lower, primitive, entry.rule)
        table[primitive] = dataclasses.replace(entry, rule=rule)
    jax.clear_caches()
    try:
        yield
    finally:
        for table, primitive, entry in entries:
            table[primitive] = entry
        jax.clear_caches()


@contextlib.contextmanager
def open_locator(**implementations):
    from oddout.evidence.locator import computation
    from oddout.evidence.locator.locate import Locator

    computation._compiled.clear()  # it has the programs of the previous device
    with (
        replace_on_device(**implementations),
        contextlib.closing(Locator(lambda suspect: suspect.operation)) as locator,
    ):
        yield locator


def locate(run_test, **implementations):
    with open_locator(**implementations) as locator:
        return locator.locate(lambda: bool(run_test()), math.inf)


def run_scenarios(module_name):
    """Return the answer of each function in the module's SCENARIOS, as JSON, by name.

    The locator patches JAX for the rest of its process, so it gets a process of its own.
    """
    command = [sys.executable, "-m", __spec__.name, module_name]
    return json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[3]))


if __name__ == "__main__":
    answers = {}
    for name, scenario in importlib.import_module(sys.argv[1]).SCENARIOS.items():
        answer = scenario()
        operations = [json.loads(each.to_json()) for each in answer.operations] if answer else []
        answers[name] = answer and answer._asdict() | {"operations": operations}
    print(json.dumps(answers))
