"""The variables that tests run under, and the folders that are kept between runs."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from oddout.core.digest import digest
from oddout.core.platforms import platform_named
from oddout.core.platforms.base import Machine, Platform
from oddout.formats.job import Job
from oddout.harness import bytecode, capacity

_LIBRARY_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_CPU_TRAITS = r"^(?:model name|flags|Features|CPU part|CPU implementer)\s*:.*$"


def cache_root(job: Job) -> Path | None:
    """None where the cache cannot be written, since a run must not depend on it."""
    if not job.cache:
        return None
    root = Path(job.cache, "harness").absolute()
    try:
        root.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return root if os.access(root, os.W_OK) else None


def in_main_cache(job: Job, own: Path) -> Path | None:
    """The main branch's counterpart of a folder in this run's cache. Never write there."""
    root = cache_root(job)
    return (
        Path(job.main_cache, "harness", own.relative_to(root)) if job.main_cache and root else None
    )


def suite_folder(job: Job, scratch: Path) -> Path:
    """Where pytest's own cache and the last durations of this suite and backend are kept."""
    return (cache_root(job) or scratch) / "suites" / digest(Path.cwd(), job.suite, job.backend)


def programs_folder(job: Job) -> Path | None:
    """Where compiled programs are kept, apart from those that JAX's own key confuses them with.

    That key knows neither the driver, the vendor's variables and libraries, nor one build of a
    jaxlib from another; and code for the CPU depends on its model and on the number of cores.
    """
    if not (root := cache_root(job)):
        return None
    traits = sorted(set(re.findall(_CPU_TRAITS, capacity.read(Path("/proc/cpuinfo")), re.M)))
    machine = (os.uname().machine, traits, capacity.schedulable_cores())
    platform = platform_named(job.platform)
    name = digest(job.cache_key, platform.flags(os.environ), machine, _builds(platform), length=16)
    return root / "programs" / name


def _builds(platform: Platform) -> str:
    """Names the builds of jaxlib and of the vendor's libraries, from wheels or on the machine."""
    plugins = [found for found in installed(("jax_",)) if re.search("plugin|pjrt", found.name)]
    packages = [*installed(("jaxlib", *platform.package_prefixes)), *plugins]
    records = [capacity.read(found / "RECORD") for found in packages]
    folders = platform.library_folders(Machine.this())
    files = sorted(file for folder in folders for file in folder.glob("*.so*") if file.is_file())
    libraries = [(file.name, file.stat().st_size, file.stat().st_mtime) for file in files]
    return digest(records, libraries)


def installed(prefixes: tuple[str, ...]) -> list[Path]:
    """The metadata folders of packages, found by name, since reading them all takes a while."""
    folders = (found for place in sys.path for found in sorted(Path(place).glob("*.dist-info")))
    return [found for found in folders if found.name.lower().startswith(prefixes)]


def platform_environment(platform_name: str) -> dict[str, str]:
    return platform_named(platform_name).default_env(os.environ, capacity.schedulable_cores())


def _kernel_caches(job: Job, kept: Path) -> dict[str, str]:
    """Where the vendor's libraries keep what they compile, for all workers and later runs."""
    platform = platform_named(job.platform)
    if not platform.cache_variables:
        return {}
    folder = kept / "kernels" / digest(job.cache_key, _builds(platform))
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:  # a run must not depend on its cache
        return {}
    return {variable: str(folder / name) for variable, name in platform.cache_variables}


def prepare_environment(job: Job, scratch: Path) -> None:
    kept = cache_root(job) or scratch
    defaults = {
        **dict.fromkeys(_LIBRARY_THREADS, "1"),
        # Cases that are made from a set must be the same in every worker, shard and backend.
        "PYTHONHASHSEED": "0",
        "HYPOTHESIS_STORAGE_DIRECTORY": str(suite_folder(job, scratch) / "hypothesis"),
        "COVERAGE_FILE": str(scratch / "coverage"),
        **_kernel_caches(job, kept),
    }
    for name, value in defaults.items():
        os.environ.setdefault(name, value)
    os.environ.update(platform_environment(job.platform))
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"  # for the processes that tests start
    os.environ[bytecode.VARIABLE] = str(kept / "bytecode" / digest(job.cache_key, sys.prefix))


def for_child(platform_name: str, gpu_ids: Sequence[str], own: Mapping[str, str]) -> dict[str, str]:
    """This process's variables with `own`, for a process that is to see only these GPUs."""
    visible = platform_named(platform_name).visibility_env(gpu_ids) if gpu_ids else {}
    wanted = {**os.environ, **own, **visible}
    return {name: value for name, value in wanted.items() if value is not None}
