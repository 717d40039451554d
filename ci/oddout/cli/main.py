"""The `oddout` command: finds the subcommand, and turns errors into exit codes."""

import importlib
import logging
import os
import pkgutil
import re
import shlex
import sys
import threading
import traceback
from pathlib import Path

import click

import oddout
from oddout.cli import commands
from oddout.core.errors import ExitCode, OddoutError
from oddout.core.text import for_log, shorten
from oddout.run import logs
from oddout.run.progress import say

_log = logging.getLogger(__name__)


class _Commands(click.Group):
    """Imports only the command that was asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module = importlib.import_module(f"{commands.__name__}.{cmd_name.replace('-', '_')}")
        command: click.Command = module.command
        return command


@click.group(
    cls=_Commands, help=oddout.__doc__, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(oddout.__version__, message="oddout %(version)s")
@click.option("--verbose", is_flag=True, help="Log what oddout does, and the output of installers.")
def _oddout(verbose: bool) -> None:
    if verbose:
        logs.show_debug_log()
        _log.debug("oddout %s, Python %s, in %s", oddout.__version__, sys.version, Path.cwd())
        # Only the configuration, which is not read yet, says which variables are secrets.
        shown = [re.sub(r"(?s)^((?:--env=)?\w+=).*", r"\1…", word) for word in sys.argv[1:]]
        _log.debug("arguments: %s", shlex.join(shown))


def main() -> None:
    if sys.getfilesystemencoding() == "ascii":
        # Paths and arguments come from UTF-8 files too. Unlike PYTHONUTF8, the option is not
        # inherited, so the tests keep the user's encoding.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    # A terminal that cannot show what a test printed must not end the run.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    in_threads: list[ExitCode] = []
    threading.excepthook = lambda raised: in_threads.append(_report(raised.exc_value))
    try:
        code = _run(sys.argv[1:])
        sys.stdout.flush()
    except Exception as error:
        code = _report(error)
    code = max([code, *in_threads])
    _log.debug("exit code %d", code)
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:  # or Python would try again as it ends, and exit with 120
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(code)


def _run(arguments: list[str]) -> int:
    dashes = arguments.index("--") if "--" in arguments else len(arguments)
    # --verbose belongs to the group, but may be written after the subcommand too.
    own = sorted(arguments[:dashes], key=lambda argument: argument != "--verbose")
    code = _oddout.main(own, "oddout", standalone_mode=False, obj=arguments[dashes + 1 :])
    return code or ExitCode.OK


def _report(error: BaseException | None) -> ExitCode:
    """Tell the user, and return the exit code."""
    _log.debug("stopped by an error", exc_info=error)
    match error:
        case click.ClickException():
            error.show()
            return ExitCode.USAGE
        case click.Abort():
            return ExitCode.INCOMPLETE
        case OddoutError():
            say(f"oddout: {error}")
            return error.exit_code
        case OSError():
            say(f"oddout: {error}\nCheck the path, its permissions and the free space on its disk.")
            return ExitCode.INCOMPLETE
    lines = traceback.format_exception(error)
    details = logs.redacted(f"oddout {oddout.__version__}, Python {sys.version}\n{''.join(lines)}")
    try:
        path = logs.log_file("internal-error")
        path.write_text(for_log(details), encoding="utf-8")
    except OSError:
        say(details)
        where = "the traceback above"
    else:
        where = str(path)
    say(
        f"oddout: internal error: {shorten(logs.redacted(repr(error)), 300)}\n"
        "This is a fault in oddout, not a test's result. Please report it to its maintainers, "
        f"with {where} and the output of `oddout doctor --report`."
    )
    return ExitCode.INTERNAL_ERROR
