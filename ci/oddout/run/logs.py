"""What oddout does, for `--verbose`; and the log files of installers and internal errors."""

import contextlib
import logging
import os
import sys
import time
from collections.abc import Mapping
from pathlib import Path

from oddout.core.redaction import get_redactor
from oddout.core.secret_variables import HIDDEN, URL_LOGIN, as_variables, find_secrets
from oddout.core.text import for_log
from oddout.run.storage import cache_root

_configured_secrets: dict[str, str] = {}


def keep_secret(variables: Mapping[str, str]) -> None:
    """Hide the secrets among these variables, besides those in oddout's own environment."""
    _configured_secrets.update(find_secrets(variables))


def redacted(text: str) -> str:
    """Return `text` without this process's secrets, and without the login of any URL."""
    secrets = find_secrets(os.environ | as_variables(sys.argv)) | _configured_secrets
    return URL_LOGIN.sub(HIDDEN, get_redactor(secrets).redact_text(text))


class _Console(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        clock = time.strftime("%H:%M:%S", time.localtime(record.created))
        with contextlib.suppress(OSError):
            # Not a StreamHandler: the progress bars put their own stream in sys.stderr.
            sys.stderr.write(for_log(f"{clock} {record.name}: {redacted(self.format(record))}\n"))


def show_debug_log() -> None:
    """Only oddout's own: its libraries log the headers of their requests."""
    logger = logging.getLogger("oddout")
    logger.addHandler(_Console())
    logger.setLevel(logging.DEBUG)


def log_file(name: str) -> Path:
    """Each is replaced by the next of its name."""
    path = cache_root() / "logs" / f"{name}.log"
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
