"""A library whose internals have changed must never change a result."""

import importlib.util
import json
import os
import shutil
from pathlib import Path

import pytest

TWO_PROGRAMS = """
    import jax, pytest
    @pytest.mark.parametrize("factor", [3, 5])
    def test_it(factor):
        assert jax.jit(lambda x: x * factor)(2) == 2 * factor
"""


def alter(harness, module, *replacements):
    """Put a copy of the module's package first on the path, with text replaced in that module."""
    package, *rest = module.split(".")
    original = Path(importlib.util.find_spec(package).origin).parent
    copy = harness.folder / "site-packages" / package
    shutil.copytree(original, copy, copy_function=os.symlink)
    path = copy.joinpath(*rest).with_suffix(".py")
    source = path.read_text()
    for old, new in replacements:
        assert old in source
        source = source.replace(old, new)
    path.unlink()
    for compiled in path.parent.glob(f"__pycache__/{path.stem}.*"):
        compiled.unlink()
    path.write_text(source)
    harness.add_to_path(copy.parent)


def turned_off(harness):
    text = json.loads((harness.out / "environment.json").read_text())["turned_off"]
    assert not text or {"event": "status", "text": text} in harness.events
    return text


@pytest.mark.parametrize(
    ("module", "old", "new", "named"),
    [
        ("xdist.remote", '"testreport"', '"test_report"', "test_report, testreport"),
        ("xdist.remote", '"collectreport"', '"collect_report"', "collect_report"),
        ("xdist.remote", '"testreport", data=', '"testreport", report=', "testreport lacks data"),
        ("_pytest.capture", "TemporaryFile", "NamedTemporaryFile", "capture:TemporaryFile"),
        ("_pytest._version", "= version_tuple = ", "= version_tuple = 7, 4; _ = ", "older than"),
        ("execnet.gateway_base", "_getremoteerror", "_remote_error", "_getremoteerror"),
    ],
)
def test_a_run_is_incomplete_and_says_what_differs(plain, module, old, new, named):
    alter(plain, module, (old, new))
    plain.write(test_a="def test_it(): assert 0", test_b="import missing")
    assert (plain.run(), plain.code) == ({}, 3)
    assert named in plain.problem and "Install a version" in plain.problem


def test_jaxs_arguments_in_another_order_still_load_the_right_program(harness):
    definition = "    module_name: str,\n    cache_key: str,\n"
    calls = "        module_name,\n        cache_key,\n"
    swapped = [(text, "".join(reversed(text.splitlines(True)))) for text in (definition, calls)]
    alter(harness, "jax._src.compiler", *swapped)
    harness.write(test_it=TWO_PROGRAMS)
    assert list(harness.run(workers=1, cache_key="reordered").values()) == ["passed"] * 2
    assert turned_off(harness) == ""


def test_an_unknown_argument_of_jaxs_compiler_turns_the_cache_off(harness):
    last = "    cache_key: str,\n) -> xc.LoadedExecutable:"
    alter(harness, "jax._src.compiler", (last, last.replace("\n", "\n    variant=None,\n")))
    harness.write(test_it=TWO_PROGRAMS)
    assert list(harness.run(workers=1).values()) == ["passed"] * 2
    assert "The compilation cache was off" in turned_off(harness)


def test_a_seed_that_hypothesis_would_ignore_is_not_claimed(plain):
    alter(plain, "hypothesis.core", ("global_force_seed", "forced_seed"))
    plain.write(test_it="import hypothesis\ndef test_it(): pass")
    assert plain.run() == {"test_it": "passed"}
    assert "seed that all backends share was off" in turned_off(plain)


def test_an_edit_of_jaxs_source_is_not_hidden_by_a_cached_executable(harness):
    harness.write(test_it="import jax\ndef test_it(): assert jax.lax.neg(2.0).item() == -2")
    assert harness.run(workers=1) == {"test_it": "passed"}
    alter(harness, "jax._src.lax.lax", ("_nary_lower_hlo, hlo.negate", "_nary_lower_hlo, hlo.abs"))
    harness.write(test_it="import jax\ndef test_it(): assert jax.lax.neg(2.0).item() == 2")
    assert harness.run(workers=1) == {"test_it": "passed"}
