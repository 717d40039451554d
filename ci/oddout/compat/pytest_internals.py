"""The private parts of pytest and pytest-benchmark. The controller calls `check` first."""

import os
import sys
import traceback
from collections.abc import Callable
from typing import IO, Any

import pytest

from oddout.compat.checks import mismatch, require


def check() -> None:
    if getattr(pytest, "version_tuple", (0,))[0] < 8:  # pytest 6 lacks it
        raise mismatch("pytest", f"version {pytest.__version__} is older than 8.0")
    require(
        "pytest",
        "_pytest.capture:TemporaryFile",
        "_pytest.config:get_config",
        "_pytest.config.argparsing:Parser.parse_known_and_unknown_args",
        "_pytest.fixtures:FixtureDef.finish",
        "_pytest.python:Function._initrequest",
        "_pytest.runner:runtestprotocol",
    )
    python = vars(sys.modules["_pytest.python"])
    case = python.get("CallSpec") or python.get("CallSpec2")  # its name before pytest 9.2
    if "_idlist" not in getattr(case, "__dataclass_fields__", ()):
        raise mismatch("pytest", "it lacks CallSpec._idlist")
    if "_inicache" not in pytest.Config.getini.__code__.co_names:
        raise mismatch("pytest", "Config.getini does not read Config._inicache")


def set_cache_folder(config: pytest.Config, folder: str) -> None:
    """`-o cache_dir=` would be an unknown option for a user who turns the cache plugin off."""
    config._inicache["cache_dir"] = folder


def split_arguments(arguments: list[str]) -> tuple[list[str], list[str]]:
    """The paths and the unknown options, as pytest sees them before it has loaded any plugin."""
    parser = sys.modules["_pytest.config"].get_config()._parser
    options, unknown = parser.parse_known_and_unknown_args(args=arguments)
    return options.file_or_dir, unknown


def capture_into(open_file: Callable[..., IO[bytes]]) -> None:
    """Have pytest call `open_file` in place of `tempfile.TemporaryFile`."""
    vars(sys.modules["_pytest.capture"])["TemporaryFile"] = open_file


def silence_terminal(config: pytest.Config) -> None:
    if config.pluginmanager.has_plugin("terminalreporter"):
        config.get_terminal_writer()._file = open(os.devnull, "w")  # noqa: SIM115, PTH123


def quicken_summary(terminal: Any) -> None:
    """For each failure, pytest looks through the teardowns of all tests for one that printed."""
    reports_named = terminal.getreports
    printed = [
        report
        for report in reports_named("")
        if any("teardown" in title for title, _ in getattr(report, "sections", ()))
    ]

    def getreports(name: str) -> Any:
        is_that_search = sys._getframe(1).f_code.co_name == "_get_teardown_reports"
        return printed if is_that_search else reports_named(name)

    terminal.getreports = getreports


def id_parts(callspec: Any) -> list[str]:
    """The parts of a test's id: one for each call of `parametrize`."""
    return [str(part) for part in callspec._idlist]


def fixture_that_raised(error: BaseException) -> tuple[Any, bool]:
    """The innermost fixture's definition, or None, and whether pytest was tearing it down."""
    definition = sys.modules["_pytest.fixtures"].FixtureDef
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        if frame.f_globals.get("__name__") == definition.__module__:
            owner = frame.f_locals.get("self")
            if type(owner) is definition:
                return owner, frame.f_code.co_name == "finish"
    return None, False


def enable_benchmarks(config: Any) -> None:
    """pytest-benchmark has no public way to time tests in an xdist worker."""
    config._benchmarksession.disabled = False


def run_again(item: pytest.Item) -> list[pytest.TestReport]:
    """Inside the test's own turn, with fresh fixtures. Only subtests are reported to plugins."""
    if isinstance(item, pytest.Function):
        item._initrequest()
    return list(sys.modules["_pytest.runner"].runtestprotocol(item=item, log=False, nextitem=None))
