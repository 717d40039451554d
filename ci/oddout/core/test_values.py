"""Describes a test's values alike on every machine, and says which of them may be shown.

A value that the test's id does not show may be a secret, unless it is a shape, a dtype or the like.
"""

import enum
import functools
import re
from collections.abc import Mapping
from typing import Any

# What differs between processes and backends: addresses, and the vendor in CudaDevice(id=0).
_PARTICULAR = re.compile(r" at 0x[0-9a-f]+|\b[A-Z][a-z]+(?=Device\(id=)")
_DTYPE = re.compile(r"bool|(u?int|b?float|complex)\d{,3}(_e\dm\d\w{,7})?")
_ALPHANUMERIC_RUN = re.compile(r"[A-Za-z0-9]+")
_SEGMENT = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")  # Conv2D has Conv, 2 and D
_TECHNICAL_TERM = re.compile(r"e\dm\d\w{,7}|\d{1,4}(x\d{1,4})+|[a-z]\d{1,2}[a-z]\d{1,2}")
_CREDENTIAL_HINT = re.compile(r"secret|passw|://[^/\s]+@", re.IGNORECASE)
_PRONOUNCEABLE = re.compile(r"d|([^aeiouy]{,3}[aeiouy])+[^aeiouy]{,4}", re.IGNORECASE)
_MAX_WORD_LENGTH = 15
_MAX_DIGIT_COUNT = 4
_MAX_SHORT_SEGMENT_COUNT = 3
_MIN_MEAN_SEGMENT_LENGTH = 3
LARGEST_SIZE = 1 << 16  # a larger whole number, unless it is round, may be an account or a PIN


def resembles_credential(text: str) -> bool:
    """Return True unless `text` consists of words, small numbers and punctuation.

    Identifiers of any length, einsum subscripts and sentences do; random strings do not.
    """
    if _CREDENTIAL_HINT.search(text):
        return True
    return not all(map(_is_word, _ALPHANUMERIC_RUN.findall(text)))


def _is_word(run: str) -> bool:
    if _TECHNICAL_TERM.fullmatch(run):
        return True
    segments = _SEGMENT.findall(run)
    for segment in segments:
        if len(segment) > (_MAX_DIGIT_COUNT if segment.isdigit() else _MAX_WORD_LENGTH):
            return False
    if len(segments) <= _MAX_SHORT_SEGMENT_COUNT:
        return True
    words = [segment for segment in segments if segment[-1].islower()]
    is_pronounceable = all(map(_PRONOUNCEABLE.fullmatch, words))
    return is_pronounceable and len(run) >= _MIN_MEAN_SEGMENT_LENGTH * len(segments)


def is_shown(value: Any, test: str, words_too: bool = False) -> bool:
    """Whether describing a value tells no secret that the test's name does not."""
    try:
        return _is_shown(value, test.casefold(), words_too)
    except Exception:  # as for a list that contains itself
        return False


def _is_shown(value: Any, test: str, words_too: bool) -> bool:
    if isinstance(value, enum.Enum):
        return True
    if isinstance(value, str):
        in_id = any(text.casefold() in test for text in (value, ascii(value)[1:-1]))
        is_ordinary = words_too and not resembles_credential(value)
        return in_id or is_ordinary or bool(_DTYPE.fullmatch(value))
    if isinstance(value, int):
        is_round = value % 1000 == 0 or any((value + by).bit_count() <= 2 for by in (-1, 0, 1))
        return abs(value) <= LARGEST_SIZE or is_round or str(value) in test
    if value is None or value is ... or isinstance(value, float | complex | slice | range):
        return True
    if (members := members_of(value)) is not None:
        own_repr = type(value) not in (tuple, list, dict, set, frozenset, functools.partial)
        keys = list(value) if isinstance(value, Mapping) else []
        return (
            all(_is_shown(member, test, words_too) for member in members)
            and all(_is_shown(key, test, words_too=True) for key in keys)
            and (not own_repr or isinstance(value, tuple))
        )
    if callable(value) and isinstance(getattr(value, "__name__", None), str):
        return True
    if hasattr(value, "dtype") and hasattr(value, "shape"):
        return getattr(value.dtype, "kind", "") not in ("O", "S", "T", "U")
    library = type(value).__module__.partition(".")[0]
    return library in ("jax", "jaxlib", "numpy", "ml_dtypes") or describe(value).casefold() in test


def members_of(value: Any) -> list[Any] | None:
    if isinstance(value, functools.partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, Mapping):
        return list(value.values())
    return list(value) if isinstance(value, tuple | list | set | frozenset) else None


def describe(value: Any) -> str:
    try:
        return _describe(value)
    except Exception:  # a parameter's __repr__ must not fail its test
        return type(value).__name__


def _describe(value: Any) -> str:
    if isinstance(value, enum.Enum):  # its repr has its value too
        return f"{type(value).__name__}.{value.name}"
    if isinstance(value, str):
        return value
    if type(value) in (tuple, list):
        inner = ", ".join(_describe(member) for member in value[:50])
        return f"[{inner}]" if type(value) is list else f"({inner}{',' * (len(value) == 1)})"
    if isinstance(value, functools.partial):
        given = [*map(_describe, value.args)]
        given += [f"{name}={_describe(member)}" for name, member in value.keywords.items()]
        return f"{_describe(value.func)}({', '.join(given)})"
    if callable(value) and isinstance(getattr(value, "__name__", None), str):
        return str(value.__name__)
    from_numpy = type(value).__module__.startswith("numpy")
    if hasattr(value, "dtype") and hasattr(value, "shape") and not (from_numpy and value.size < 17):
        return f"{value.dtype}{list(value.shape)}"  # its values may be many, and on the device
    text = str(value) if from_numpy else repr(value)
    return _PARTICULAR.sub("", " ".join(text.split()))
