"""For `oddout exec`: runs the job's command, or a shell, under the variables that tests get."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from oddout.core.redaction import Redactor
from oddout.core.secret_variables import as_variables
from oddout.formats.job import Job
from oddout.harness import variables
from oddout.harness.redacted_output import OutputRelay


def main() -> int:
    job = Job.from_json(sys.argv[1])
    with tempfile.TemporaryDirectory(prefix="oddout-", ignore_cleanup_errors=True) as scratch:
        variables.prepare_environment(job, Path(scratch))
        env = variables.for_child(job.platform, job.gpu_ids, {})
        env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env.get('PATH', os.defpath)}"
        command = job.command
        if not command:
            # The user's start-up files could activate another environment.
            command = ["bash", "--norc"] if shutil.which("bash") else ["sh"]
            env["PS1"] = f"({job.backend}) $ "
        return _exit_code(command, env)


def _exit_code(command: list[str], env: dict[str, str]) -> int:
    """As a shell gives it. This process stays, since a container's first ignores most signals."""
    redactor = Redactor.from_variables(env, as_variables(command))
    relay = OutputRelay(redactor) if redactor else None
    try:
        process = relay.start(command, env) if relay else subprocess.Popen(command, env=env)
    except OSError as error:
        print(f"oddout: {command[0]} cannot be started: {error.strerror}.", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126
    for number in (signal.SIGINT, signal.SIGQUIT):  # the terminal sends these to the command too
        signal.signal(number, signal.SIG_IGN)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: process.send_signal(received))
    if relay:
        relay.copy_until_exit(process)
    status = process.wait()
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main())
