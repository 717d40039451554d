"""The commands that run one test again."""

import shlex
from collections.abc import Sequence

from oddout.analysis.model import BackendResults
from oddout.core.test_ids import function_of, is_generated, node_id, program_name

NOX = "nox -s"
# A run with other variables would make the stored results stale.
_TRIAL_FOLDER = "trial-results"


def rerun_command(
    tests: Sequence[str], backend: BackendResults, run: str, more: Sequence[str] = ()
) -> str:
    """Runs the tests in turn. `run` is what starts oddout, and `more` are options for it.

    Empty where the tool that ran them is unknown.
    """
    runner = ["--runner", backend.runner_option] if backend.runner_option else []
    options = [*runner, *backend.one_off, *more]
    if not _can_be_pasted(shlex.join([*options, *backend.command])):
        return ""
    if backend.command:
        return f"oddout compare {shlex.join([backend.name, *options, '--', *backend.command])}"
    if backend.producer == "oddout" and is_generated(tests[-1]):
        programs = [f"--program={program_name(test)}" for test in tests]
        arguments = shlex.join([backend.name, *options, *programs])
        fuzz = "nox -s fuzz --" if run == NOX else "oddout fuzz"
        return f"{fuzz} {arguments}" if _can_be_pasted(arguments) else ""
    if backend.producer == "pytest":
        if "pytest::internal" in tests:  # pytest's own crash is no test
            return ""
        tests = [_prefix_source_file(test, backend) for test in tests]
    tests = [test if _can_be_pasted(test) else function_of(test) for test in tests]
    if any(test.startswith(("-", "@")) for test in tests):  # pytest would take it for options
        return ""
    if backend.producer != "oddout":
        named = " ".join(_quoted(node_id(test)) for test in tests)
        return f"pytest {named}" if backend.producer == "pytest" else ""
    options += ["--workers", "1"] if tests[1:] else []
    words = ["--", *options] if run == NOX else [*options, "--"]
    return f"{run} {shlex.join([backend.name, *words])} {' '.join(map(_quoted, tests))}"


def trial_command(assignment: str, tests: Sequence[str], backend: BackendResults, run: str) -> str:
    """The same, with a variable set. A flag of XLA's is added to the backend's own."""
    if not assignment or backend.producer != "oddout":
        return ""
    name, _, value = assignment.partition("=")
    if name == "XLA_FLAGS":
        flag = value.partition("=")[0]
        own = backend.environment.variables.get(name, "").split()
        value = " ".join([*(each for each in own if each.partition("=")[0] != flag), value])
    return rerun_command(tests, backend, run, ["--env", f"{name}={value}", "--out", _TRIAL_FOLDER])


def _prefix_source_file(test: str, backend: BackendResults) -> str:
    """Return `test` with its file, if its classname is a bare class as in PyTorch's reports."""
    classname = test.partition("::")[0]
    file = backend.results[test].file if test in backend.results else ""
    is_bare_class = classname.isidentifier() and classname[0].isupper()
    if is_bare_class and file.endswith(".py") and file != f"{classname}.py":
        return f"{file}::{test}"
    return test


def _can_be_pasted(text: str) -> bool:
    return text.isprintable() and "##[" not in text


def _quoted(test: str) -> str:
    quoted = shlex.quote(test)
    return f"'{test}'" if quoted == test else quoted
