"""Decides which environment variables and command-line options hold secrets.

Standard library only, since the harness imports this inside the test environment.
"""

import os
import re
from collections.abc import Mapping, Sequence
from urllib.parse import unquote

HIDDEN = "***"
VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
URL_LOGIN = re.compile(r"(?<=://)[^/\s]+(?=@)")
_DECLARED = "ODDOUT_HIDDEN_NAMES"  # lists the variables that are secrets whatever they are called
# Whole words, so that TOKENIZERS_PARALLELISM and XLA_DUMP_PASS_RE are ordinary settings.
_SECRET_NAME = re.compile(
    r"(TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|(API|ACCESS|PRIVATE|SECRET)KEY)(_|$)"
    r"|(^|(?<!PRNG)_)(KEYS?|AUTH|AUTHORIZATION|PASS|PAT|COOKIE|DSN|WEBHOOK|WEBHOOK_URL|CREDS|JWT)(_?\d+)?$"
    r"|(API|ACCESS|PRIVATE|LICENSE)_KEY|._PWD$",
    re.IGNORECASE,
)
# Names that match `_SECRET_NAME`, but whose value is a setting if it is a word or a number.
_SETTING_NAME = re.compile(
    r"(^|_)(SORT|CACHE|PRIMARY|PARTITION|RNG|RANDOM|SEED|CONFIG|DICT|METRIC|LABEL)_KEYS?(_?\d+)?$"
    r"|(^|_)(PAD|EOS|BOS|UNK|SEP|CLS|MASK|START|END|STOP|MAX|MIN|NUM|PER)_TOKEN$"
    r"|_(ID|FILE|PATH|DIR|NAME|TYPE|LENGTH|LIMIT|SIZE|COUNT|TTL|TIMEOUT|BACKEND|METHOD|MODE)$"
    r"|(^|_)(FORWARD|BACKWARD|FIRST|SECOND|SINGLE|MULTI)_PASS$|^keys?$(?-i:(?<=[a-z]))",
    re.IGNORECASE,
)
_PASSWORD_NAME = re.compile(r"(PASSWORD|PASSWD|PASSPHRASE|PWD|SECRET)$", re.IGNORECASE)
_SWITCH_NAME = re.compile(
    r"(^|_)(USE|NO|SKIP|HAS|ASK|ALLOW|REQUIRED?|ENABLED?|DISABLED?)(_|$)", re.IGNORECASE
)
_SWITCH_VALUES = frozenset({"0", "1", "true", "false", "yes", "no", "on", "off", "none"})
_WORD = re.compile(r"[a-z]+([_-][a-z]+)*|[A-Z][a-z]+|[A-Z]+(_[A-Z]+)*|(u?int|b?float|complex)\d+")
_NUMBER = re.compile(r"-?[\d.]+")
_MAX_WORD_LENGTH = 11
_MAX_NUMBER_LENGTH = 7
_MAX_TOKEN_LENGTH = 4


def is_secret(name: str) -> bool:
    """Return True if `name` is conventionally used for a credential, such as `HF_TOKEN`."""
    return bool(_SECRET_NAME.search(name))


def is_ambiguous(value: str) -> bool:
    """Return True if `value` can occur in unrelated text: a word, a number or 1 to 4 characters."""
    if _NUMBER.fullmatch(value):
        return len(value) <= _MAX_NUMBER_LENGTH
    if _WORD.fullmatch(value):
        return len(value) <= _MAX_WORD_LENGTH
    return len(value) <= _MAX_TOKEN_LENGTH


def is_secret_value(name: str, value: str) -> bool:
    """Return True if `value` is a credential, and not a switch, a setting or a file's path."""
    if not (value and is_secret(name)):
        return False
    if value.lower() in _SWITCH_VALUES:
        return bool(_PASSWORD_NAME.search(name)) and not _SWITCH_NAME.search(name)
    if _SETTING_NAME.search(name) and (is_ambiguous(value) or _WORD.fullmatch(value)):
        return False
    # GOOGLE_APPLICATION_CREDENTIALS and the like hold a path, which tracebacks may need.
    is_path = "/" in value and os.path.exists(value)  # noqa: PTH110
    return not is_path or bool(_PASSWORD_NAME.search(name))


def declaring(names: Sequence[str]) -> dict[str, str]:
    """Return the variable that marks the variables in `names` as secrets."""
    return {_DECLARED: " ".join(names)} if names else {}


def get_declared_names(variables: Mapping[str, str]) -> list[str]:
    """Return the names that `declaring` has marked as secrets in `variables`."""
    return variables.get(_DECLARED, "").split()


def without_secret_values(variables: Mapping[str, str]) -> dict[str, str]:
    """Return `variables` as they may be recorded."""
    declared = get_declared_names(variables)
    return {
        name: HIDDEN if is_secret(name) or name in declared else URL_LOGIN.sub(HIDDEN, value)
        for name, value in variables.items()
    }


def find_secrets(variables: Mapping[str, str]) -> dict[str, str]:
    """Return each secret in `variables`, mapped to the name of the variable that holds it."""
    declared = get_declared_names(variables)
    secrets = {}
    for name, raw_value in sorted(variables.items(), reverse=True):
        value = raw_value.strip()
        if value and (name in declared or is_secret_value(name, value)):
            secrets[value] = name
        for login in URL_LOGIN.findall(value):
            user, _, password = login.partition(":")
            if password:
                secrets |= dict.fromkeys([password, unquote(password)], name)
            if not (is_ambiguous(user) or _WORD.fullmatch(user)):  # a token, unlike `git`
                secrets[user] = name
    return secrets


def as_variables(arguments: Sequence[str]) -> dict[str, str]:
    """Return a command's long options, so that `--api-key VALUE` is treated like `API_KEY`."""
    options = {}
    for argument, next_argument in zip(arguments, [*arguments[1:], ""], strict=False):
        name, equals, value = argument.partition("=")
        if name == "--env":
            name, _, value = (value if equals else next_argument).partition("=")
            options[name] = value
        elif name.startswith("--"):
            name = name[2:].replace("-", "_")
            if equals:
                options[name] = value
            elif not (next_argument.startswith("-") or _SWITCH_NAME.search(name)):
                options[name] = next_argument
    return options
