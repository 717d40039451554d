"""Runs the suite in a container, with the GPUs passed through."""

import contextlib
import sys
import tarfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from docker.errors import APIError, DockerException
from docker.models.containers import Container
from docker.types import Mount

from oddout.core.errors import CannotRunError
from oddout.core.platforms.base import Machine, Passthrough
from oddout.formats.job import Job
from oddout.run.cancellation import Cancellation
from oddout.run.config import Backend, Config
from oddout.run.images.build import base_name, built_image, fetch_base, find_base
from oddout.run.images.engine import OWNED, Engine, engine_errors, engine_message
from oddout.run.progress import Task
from oddout.run.project.checkout import Checkout
from oddout.run.runners import payload
from oddout.run.runners.base import HARNESS, SECONDS_TO_STOP, SHELL
from oddout.run.runners.data_binds import create_bind_mounts
from oddout.run.runners.device_check import check_command, read_check
from oddout.run.runners.engine_gpus import find_engine_gpus, refusal, try_passthrough
from oddout.run.runners.harness_run import HarnessRun
from oddout.run.runners.image import PYTHON, ImageRunner
from oddout.run.runners.sandbox import as_stream, output_of, owner, put, sandbox, start
from oddout.run.runners.terminal import start_on_pipes, start_on_terminal
from oddout.run.storage import cache_name, is_scoped

CACHE, MAIN_CACHE = "/oddout-cache", "/oddout-main-cache"


class ContainerRunner(ImageRunner):
    """Copies the project into a container of the backend's image, and the results back."""

    name = "container"

    def __init__(self, config: Config, backend: Backend, machine: Machine) -> None:
        super().__init__(config, backend, machine)
        self.engine = Engine()  # at once, since `auto` goes by whether one answers
        self.passthrough = Passthrough()
        self._data_binds: list[Mount] = []

    def find_gpus(self) -> None:
        with engine_errors("The engine cannot be asked for its GPUs"):
            selection, self.passthrough = find_engine_gpus(
                self.engine, self.platform, self.wanted(), self.machine
            )
        self.use_selection(selection)

    def check_access(self) -> None:
        super().check_access()
        with engine_errors("The engine cannot be asked for this container's mounts"):
            self._data_binds = create_bind_mounts(self.engine, self.config, self.machine)

    def fetch_base(self, task: Task) -> None:
        fetch_base(self.engine, self.backend, task)

    def examine(self) -> list[str]:
        with engine_errors("The engine cannot be examined", "Check that it is running."):
            if self.gpus:
                try_passthrough(self.engine, self.platform, self.passthrough)
            try:
                source = self._image_source()
            except CannotRunError as no_base_image:
                if not self.fallback:
                    raise
                other = self.fallback(no_base_image)
                self.name = other.name  # doctor names the runner that a run would end up with
                return other.examine()
            return [*super().examine(), source, *([self._check_device()] if self.gpus else [])]

    def _image_source(self) -> str:
        if self.backend.dockerfile:
            return f"image: built from {self.backend.dockerfile}"
        base = base_name(self.engine, self.backend)
        if self.engine.image_id(base):
            return f"base image: {base}"
        self.engine.check_pullable(base)
        return f"base image: {base}, to be pulled"

    def _check_device(self) -> str:
        image = None
        if base := find_base(self.engine, self.config, self.backend):
            self.use_toolkit_of_image(base)
            image = built_image(self.engine, self.config, self.backend, base)
        if not image:
            return "After `oddout build`, this also starts JAX on the GPU."
        command = check_command(PYTHON, self.platform)
        output = output_of(self.engine, image, command, self._options(), payload.library_entries())
        return read_check(self.platform, output)

    def _options(self) -> dict[str, Any]:
        """What gives a container the backend's GPUs and variables."""
        own = self.test_env(payload.import_path(self.config, self.built), self.passthrough.gpu_ids)
        env = payload.LOGIN_ENV | own
        variables = [name if value is None else f"{name}={value}" for name, value in env.items()]
        return self.passthrough.options | {"environment": variables}

    def execute(
        self, runs: Sequence[HarnessRun], checkout: Checkout, cancellation: Cancellation
    ) -> None:
        (run,) = runs
        job = replace(self._contained(run.job), ends_with_stdin=not run.interactive)
        entries = payload.project_entries(self.config, checkout, self.built) | {
            "job.json": job.to_json()
        }
        entries |= payload.resume_entries(run.folder) if job.resume else {}
        command = [PYTHON, *HARNESS, payload.JOB]
        with (
            engine_errors(
                "The engine failed during the run", "Once that is cured, go on with --resume."
            ),
            self._container(command, entries, tty=run.interactive) as container,
        ):
            if cancellation.requested.is_set():
                return
            if run.interactive:
                start_on_terminal(container, cancellation, lambda: _stop(container))
            else:
                with start(container) as output, cancellation.calls(lambda: _stop(container)):
                    run.follow(output, mirror=True)
            _fetch_results(container, run, cancellation)

    def run_command(self, job: Job, checkout: Checkout) -> int:
        command = [PYTHON, *SHELL, self._contained(job).to_json()]
        entries = payload.project_entries(self.config, checkout, self.built)
        tty = sys.stdin.isatty() and sys.stdout.isatty()
        with (
            engine_errors("The engine failed to run the command"),
            self._container(command, entries, tty=tty) as container,
        ):
            if tty:
                start_on_terminal(container, Cancellation(), lambda: None)
            else:
                start_on_pipes(container)
            return int(container.wait()["StatusCode"])

    def _contained(self, job: Job) -> Job:
        job = payload.contained_job(job, self.config, f"{CACHE}/own", f"{MAIN_CACHE}/own")
        return replace(job, gpu_ids=list(self.passthrough.gpu_ids))

    def _cache_mount(self, *, main: bool) -> Mount:
        volume = f"oddout-cache-{cache_name(self.config.root, main=main)}"
        return Mount(MAIN_CACHE if main else CACHE, volume, read_only=main, labels={OWNED: "cache"})

    @contextlib.contextmanager
    def _container(
        self, command: list[str], entries: payload.Entries, *, tty: bool
    ) -> Iterator[Container]:
        """With all that the tests get, and not yet started."""
        options = self._options()
        mounts = [*options.get("mounts", []), self._cache_mount(main=False)]
        mounts += [self._cache_mount(main=True)] if is_scoped() else []
        mounts += self._data_binds
        if self._data_binds and self.engine.traits.selinux:
            # SELinux denies a container the host's files. The alternative, the `z` option,
            # relabels them for good, which can break the services that own them.
            security_options = {*options.get("security_opt", []), "label=disable"}
            options["security_opt"] = sorted(security_options)
        options |= {
            "working_dir": payload.PROJECT,
            "tty": tty,
            "stdin_open": True,  # the engine closes it when oddout's connection ends
            "mounts": mounts,
            "network_mode": "bridge" if self.config.network else "none",
        }
        with (
            refusal(self.platform),
            sandbox(self.engine, self.environment, command, options, entries) as container,
        ):
            put(container, CACHE, {"own": None}, owner(self.engine))
            yield container


def _stop(container: Container) -> None:
    with contextlib.suppress(APIError):  # it may have ended by itself
        container.stop(timeout=SECONDS_TO_STOP)


def _fetch_results(container: Container, run: HarnessRun, cancellation: Cancellation) -> None:
    try:
        status = container.wait()["StatusCode"]
        if status > 128 and not cancellation.requested.is_set():
            container.reload()
            why = "ran out of memory" if container.attrs["State"].get("OOMKilled") else "was killed"
            run.problems.append(f"The container {why} (exit {status}). Run the rest with --resume.")
        payload.unpack_results(as_stream(container.get_archive(payload.OUT)[0]), run.folder)
    except (DockerException, tarfile.TarError) as error:
        run.problems.append(
            f"The log and evidence could not be fetched: {engine_message(error)}. "
            "Run the rest with --resume."
        )
