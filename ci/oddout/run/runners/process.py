"""Runs the harness as a child process: shared by the venv and host runners."""

import contextlib
import logging
import os
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import oddout
from oddout.core.digest import digest
from oddout.core.errors import CannotRunError
from oddout.core.files import write_atomically
from oddout.core.platforms import platform_named
from oddout.core.secret_variables import declaring, without_secret_values
from oddout.core.text import shorten
from oddout.formats.job import WRITTEN_FILES_VARIABLE, Job
from oddout.run.access import require_data
from oddout.run.building.builder import BUILD_REMEDY, BUILT_MODULES
from oddout.run.building.staging import BuildRequest
from oddout.run.cancellation import Cancellation
from oddout.run.config import Backend, Config
from oddout.run.images.programs import run_logged
from oddout.run.images.recipe import write_recipe
from oddout.run.images.sources import uv_env
from oddout.run.progress import Task
from oddout.run.project.checkout import Checkout
from oddout.run.project.file_states import FileStates
from oddout.run.project.installed import installed_packages
from oddout.run.project.package import import_folders, metadata_files
from oddout.run.runners.base import HARNESS, SECONDS_TO_STOP, SHELL, Runner
from oddout.run.runners.device_check import check_command, read_check
from oddout.run.runners.harness_run import HarnessRun
from oddout.run.storage import cache_root, compiled_folder, is_scoped

_log = logging.getLogger(__name__)
# A test that prints its environment must not put a token into a report, or reach the workflow.
_WITHHELD = (
    "GITHUB_TOKEN",
    "GH_TOKEN",
    "GH_ENTERPRISE_TOKEN",
    "ACTIONS_",
    "INPUT_",
    "GITHUB_ENV",
    "GITHUB_OUTPUT",
    "GITHUB_PATH",
    "GITHUB_STATE",
    "GITHUB_STEP_SUMMARY",
)


def packages_of(config: Config, runner: str, python: str, python_path: str | None) -> str:
    """A hash of what the tests can import. `python_path` is the backend's own."""
    inherited = os.environ.get("PYTHONPATH") if runner == "host" else None
    return installed_packages(python, config.root, ":".join(filter(None, [inherited, python_path])))


def inherited_flags(config: Config, backend: Backend) -> str:
    """A hash of the caller's variables that change what JAX and the vendor's libraries do."""
    prefixes = ("XLA_", "JAX_", *platform_named(backend.platform).flag_prefixes)
    flags = without_secret_values(os.environ | declaring(config.secrets)).items()
    # Which GPU a job is given is no change, and a resumed job may get another.
    return digest(
        sorted(
            flag for flag in flags if flag[0].startswith(prefixes) and "_VISIBLE_" not in flag[0]
        )
    )


class ProcessRunner(Runner):
    """Runs the tests in the project's own folder, with the Python that a subclass names."""

    python = ""  # empty until it is installed
    inherits_variables = True

    def check_access(self) -> None:
        super().check_access()
        require_data(self.config)

    def find_gpus(self) -> None:
        super().find_gpus()
        self.platform.check_access(self.gpus, self.machine)

    def _run_python(self, program: str) -> str:
        try:
            command = [self.python, "-P", "-c", program]
            return subprocess.run(command, capture_output=True, text=True).stdout
        except OSError as error:
            raise CannotRunError(
                f"{self.python} cannot be started: {error.strerror}.", "Check ODDOUT_HOST_PYTHON."
            ) from None

    def examine(self) -> list[str]:
        if not (self.gpus and self.python):
            return super().examine()
        finished = subprocess.run(
            check_command(self.python, self.platform),
            env=self._env(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
        return [*super().examine(), read_check(self.platform, finished.stdout)]

    def inherited_env(self) -> dict[str, str]:
        """The variables of this machine that the tests get."""
        return {k: v for k, v in self.machine.environ.items() if not k.startswith(_WITHHELD)}

    def package_metadata(self) -> dict[str, str]:
        return {} if self.built and self.built.includes_project else metadata_files(self.config)

    def _build(self, request: BuildRequest, build_directory: Path, task: Task) -> None:
        write_recipe(request.recipe, build_directory)
        script = str(build_directory / "build-project.sh")
        command = ["sh", script, str(build_directory), self.python, *request.arguments]
        # The cache may be inside a repository that is not the project's.
        env = {"GIT_CEILING_DIRECTORIES": str(build_directory), **request.env}
        run_logged(command, task, BUILD_REMEDY, uv_env() | env)

    def execute(
        self, runs: Sequence[HarnessRun], checkout: Checkout, cancellation: Cancellation
    ) -> None:
        (run,) = runs
        job = self._with_cache(run.job)
        job = replace(job, out=str(run.folder), ends_with_stdin=not run.interactive)
        env = self._env()
        env[WRITTEN_FILES_VARIABLE] = str(FileStates(self.config.root).written_list)
        _log.debug("starting the harness with %s, for %s", self.python, shorten(str(job), 2000))
        with tempfile.NamedTemporaryFile("w", prefix="oddout-job-", suffix=".json") as job_file:
            job_file.write(job.to_json())
            job_file.flush()
            with (
                subprocess.Popen(
                    [self.python, *HARNESS, job_file.name],
                    cwd=self.config.root,
                    env=env,
                    stdin=None if run.interactive else subprocess.PIPE,
                    stdout=None if run.interactive else subprocess.PIPE,
                    stderr=None if run.interactive else subprocess.STDOUT,
                    # Ctrl-C is for oddout alone, or the harness would blame the tests it hits.
                    process_group=None if run.interactive else 0,
                ) as harness,
                cancellation.calls(lambda: _stop(harness)),
            ):
                run.follow(harness.stdout or (), mirror=False)
        _log.debug("the harness ended with %d", harness.returncode)
        if harness.returncode < 0 and not cancellation.requested.is_set():
            run.problems.append(
                f"The harness was killed by {signal.Signals(-harness.returncode).name}. "
                "Run the rest with --resume."
            )

    def run_command(self, job: Job, checkout: Checkout) -> int:
        """It takes this process's place, and so gets the terminal and the signals."""
        command, env = [self.python, *SHELL, self._with_cache(job).to_json()], self._env()
        os.chdir(self.config.root)
        os.execvpe(self.python, command, env)

    def _with_cache(self, job: Job) -> Job:
        main = str(compiled_folder(self.config.root, main=True)) if is_scoped() else None
        return replace(job, cache=str(compiled_folder(self.config.root)), main_cache=main)

    def _env(self) -> dict[str, str]:
        inherited = self.inherited_env()
        editable = self.built.import_directories if self.built else []
        directories = [*import_folders(self.config), *editable]
        own_source = [str(self.config.root / name) for name in directories]
        library = self._library()
        built = [str(library / BUILT_MODULES), str(self.built.directory)] if self.built else []
        path = [str(library), *built, *own_source, inherited.get("PYTHONPATH", "")]
        env = {**inherited, **self.test_env(path, [gpu.id for gpu in self.gpus])}
        if self.built:
            scripts_directory = str(self.built.directory / "bin")
            env |= self._get_script_path(scripts_directory, inherited.get("PATH", os.defpath))
        return {name: value for name, value in env.items() if value is not None}

    def _library(self) -> Path:
        """A folder that offers oddout, without the other packages installed beside it."""
        package = Path(oddout.__file__).parent
        metadata = self.package_metadata()
        library = cache_root() / "libraries" / digest(package, metadata)
        for name, text in metadata.items():
            if not (library / name).exists():
                write_atomically(library / name, text)
        library.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            (library / "oddout").symlink_to(package)
        return library


def _stop(harness: "subprocess.Popen[bytes]") -> None:
    harness.terminate()
    try:
        harness.wait(SECONDS_TO_STOP)
    except subprocess.TimeoutExpired:
        harness.kill()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(harness.pid, signal.SIGKILL)
