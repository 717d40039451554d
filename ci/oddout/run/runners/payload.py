"""What is copied into a container and back, as tar archives.

Copying, not mounting, is what lets the engine be remote and keeps the checkout unchanged.
"""

import io
import logging
import tarfile
import tempfile
from collections.abc import Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import IO

import oddout
from oddout.core.errors import UsageError
from oddout.core.files import replacing
from oddout.formats import folder
from oddout.formats.job import Job
from oddout.run.access import data_mounts
from oddout.run.building.builder import BUILT_MODULES, BuiltPackages
from oddout.run.config import Config
from oddout.run.project.checkout import Checkout
from oddout.run.project.package import import_folders, metadata_files
from oddout.run.storage import is_scoped

_log = logging.getLogger(__name__)
ROOT = "/oddout"
PROJECT = f"{ROOT}/project"
LIBRARY = f"{ROOT}/library"
BUILT = f"{ROOT}/built"
OUT = f"{ROOT}/out"
JOB = f"{ROOT}/job.json"
# The caller's uid has no entry in the image's /etc/passwd to take these from.
LOGIN_ENV = {"HOME": "/tmp", "USER": "oddout", "LANG": "C.UTF-8"}
_SHIPPED_PACKAGES = ("harness", "evidence", "testing", "compat", "formats", "core")
MAX_PROJECT_BYTES = 2 << 30
MAX_RESULT_BYTES = 4 << 30

Entries = dict[str, "Path | str | Link | None"]  # a name -> a file, its text, or None for a folder


@dataclass(frozen=True)
class Link:
    target: str


def import_path(config: Config, built: BuiltPackages | None) -> list[str]:
    directories = [*import_folders(config), *(built.import_directories if built else [])]
    source = [str(PurePosixPath(PROJECT, name)) for name in directories]
    return [LIBRARY, *([f"{LIBRARY}/{BUILT_MODULES}", BUILT] if built else []), *source]


def library_entries() -> Entries:
    """The part of oddout that runs beside the tests."""
    package = Path(oddout.__file__).parent
    files = [package / "__init__.py"]
    files += [path for name in _SHIPPED_PACKAGES for path in (package / name).rglob("*")]
    return {
        f"library/oddout/{path.relative_to(package)}": path
        for path in files
        if path.is_file() and path.parent.name != "__pycache__"
    }


def project_entries(
    config: Config, checkout: Checkout, built: BuiltPackages | None = None
) -> Entries:
    """oddout and the project, under ROOT."""
    _check_can_be_copied(config, checkout)
    metadata = {f"library/{name}": text for name, text in metadata_files(config).items()}
    return {
        "out": None,
        **library_entries(),
        **(folder_entries(built.directory, "built") if built else {}),
        **({} if built and built.includes_project else metadata),
        **{f"project/{file}": config.root / file for file in checkout.files},
        **{f"project/{m.name}": Link(m.target) for m in data_mounts(config) if m.in_project},
    }


def folder_entries(source: Path, name: str) -> Entries:
    files = (path for path in source.rglob("*") if path.suffix != ".draft" and path.is_file())
    return {f"{name}/{path.relative_to(source)}": path for path in files}


def resume_entries(run_folder: Path) -> Entries:
    """What an earlier attempt left, for the harness to go on from."""
    kept = [run_folder / folder.JOURNAL, run_folder / folder.LOG]
    kept += (run_folder / folder.EVIDENCE).rglob("*")
    return {f"out/{path.relative_to(run_folder)}": path for path in kept if path.is_file()}


def contained_job(job: Job, config: Config, cache: str, main_cache: str) -> Job:
    """The job with the paths that it has inside the container."""

    def inside(text: str) -> str:
        return text.replace(f"{config.root}/", f"{PROJECT}/")

    return replace(
        job,
        out=OUT,
        cache=cache,
        main_cache=main_cache if is_scoped() else None,
        durations=job.durations and inside(job.durations),
        pytest_args=[inside(argument) for argument in job.pytest_args],
    )


@contextmanager
def packed(entries: Entries, owner: tuple[int, int]) -> Iterator[IO[bytes]]:
    _log.debug("packing %d files for the container", len(entries))
    parents = {str(parent) for name in entries for parent in PurePosixPath(name).parents} - {"."}
    with tempfile.TemporaryFile() as stream:
        with tarfile.open(fileobj=stream, mode="w") as archive:
            for name, content in {**dict.fromkeys(sorted(parents)), **entries}.items():
                _add(archive, name, content, owner)
        stream.seek(0)
        yield stream


def unpack_results(stream: IO[bytes], run_folder: Path) -> None:
    """Take the harness's files from an archive of OUT."""
    unpack(stream, run_folder, set(folder.RUN_FILES) - {folder.RUN_RECORD})


def unpack(stream: IO[bytes], destination: Path, wanted: Container[str] | None = None) -> None:
    """Take only plain files from a folder's archive, since a container can write anything."""
    budget = MAX_RESULT_BYTES
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            parts = PurePosixPath(member.name).parts[1:]
            if not (parts and member.isfile()) or ".." in parts:
                continue
            if wanted is not None and parts[0] not in wanted:
                continue
            budget -= member.size
            if budget < 0:
                raise tarfile.TarError(f"they exceed {MAX_RESULT_BYTES >> 30} GiB")
            target = destination.joinpath(*parts)
            # Whole or not at all, so that a broken transfer keeps the mirrored journal.
            with replacing(target) as draft:
                archive.makefile(member, str(draft))
                if wanted is None:  # a built project may bring programs
                    draft.chmod(member.mode & 0o755 | 0o600)


def _add(
    archive: tarfile.TarFile, name: str, content: Path | str | Link | None, owner: tuple[int, int]
) -> None:
    member = (
        archive.gettarinfo(content, name) if isinstance(content, Path) else tarfile.TarInfo(name)
    )
    member.uid, member.gid = owner
    member.uname = member.gname = ""
    if content is None:
        member.type, member.mode = tarfile.DIRTYPE, 0o755
        archive.addfile(member)
    elif isinstance(content, Link):
        member.type, member.linkname = tarfile.SYMTYPE, content.target
        archive.addfile(member)
    elif isinstance(content, str):
        data = content.encode()
        member.size = len(data)
        archive.addfile(member, io.BytesIO(data))
    elif member.isfile():
        with content.open("rb") as file:
            archive.addfile(member, file)
    else:
        if member.issym() and Path(member.linkname).is_absolute():
            member.linkname = _relative_link(content, name) or member.linkname
        archive.addfile(member)


def _relative_link(link: Path, name: str) -> str | None:
    depth = len(PurePosixPath(name).parents) - 2
    root, target = link.parents[depth], link.resolve()
    return "../" * depth + str(target.relative_to(root)) if target.is_relative_to(root) else None


def _check_can_be_copied(config: Config, checkout: Checkout) -> None:
    root = config.root
    suite = root / config.suite
    links = [path for file in checkout.files if (path := root / file).is_symlink()]
    for path in [suite, *(link for link in links if link.is_relative_to(suite))]:
        if not path.resolve().is_relative_to(root):
            raise UsageError(
                f"{path} leads outside the project, so a container would miss those tests.",
                "Copy them into the project, or use --runner venv.",
            )
    sizes = {file: (root / file).lstat().st_size for file in checkout.files}
    if sum(sizes.values()) > MAX_PROJECT_BYTES:
        raise UsageError(
            f"The project holds more than {MAX_PROJECT_BYTES >> 30} GiB to copy into the "
            f"container; its largest file is {max(sizes, key=sizes.__getitem__)}.",
            "Add what the tests do not need to .gitignore, or use --runner venv.",
        )
