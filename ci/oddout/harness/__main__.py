"""The supervisor. It runs none of the suite's code, so it can always finish the journal."""

import contextlib
import dataclasses
import os
import re
import shutil
import signal
import sys
import tempfile
import threading
import traceback
from datetime import UTC, datetime
from pathlib import Path

from oddout.core.errors import ExitCode
from oddout.core.files import write_atomically
from oddout.core.secret_variables import as_variables, declaring, find_secrets, get_declared_names
from oddout.formats import folder
from oddout.formats.job import Job, wants_terminal
from oddout.formats.journal import Journal, Started, Status
from oddout.formats.junit import junit_from_state
from oddout.harness import bytecode, processes, variables
from oddout.harness.artifacts import Artifacts
from oddout.harness.ending import ControllerNotes, end_journal, end_with_problem
from oddout.harness.redacted_output import redact_standard_streams

_STOP_SIGNALS = {signal.SIGTERM, signal.SIGHUP, signal.SIGINT}


def main() -> int:
    job = Job.from_json(Path(sys.argv[1]).read_text(encoding="utf-8"))
    out = Path(job.out).absolute()  # a conftest may change the working directory
    job = dataclasses.replace(job, out=str(out))
    _export_secret_options(job)
    console = None if wants_terminal(job.pytest_args) else os.dup(1)
    scratch = Path(tempfile.mkdtemp(prefix="oddout-"))
    try:
        return _run(job, console, scratch)
    except OSError as error:
        with contextlib.suppress(BrokenPipeError):  # the host may have gone already
            os.write(1, f"\nThe results in {out} cannot be written: {error.strerror}.\n".encode())
        return ExitCode.INCOMPLETE
    finally:
        processes.end_children(1.5)
        shutil.rmtree(scratch, ignore_errors=True)


def _export_secret_options(job: Job) -> None:
    """Put the values of options such as `--api-key` in variables, for every process to redact."""
    options = as_variables([*job.pytest_args, *job.command])
    for value, name in find_secrets(options).items():
        variable = f"ODDOUT_OPTION_{re.sub('[^A-Z0-9]', '_', name.upper())}"
        os.environ[variable] = value
        os.environ.update(declaring([*get_declared_names(os.environ), variable]))


def _run(job: Job, console: int | None, scratch: Path) -> int:
    out = Path(job.out)
    out.mkdir(parents=True, exist_ok=True)
    if not job.resume:
        for name in (folder.JOURNAL, folder.LOG):
            (out / name).unlink(missing_ok=True)
    (out / folder.JUNIT).unlink(missing_ok=True)
    artifacts = Artifacts(job)
    status, cancelled = _watch_controller(job, console, scratch)
    journal = Journal(out / folder.JOURNAL, console)
    if cancelled:
        end_with_problem(job, journal, journal.state.cut_short("The run was cancelled"))
    else:
        end_journal(job, journal, ControllerNotes.load(scratch), status)
    state = journal.state
    write_atomically(out / folder.JUNIT, junit_from_state(state))
    for sentence in artifacts.collect():
        journal.write(Status(sentence))
    if state.problems:
        return ExitCode.USAGE if state.usage_error else ExitCode.INCOMPLETE
    return ExitCode.NEW_FAILURES if state.failed else ExitCode.OK


def _watch_controller(job: Job, console: int | None, scratch: Path) -> tuple[int, bool]:
    """Run the controller to its end. Returns its exit status, and whether it was cancelled."""
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    journal = Journal(Path(job.out, folder.JOURNAL), console)
    journal.write(Started(job.backend, datetime.now(UTC).isoformat("T", "seconds")))
    processes.adopt_orphans()
    supervisor = os.getpid()
    controller = os.fork()
    if not controller:
        processes.die_with_parent(supervisor)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
        _control(job, journal, scratch)
    received: list[int] = []

    def stop(number: int, _frame: object) -> None:
        received.append(number)
        os.kill(controller, signal.SIGKILL)

    if job.ends_with_stdin:
        threading.Thread(target=_end_with_host, args=[scratch], daemon=True).start()
    for number in _STOP_SIGNALS:
        signal.signal(number, stop)
    if console is None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C belongs to the debugger
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
    status = os.waitstatus_to_exitcode(os.waitpid(controller, 0)[1])
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    return status, bool(received)


def _end_with_host(scratch: Path) -> None:
    """Free the device, and write nothing more: by now another run may have the folder."""
    while os.read(0, 4096):
        pass
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(ExitCode.INCOMPLETE)  # the other processes end with their parents


def _control(job: Job, journal: Journal, scratch: Path) -> None:
    status = ExitCode.INCOMPLETE.value
    try:
        if job.ends_with_stdin:
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        redact_standard_streams()
        variables.prepare_environment(job, scratch)
        bytecode.redirect(scratch)
        if job.command:
            from oddout.harness.compare.main import run_command

            status = run_command(job, journal, scratch)
        else:
            from oddout.harness.controller.main import run_job

            status = run_job(job, journal, scratch)
    except BaseException:
        traceback.print_exc()
    finally:
        processes.leave(status)


if __name__ == "__main__":
    sys.exit(main())
