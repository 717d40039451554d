"""What happens when a library's internals are not as expected: never a different result.

Either the run ends as incomplete, or it goes on without the feature and the report says so.
"""

import pkgutil

from oddout.core.errors import CannotRunError

# What using a library raises once its internals have changed.
MISMATCHES = (ImportError, LookupError, AttributeError)
turned_off: list[str] = []  # in this process: a sentence for each feature


class IncompatibleJaxError(LookupError):
    """JAX's internals differ from what the locator and `oddout compare` depend on."""


def mismatch(library: str, difference: str) -> CannotRunError:
    return CannotRunError(
        f"oddout cannot work with the {library} that is installed: {difference}.",
        f"Install a version of {library} that docs/architecture.md lists, or upgrade oddout.",
    )


def require(library: str, *names: str) -> None:
    """Import each `module:attribute.attribute`, or raise a mismatch."""
    for name in names:
        try:
            pkgutil.resolve_name(name)
        except (ImportError, AttributeError):
            raise mismatch(library, f"it lacks {name}") from None


def turn_off(feature: str, library: str) -> None:
    note = f"{feature} was off, since oddout does not know this version of {library}."
    if note not in turned_off:
        turned_off.append(note)
