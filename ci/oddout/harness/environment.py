"""Records where the tests ran."""

import platform
import sys
from collections.abc import Mapping
from pathlib import Path

from oddout.core.errors import CannotRunError
from oddout.core.platforms import platform_named, platform_names
from oddout.core.secret_variables import without_secret_values
from oddout.formats.folder import ENVIRONMENT, Environment
from oddout.formats.job import Job
from oddout.formats.journal import Journal, Status
from oddout.harness.capacity import read
from oddout.harness.variables import installed

_PACKAGES = ("jax", "numpy", "scipy", "ml_dtypes", "pytest", "absl")


def record_environment(
    job: Job,
    journal: Journal,
    device_facts: Mapping[str, str],
    environ: Mapping[str, str],
    workers: int,
) -> None:
    environment = Environment(
        python=platform.python_version(),
        packages=_packages(),
        device=device_facts.get("device", ""),
        platform_version=device_facts.get("platform_version", ""),
        flags=platform_named(job.platform).flags(without_secret_values(environ)),
        workers=workers,
        seeds=device_facts.get("seeds", ""),
        turned_off=device_facts.get("turned_off", ""),
        overridden=read(Path(sys.prefix, "overridden.txt")).splitlines(),  # left by install.sh
    )
    environment.write(Path(job.out, ENVIRONMENT))
    journal.write(environment)
    if environment.turned_off:
        journal.write(Status(environment.turned_off))


def wrong_device(platform_name: str, said: str) -> CannotRunError:
    remedy = platform_named(platform_name).wrong_device_remedy()
    return CannotRunError(f"JAX does not run on {platform_name} here: {said}", remedy)


def _packages() -> dict[str, str]:
    vendors = [each for name in platform_names() for each in platform_named(name).package_prefixes]
    versions: dict[str, str] = {}
    for folder in installed((*_PACKAGES, *vendors)):
        name, _, version = folder.stem.lower().partition("-")
        versions.setdefault(name.replace("_", "-"), version)  # the first on the path is imported
    return dict(sorted(versions.items()))
