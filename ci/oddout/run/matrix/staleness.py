"""Whether an earlier run was of today's files, packages and variables."""

import functools
import logging
import socket
from dataclasses import replace
from pathlib import Path

from oddout.core.digest import digest
from oddout.formats.folder import RUN_RECORD, RunRecord
from oddout.run.access import recorded_access, recorded_env
from oddout.run.matrix.request import Request
from oddout.run.matrix.results import NOT_RUN, runs_in
from oddout.run.matrix.run_files import remove_run
from oddout.run.project.checkout import Checkout
from oddout.run.runners.process import inherited_flags, packages_of

_log = logging.getLogger(__name__)
_MUST_MATCH = {
    "source": "code",
    "image": "packages",
    "packages": "packages",
    "local_files": "untracked or ignored files",
    "env": "variables",
    "inherited": "variables",
    "access": "mounts, network or secrets",
    "one_off": "--env or --jax",
}


def difference(earlier: RunRecord, new: RunRecord) -> str:
    """What makes a backend's earlier run stale; empty if nothing does."""
    differing = (
        what for name, what in _MUST_MATCH.items() if getattr(earlier, name) != getattr(new, name)
    )
    return next(differing, "")


def digest_inputs(record: RunRecord) -> str:
    """Return a hash of the fields of `record` whose change makes an earlier run stale."""
    return digest(*(getattr(record, name) for name in _MUST_MATCH), length=32)


def mark_stale(request: Request, checkout: Checkout, about_to_run: list[str]) -> None:
    """Judges every backend's runs, as far as that can be done without its runner."""
    config = request.config
    packages = functools.cache(functools.partial(packages_of, config))
    for path, earlier in runs_in(request.out):
        if path.name == NOT_RUN:
            if earlier.backend not in about_to_run:
                remove_run(path)
            continue
        today = replace(earlier, source=checkout.source, one_off=request.one_off)
        if backend := config.backends.get(earlier.backend):
            today = replace(
                today, env=recorded_env(config, backend), access=recorded_access(config)
            )
        if earlier.host == socket.gethostname() and not earlier.outdated:
            today = replace(today, local_files=checkout.local_files(earlier.runner))
            if backend and earlier.python:
                installed = packages(earlier.runner, earlier.python, backend.env.get("PYTHONPATH"))
                today = replace(
                    today, packages=installed, inherited=inherited_flags(config, backend)
                )
        what = difference(earlier, today)
        if what and not earlier.outdated:
            _log.debug("%s is stale: it had other %s", path, what)
            replace(earlier, outdated=True).write(path / RUN_RECORD)


def mark_against(out: Path, new: RunRecord) -> None:
    """Judges one backend's runs against a new one. Undoing an edit makes them current again."""
    for path, earlier in runs_in(out):
        stale = bool(difference(earlier, new))
        if earlier.backend == new.backend and path.name != NOT_RUN and stale != earlier.outdated:
            replace(earlier, outdated=stale).write(path / RUN_RECORD)
