"""What the container and Kubernetes runners share: an image, built on this machine's engine."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path

from oddout.run.building.builder import BUILD_REMEDY
from oddout.run.building.staging import BuildRequest
from oddout.run.images.build import ensure_base, ensure_builder_image, ensure_image
from oddout.run.images.engine import Engine, engine_errors
from oddout.run.images.programs import InstallerLog
from oddout.run.images.recipe import resolve_backend
from oddout.run.images.sources import proxy_arguments, source_files
from oddout.run.progress import Task
from oddout.run.project.package import accepted_toolkits
from oddout.run.project.workspace import get_project_indexes
from oddout.run.runners import payload
from oddout.run.runners.base import Runner
from oddout.run.runners.sandbox import as_stream, output_of, sandbox, start

PYTHON = "/opt/oddout/bin/python"


class ImageRunner(Runner):
    """Its `environment` is the tag of the backend's image."""

    python = PYTHON

    @functools.cached_property
    def engine(self) -> Engine:
        return Engine()

    def prepare(self, task: Task) -> None:
        if not self.backend.toolkit:  # as in `oddout build` on a machine without the GPU
            self.use_installed_toolkit(accepted_toolkits(self.config, self.backend)[0])
        base = ensure_base(self.engine, self.config, self.backend, task)
        self.use_toolkit_of_image(base)
        image = ensure_image(self.engine, self.config, self.backend, base, task)
        self.environment, self.system = image.tag, image.base_digest

    def examine(self) -> list[str]:
        resolve_backend(self.config, self.backend)  # raises if uv.lock is out of date
        return super().examine()

    def use_toolkit_of_image(self, base: str) -> None:
        """Choose the toolkit from the vendor's libraries in `base`, if the backend names that."""
        backend, script = self.backend, self.platform.list_libraries_command
        is_custom = backend.base_image or backend.image or backend.dockerfile
        if script and is_custom and not self.has_fixed_toolkit:
            with engine_errors(f"The image {base} cannot be run"):
                listing = output_of(self.engine, base, ["sh", "-c", script], {})
            self.use_installed_toolkit(self.platform.match_toolkit(listing.split()))

    def test_env(self, import_path: Sequence[str], gpu_ids: Sequence[str]) -> dict[str, str | None]:
        env = super().test_env(import_path, gpu_ids)
        if self.built:
            env |= self._get_script_path(f"{payload.BUILT}/bin", self._image_search_path)
        return env

    @functools.cached_property
    def _image_search_path(self) -> str:
        with engine_errors(f"The image {self.environment} cannot be inspected"):
            variables = self.engine.client.images.get(self.environment).attrs["Config"]["Env"]
        return str(dict(entry.split("=", 1) for entry in variables).get("PATH", os.defpath))

    def _run_python(self, program: str) -> str:
        return _run_python_in_image(self.engine, self.environment, program)

    def _build(self, request: BuildRequest, build_directory: Path, task: Task) -> None:
        scratch = f"{payload.ROOT}/scratch"  # on disk, since /tmp is in memory
        variables = {
            **payload.LOGIN_ENV,
            "HOME": scratch,
            "TMPDIR": scratch,
            **proxy_arguments(),
            **request.env,
        }
        # The host's network, as for an image: a proxy or mirror may listen on the loopback address.
        options = {"network_mode": "host", "environment": variables}
        sources = source_files(payload.ROOT, get_project_indexes(self.config))
        entries: payload.Entries = {"scratch": None, **request.recipe, **sources}
        command = ["sh", f"{payload.ROOT}/build-project.sh", payload.ROOT, PYTHON]
        command += request.arguments
        with engine_errors("The project cannot be built"):
            image = ensure_builder_image(self.engine, self.environment, request.tools, task)
            with sandbox(self.engine, image, command, options, entries) as container:
                log = InstallerLog(task)
                with start(container) as output:
                    log.follow(line.decode(errors="replace") for line in output)
                if container.wait()["StatusCode"]:
                    raise log.failure("The build", BUILD_REMEDY)
                archive = as_stream(container.get_archive(payload.BUILT)[0])
                payload.unpack(archive, build_directory / "built")


@functools.cache  # a tag is a hash of what the image holds
def _run_python_in_image(engine: Engine, image: str, program: str) -> str:
    with engine_errors(f"The image {image} cannot be run"):
        return output_of(engine, image, [PYTHON, "-c", program], {})
