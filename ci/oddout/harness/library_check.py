"""Checks that this Python has a pytest and a pytest-xdist that the harness can drive.

As a program, for `oddout doctor`, it prints the cause and the remedy on two lines and exits 1.
"""

import importlib.util
import sys

from oddout.compat.checks import mismatch
from oddout.core.errors import CannotRunError


def check_installed() -> None:
    """Raise CannotRunError if pytest or xdist is missing. Imports neither."""
    distributions = {"pytest": "pytest", "xdist": "pytest-xdist"}
    missing = [
        name for module, name in distributions.items() if not importlib.util.find_spec(module)
    ]
    if missing:
        raise CannotRunError(
            f"{sys.executable} lacks {' and '.join(missing)}.",
            f"Run `pip install {' '.join(missing)}` there, or use --runner venv.",
        )


def check_pytest() -> None:
    """Raise CannotRunError unless the internals of pytest and execnet are as expected."""
    try:
        from oddout.compat import execnet_internals, pytest_internals
    except (ImportError, AttributeError) as error:
        raise mismatch("pytest or execnet", str(error)) from None
    pytest_internals.check()
    execnet_internals.check()


def main() -> int:
    try:
        check_installed()
        check_pytest()
        from oddout.compat import xdist_internals

        xdist_internals.check()
    except CannotRunError as error:
        print(error.cause, error.remedy, sep="\n")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
