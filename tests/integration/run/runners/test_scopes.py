"""Whose compiled programs a run loads, and whose it may write."""

from oddout.run.runners.container import MAIN_CACHE
from tests.host_fixtures import remove_cache_volume

# Fails where JAX compiles though it should not, or the other way round.
COUNTS = """
import os, jax, pytest
from jax._src import compiler

@pytest.mark.parametrize("n", os.environ["PROGRAMS"].split())
def test_program(n, monkeypatch):
    real, calls = compiler.backend_compile_and_load, []
    spy = lambda *args, **kwargs: calls.append(1) or real(*args, **kwargs)
    monkeypatch.setattr(compiler, "backend_compile_and_load", spy)
    assert jax.jit(lambda x: x * len(n))(1) == len(n)
    assert bool(calls) == (n in os.environ["NEW"].split())
"""
TRIES_TO_WRITE = """
import os, pytest

def test_mains_cache_cannot_be_written():
    assert os.listdir("{directory}"), "the main branch's programs are not mounted here"
    with pytest.raises(OSError, match="Read-only"):
        open("{directory}/planted", "w")
"""


def check_scopes(project, *run):
    """`run` is the command. Each letter of a program's name makes it another program."""

    def compiles_only(new, *, of, scope=""):
        variables = ["--env", f"PROGRAMS={of}", "--env", f"NEW={new}"]
        project.oddout(*run, *variables, env={"ODDOUT_CACHE_SCOPE": scope})

    project.write({"suite/test_it.py": COUNTS})
    compiles_only("aa", of="aa")
    compiles_only("bbb", of="aa bbb", scope="7")
    compiles_only("bbb", of="aa bbb")


def test_a_scope_reads_the_main_programs_and_cannot_change_them(project, engine):
    try:
        check_scopes(project, "run", "cpu")
        project.write({"suite/test_it.py": TRIES_TO_WRITE.format(directory=f"{MAIN_CACHE}/own")})
        project.oddout("run", "cpu", env={"ODDOUT_CACHE_SCOPE": "7"})
        assert project.counts("cpu") == (True, 1, 0)
    finally:
        remove_cache_volume(engine, project, scope="7")
