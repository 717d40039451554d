"""Runs the suite with the Python that runs oddout, for a job already inside a GPU container."""

import functools
import importlib.metadata
import os
import subprocess
import sys
from pathlib import Path

from oddout.core.errors import CannotRunError
from oddout.run.building.packages import SourcePackage, get_project_package
from oddout.run.images.resolution import is_jax_package
from oddout.run.progress import Task
from oddout.run.project.checkout import Checkout
from oddout.run.project.package import get_project_name
from oddout.run.project.workspace import get_replaced_packages
from oddout.run.runners.process import ProcessRunner

# An installer records any origin but an index in direct_url.json (PEP 610).
_FROM_INDEX_PROGRAM = """
from importlib.metadata import distributions
for name in {!r}:
    installed = next(iter(distributions(name=name)), None)
    if installed and not installed.read_text("direct_url.json"):
        print(name)
"""


class HostRunner(ProcessRunner):
    name = "host"
    # Nox runs oddout in a virtual environment of its own, and names its own Python here.
    python = os.environ.get("ODDOUT_HOST_PYTHON") or sys.executable

    def examine(self) -> list[str]:
        self._check_harness_packages()
        self._check_jax_version()
        self._check_sources()
        return super().examine()

    def prepare(self, task: Task) -> None:
        self._check_jax_version()
        self._check_sources()
        self.environment = self.system = self.python

    def inherited_env(self) -> dict[str, str]:
        env = super().inherited_env()
        # The Python's console scripts are found even if its environment is not activated.
        directories = [
            *env.get("PATH", os.defpath).split(os.pathsep),
            str(Path(self.python).parent),
        ]
        if Path(self.python).is_absolute():
            env["PATH"] = os.pathsep.join(dict.fromkeys(directories))
        return env

    def package_metadata(self) -> dict[str, str]:
        return {} if self._is_project_installed else super().package_metadata()

    def _check_harness_packages(self) -> None:
        command = [self.python, "-P", "-m", "oddout.harness.library_check"]
        try:
            result = subprocess.run(command, env=self._env(), capture_output=True, errors="replace")
        except OSError as error:
            raise CannotRunError(
                f"{self.python} cannot be started: {error.strerror}.", "Check ODDOUT_HOST_PYTHON."
            ) from None
        if result.returncode:
            cause, _, remedy = result.stdout.strip().partition("\n")
            raise CannotRunError(
                cause or f"{self.python} cannot run the tests: {result.stderr.strip()[-500:]}",
                remedy or "Set ODDOUT_HOST_PYTHON to Python 3.11 or later, or use --runner venv.",
            )

    def _check_jax_version(self) -> None:
        expected = self.backend.jax
        if expected and (installed := self.jax_version()) != expected:
            raise CannotRunError(
                f"The backend asks for jax {expected}, but {self.python} has "
                f"{installed or 'none'}.",
                "Use --runner venv or --runner container, which install it.",
            )

    def _check_sources(self) -> None:
        """Refuse to test an index's package in place of the one in `[tool.uv.sources]`."""
        if not self.config.install_project or self.machine.environ.get("UV_NO_SOURCES"):
            return
        names = [name for name in get_replaced_packages(self.config) if not is_jax_package(name)]
        from_index = self._run_python(_FROM_INDEX_PROGRAM.format(names)).split() if names else []
        if from_index:
            raise CannotRunError(
                f"[tool.uv.sources] has a source for {from_index[0]}, but {self.python} has that "
                "package from an index.",
                "Install it from its source, as `uv sync` does, or use --runner venv. To test the "
                "index's package, set UV_NO_SOURCES=1.",
            )

    def _get_source_packages(self, checkout: Checkout, task: Task) -> list[SourcePackage]:
        """Return at most the project: this runner installs no dependency, and needs no network."""
        project = get_project_package(self.config, self.backend)
        if not (project and project.needs_compiler):
            return []
        if self.config.build_project is None and self._is_project_installed:
            return []  # as after `pip install -e .`, which builds in place
        return [project]

    def _built_against(self) -> str:
        return f"{self.python} {Path(self.python).resolve()} {self.jax_version()}"

    @functools.cached_property
    def _is_project_installed(self) -> bool:
        name = get_project_name(self.config)
        if not (name and self.config.install_project):
            return False
        if self.python == sys.executable:
            return any(True for _ in importlib.metadata.distributions(name=name))
        return bool(self._run_python(f"import importlib.metadata as m; print(m.version({name!r}))"))
