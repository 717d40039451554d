"""A test that ran beside the token may have printed it, and an issue is public."""

import re
from collections.abc import Callable
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from oddout.analysis.model import Triage

_PIECE = 10


def hider(token: str) -> Callable[[str], str]:
    """Text must be hidden before it is escaped for Markdown, which would disguise the token."""
    if len(token) < 2 * _PIECE:  # no real token is so short; hiding it would mangle ordinary words
        return lambda text: text
    # By pieces too, since a title may have been shortened in the middle of the token.
    pieces = [token[at : at + _PIECE] for at in range(0, len(token) - _PIECE + 1, _PIECE)]
    secret = re.compile("|".join(map(re.escape, [token, *pieces])))
    return lambda text: secret.sub("***", text) if secret.search(text) else text  # keeps an enum


def without_secret(triage: Triage, hide: Callable[[str], str]) -> Triage:
    backends = []
    for backend in triage.backends:
        redacted = _hidden(replace(backend, results=backend.failures), hide)
        # Of a test that did not fail, only the id can be posted.
        results = {hide(test): result for test, result in backend.results.items()}
        backends.append(replace(redacted, results=results | redacted.results))
    hidden: Triage = _hidden(replace(triage, backends=()), hide)
    return replace(hidden, backends=tuple(backends))


def _hidden(value: Any, hide: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return hide(value)
    if isinstance(value, tuple):
        return tuple([_hidden(item, hide) for item in value])
    if isinstance(value, dict):
        return {_hidden(key, hide): _hidden(item, hide) for key, item in value.items()}
    if isinstance(value, Struct):
        return type(value)(**_hidden(asdict(value), hide))
    return value
