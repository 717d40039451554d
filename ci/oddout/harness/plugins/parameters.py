"""A test's parameters by name, as text that is the same on every machine.

A value that the test's id does not show may be a secret, so it is recorded only if it is a shape,
a dtype or the like. Otherwise its part of the id is recorded, or nothing if it has none.
"""

import contextlib
import functools
import inspect
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pytest

from oddout.compat import absl_internals
from oddout.compat.pytest_internals import id_parts
from oddout.core.redaction import Redactor
from oddout.core.secret_variables import find_secrets, is_ambiguous, is_secret_value
from oddout.core.test_values import (
    LARGEST_SIZE,
    describe,
    is_shown,
    members_of,
    resembles_credential,
)
from oddout.core.text import printable, shorten
from oddout.formats.folder import Property


def parameter_properties(item: pytest.Item) -> list[tuple[str, str]]:
    """Return the JUnit properties that record the parameters of `item`."""
    hidden, labels = _find_hidden_parameters(item), _labels(item)
    properties = []
    for name, value in _parameters(item).items():
        text = labels.get(name) if name in hidden else describe(value)
        if text is None:
            continue
        if text.startswith("<"):  # such as <lambda>, where the id says more
            text = labels.get(name, text)
        properties.append((f"{Property.PARAMETER}{name}", shorten(printable(text), 200)))
    return properties


def find_parameter_secrets(item: pytest.Item) -> dict[str, str]:
    """Return the secrets among the hidden parameters of `item`, mapped to the parameters' names."""
    secrets: dict[str, str] = {}
    for name, value in _find_hidden_parameters(item).items():
        for field_name, text in _find_texts(name, value):
            candidates = [word for word in text.split() if resembles_credential(word)]
            if is_secret_value(name, text.strip()) or is_secret_value(field_name, text.strip()):
                candidates.append(text.strip())
            elif is_ambiguous(text):
                continue
            candidates += find_secrets({"": text})  # the password in a URL
            secrets |= {secret: name for secret in candidates if secret not in item.nodeid}
    return secrets


def find_hidden_arguments(item: pytest.Item) -> set[str]:
    """Return the names of the parameters whose values a traceback must not list.

    These are all hidden ones, except ordinary strings that are literals in the test's file.
    """
    secret_names = set(find_parameter_secrets(item).values())
    return {
        name
        for name, value in _find_hidden_parameters(item).items()
        if name in secret_names or not (isinstance(value, str) and _is_literal(value, item.path))
    }


@functools.cache
def get_environment_redactor() -> Redactor:
    """Return a redactor for the secrets in the variables at the start of the session."""
    return Redactor.from_variables(os.environ)


def holds_secret(name: str, text: str, test_path: Path) -> bool:
    """Return True if the parameter `name` has a variable's secret in its value, `text`.

    A word that is a literal in the file `test_path` only coincides with the secret.
    """
    redactor = get_environment_redactor()
    if redactor.redact_text(text) == text:
        return False
    if redactor.redact_code(text) != text or find_secrets({name: text}):
        return True
    is_number = text.replace(".", "").lstrip("-").isdigit()
    is_small = is_number and len(text) < 4
    return text in redactor.secrets and not (is_small or _is_literal(text, test_path))


def _is_literal(text: str, path: Path) -> bool:
    return text in _read_source(path)


@functools.lru_cache(maxsize=4)
def _read_source(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError:  # a generated test has no file
        return ""


def _find_texts(name: str, value: Any, depth: int = 4) -> Iterator[tuple[str, str]]:
    """Yield each string and large integer in `value`, with the name of its parameter or field."""
    if isinstance(value, str | bytes):
        yield name, value if isinstance(value, str) else repr(value)[2:-1]
    elif isinstance(value, int) and LARGEST_SIZE < value < 1 << 256:
        yield name, str(value)
    elif depth and not (inspect.isroutine(value) or inspect.isclass(value)):
        members = members_of(value)
        if isinstance(value, Mapping) or members is None:
            mapping = value if isinstance(value, Mapping) else getattr(value, "__dict__", {})
            fields = [(key if isinstance(key, str) else name, mapping[key]) for key in mapping]
        else:
            fields = [(name, member) for member in members]
        for field_name, member in fields[:50]:
            yield from _find_texts(field_name, member, depth - 1)


def _parameters(item: pytest.Item) -> dict[str, Any]:
    values = dict(getattr(getattr(item, "callspec", None), "params", {}))
    with contextlib.suppress(TypeError, ValueError):  # a wrong case fails by itself
        values |= absl_internals.case_values(getattr(getattr(item, "cls", None), item.name, None))
    return values


def _find_hidden_parameters(item: pytest.Item) -> dict[str, Any]:
    """Return the parameters of `item` whose values must not be recorded."""
    # Nobody chose to hide the values of a case that absl has only numbered.
    is_numbered = absl_internals.is_numbered(getattr(item, "cls", None), item.name)
    hidden = {}
    for name, value in _parameters(item).items():
        shows_words = is_numbered and not any(
            is_secret_value(field_name, text) or holds_secret(field_name, text, item.path)
            for field_name, text in _find_texts(name, value)
        )
        if not is_shown(value, item.name, words_too=shows_words):
            hidden[name] = value
    return hidden


def _labels(item: pytest.Item) -> dict[str, str]:
    """Each parameter's part of the id. Those of one `parametrize` share a part."""
    if not (case := getattr(item, "callspec", None)):
        return {}
    first_of = {}
    for mark in item.iter_markers("parametrize"):
        names = mark.args[0] if mark.args else mark.kwargs["argnames"]
        names = re.findall(r"[^\s,]+", names) if isinstance(names, str) else list(names)
        first_of.update(dict.fromkeys(names, "".join(names[:1])))
    groups = list(dict.fromkeys(first_of.get(name, name) for name in case.params))
    if len(groups) != len(id_parts(case)):
        return dict.fromkeys(case.params, case.id)
    parts = dict(zip(groups, id_parts(case), strict=True))
    return {name: parts[first_of.get(name, name)] for name in case.params}
