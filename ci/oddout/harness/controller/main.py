"""The pytest process that runs no test itself, as xdist's controller does not."""

import dataclasses
import os
import sys
from pathlib import Path

from oddout.core.errors import CannotRunError
from oddout.formats.folder import LOG
from oddout.formats.job import Job, wants_terminal
from oddout.formats.journal import Journal
from oddout.harness import library_check, variables
from oddout.harness.ending import ControllerNotes
from oddout.harness.fuzz import rounds as fuzzing
from oddout.harness.pool.fork_client import ForkServers


def run_job(job: Job, journal: Journal, scratch: Path) -> int:
    """Returns pytest's exit status, and leaves in `scratch` the notes that explain it."""
    try:
        library_check.check_installed()
    except CannotRunError as error:
        ControllerNotes(error=str(error)).save(scratch)
        return 1
    if job.fuzz_seed is not None:
        job = dataclasses.replace(job, suite=[], pytest_args=fuzzing.PYTEST_ARGUMENTS)
        os.environ.update(fuzzing.variables())
    interactive = wants_terminal(job.pytest_args)
    with Path(job.out, LOG).open("ab") as file:
        log_start = file.tell()
        if not interactive:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
            sys.stdout.reconfigure(  # type: ignore[union-attr]
                line_buffering=True, encoding="utf-8", errors="backslashreplace"
            )
    # Before pytest is imported here, so that JAX is imported there meanwhile.
    remembered = variables.suite_folder(job, scratch) / "import-variables.json"
    fork_servers = None if interactive else ForkServers(scratch, remembered)

    try:
        library_check.check_pytest()
    except CannotRunError as error:
        ControllerNotes(error=str(error)).save(scratch)
        return 1
    # After the check, since an unsupported pytest can fail on these imports.
    from oddout.harness.controller.arguments import names_tests
    from oddout.harness.controller.plugin import Controller

    plugin = Controller(job, journal, fork_servers, scratch, log_start)
    status = plugin.run_pytest(with_suite=not names_tests(job))
    if plugin.needs_suite:
        plugin = Controller(job, journal, fork_servers, scratch, log_start)
        status = plugin.run_pytest(with_suite=True)
    if fork_servers:
        fork_servers.close()
    return status
