"""What every runner does."""

import functools
import json
import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
from packaging.markers import Marker

from oddout.analysis.known.file import known_patterns, skip_patterns
from oddout.core.digest import digest
from oddout.core.errors import CannotRunError
from oddout.core.platforms import platform_named
from oddout.core.platforms.base import Gpu, Machine
from oddout.core.platforms.selection import Selection, Wanted, select
from oddout.core.test_ids import listed
from oddout.formats.job import Job
from oddout.run.access import passed_secrets, require_secrets
from oddout.run.building.builder import Builder, BuiltPackages
from oddout.run.building.packages import (
    SourcePackage,
    check_built_versions,
    get_dependency_package,
    get_project_package,
    has_own_wheel,
)
from oddout.run.building.staging import BuildRequest
from oddout.run.cancellation import Cancellation
from oddout.run.config import Backend, Config
from oddout.run.images.recipe import resolve_backend
from oddout.run.images.resolution import Package
from oddout.run.progress import Task
from oddout.run.project.checkout import Checkout
from oddout.run.project.package import accepted_toolkits
from oddout.run.runners.harness_run import HarnessRun

_log = logging.getLogger(__name__)

# -P keeps the working directory off the path, so that `python-path` alone decides.
HARNESS = ("-P", "-m", "oddout.harness")
SHELL = ("-P", "-m", "oddout.harness.shell")
_MARKER_ENVIRONMENT_PROGRAM = (
    "import json, packaging.markers as m; print(json.dumps(m.default_environment()))"
)
_JAX_VERSION_PROGRAM = (
    "import importlib.metadata as m; print(*(d.version for d in m.distributions(name='jax')))"
)
# GitHub kills a cancelled step after ten seconds, and the reports are still to be written.
SECONDS_TO_STOP = 4


class Runner(ABC):
    """Runs one backend: `find_gpus`, then `prepare`, then `execute` any number of times."""

    name: str
    python: str  # the tests' interpreter
    uses_this_machine = True
    inherits_variables = False

    def __init__(self, config: Config, backend: Backend, machine: Machine) -> None:
        self.config = config
        self.backend = backend
        self.has_fixed_toolkit = bool(backend.toolkit)  # `use_selection` fills in any other
        self.machine = machine
        self.platform = platform_named(backend.platform)
        self.selection = Selection([], "", [])
        self.environment = ""  # the image's tag, or whatever else names the installed packages
        self.system = ""  # names what lies below those packages, such as a base image
        self.built: BuiltPackages | None = None  # None if nothing needs building
        self.note = ""  # why `auto` chose this runner
        self.fallback: Callable[[CannotRunError], Runner] | None = None  # set by `auto`

    @property
    def gpus(self) -> list[Gpu]:
        return self.selection.gpus

    @property
    def notes(self) -> list[str]:
        """Why it is this runner, and which GPUs and toolkits were passed over."""
        return [*filter(None, [self.note, self._on_shell_variables()]), *self.selection.notes]

    def _on_shell_variables(self) -> str:
        given = self.test_env([], [])
        shell = [name for name in self.machine.environ if name.startswith(("JAX_", "XLA_"))]
        if self.inherits_variables or not (lost := sorted(set(shell) - given.keys())):
            return ""
        return f"the tests do not get your shell's {listed(lost)}. Use --env NAME=VALUE."

    def cache_key(self, gpus: Sequence[Gpu]) -> str:
        """Not the packages: the harness adds those that compile, so that the others may change."""
        architectures = sorted({gpu.architecture for gpu in gpus})
        return digest(self.name, self.system, architectures, sorted({gpu.driver for gpu in gpus}))

    def check_access(self) -> None:
        """Raise CannotRunError if the tests could not get the data or secrets that they are to."""
        require_secrets(self.config, {**self.machine.environ, **self.backend.env})

    def find_gpus(self) -> None:
        """Raise CannotRunError if the backend cannot run. Downloads nothing large."""
        self.use_selection(
            select(self.platform, self.platform.discover(self.machine), self.wanted())
        )

    def wanted(self) -> Wanted:
        backend = self.backend
        env = {**self.machine.environ, **backend.env} if self.uses_this_machine else backend.env
        installed = self.name == "host"
        return Wanted(
            toolkits=accepted_toolkits(self.config, backend),
            devices=backend.devices,
            env={name: env[name] for name in self.platform.forwarded_variables if name in env},
            own_jax=installed
            or any([backend.image, backend.dockerfile, backend.wheels, backend.jax]),
            installed=installed,
        )

    def use_selection(self, selection: Selection) -> None:
        """Fill in what the backend's configuration leaves to the machine."""
        self.selection = selection
        workers = self.backend.workers
        if not workers and any(gpu.mode == "exclusive" for gpu in self.gpus):
            workers = len(self.gpus)
            selection.notes.append("one worker for each GPU, whose compute mode admits no more")
        env = self.wanted().env | self.backend.env
        self.backend = msgspec.structs.replace(
            self.backend, toolkit=selection.toolkit, env=env, workers=workers
        )
        _log.debug("%s: %s runner, %s", self.backend.name, self.name, selection)

    def use_installed_toolkit(self, toolkit: str | None) -> None:
        """Switch to `toolkit`, which suits the vendor's libraries, unless the backend names one."""
        if toolkit and not self.has_fixed_toolkit:
            self.backend = msgspec.structs.replace(self.backend, toolkit=toolkit)

    def fetch_base(self, task: Task) -> None:  # noqa: B027
        """Get what `prepare` builds on. On a CannotRunError, `auto` takes `fallback`."""

    @abstractmethod
    def prepare(self, task: Task) -> None:
        """Bring the environment up to date, and set `self.environment`."""

    def build_project(self, checkout: Checkout, task: Task) -> None:
        """Bring `self.built` up to date with these files. Call it after `prepare`."""
        packages = self._get_source_packages(checkout, task)
        if not packages:
            return
        inherited = self.machine.environ if self.inherits_variables else {}
        builder = Builder(
            self.config,
            checkout,
            task,
            environment_key=self._built_against(),
            python=self.python,
            env={**inherited, **self.backend.env},
            get_jax_version=self.jax_version,
            run_build=self._build,
        )
        self.built = builder.build_all(packages)
        check_built_versions(self.config, self.backend, self.built.directory)

    def _get_source_packages(self, checkout: Checkout, task: Task) -> list[SourcePackage]:
        dependencies = [
            get_dependency_package(self.config, checkout, package, task)
            for package in self._source_dependencies
            if not has_own_wheel(self.config, self.backend, package["name"])
        ]
        project = get_project_package(self.config, self.backend)
        return [*dependencies, project] if project else dependencies

    @functools.cached_property
    def _source_dependencies(self) -> list[Package]:
        """The local and git dependencies whose markers hold in the prepared environment."""
        packages = resolve_backend(self.config, self.backend).source_packages
        if not any("marker" in package for package in packages):
            return packages
        environment = json.loads(self._run_python(_MARKER_ENVIRONMENT_PROGRAM))
        return [
            package
            for package in packages
            if "marker" not in package or Marker(package["marker"]).evaluate(environment)
        ]

    def _built_against(self) -> str:
        return self.environment

    @abstractmethod
    def _build(self, request: BuildRequest, build_directory: Path, task: Task) -> None:
        """Run build-project.sh where the tests will run, to make `build_directory`/built."""

    @abstractmethod
    def _run_python(self, program: str) -> str:
        """Return the output of `program`, run by the prepared environment's Python."""

    def jax_version(self) -> str:
        """The version in the prepared environment; empty if it has no JAX."""
        return self._run_python(_JAX_VERSION_PROGRAM).partition(" ")[0].strip()

    def _get_script_path(self, scripts_directory: str, default_path: str) -> dict[str, str]:
        """Return a PATH that starts with the built packages' console scripts, if there are any."""
        if not (self.built and (self.built.directory / "bin").is_dir()):
            return {}
        return {"PATH": scripts_directory + os.pathsep + self.backend.env.get("PATH", default_path)}

    @abstractmethod
    def execute(
        self, runs: Sequence[HarnessRun], checkout: Checkout, cancellation: Cancellation
    ) -> None:
        """Fill each run's folder. There are several runs only for a runner that shards itself."""

    def run_command(self, job: Job, checkout: Checkout) -> int:
        """Run the job's command, or a shell, on this process's streams. Returns its exit code."""
        raise NotImplementedError

    def examine(self) -> list[str]:
        """Facts for `oddout doctor`, from checks too slow for every run. May raise."""
        gpus = [
            f"GPU {at}: {gpu.name}, {gpu.architecture}, {gpu.memory >> 20} MiB, driver {gpu.driver}"
            for at, gpu in zip(self.selection.positions, self.gpus, strict=True)
        ]
        return [*gpus, *self.notes]

    def job_on(self, job: Job, gpus: Sequence[Gpu], skip_known: bool) -> Job:
        """The job with all that depends on its GPUs."""
        architectures = sorted({gpu.architecture for gpu in gpus})
        scope = self.config.known_failures, self.backend.name, self.backend.platform, architectures
        return replace(
            job,
            cache_key=self.cache_key(gpus),
            gpu_ids=[gpu.id for gpu in gpus],
            gpu_memory=min((gpu.memory for gpu in gpus), default=0),
            known=known_patterns(*scope),
            skip=skip_patterns(*scope, self.jax_version) if skip_known else {},
        )

    def shards(self) -> int:
        """Into how many runs this runner splits a backend that the user has not split."""
        return 1

    def test_env(self, import_path: Sequence[str], gpu_ids: Sequence[str]) -> dict[str, str | None]:
        """The variables that the tests get in every runner; None means unset."""
        own = self.backend.env
        return {
            **(self.platform.visibility_env(gpu_ids) if gpu_ids else {}),
            # Hypothesis, for one, draws other examples where this is set.
            "CI": self.machine.environ.get("CI"),
            **passed_secrets(self.config, self.machine.environ),
            **own,
            "PYTHONPATH": ":".join(filter(None, [*import_path, own.get("PYTHONPATH")])),
            "ODDOUT_BACKEND": self.backend.name,
        }
