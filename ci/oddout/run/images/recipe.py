"""What goes into a backend's environment, as the files of a build context."""

import glob
import json
import re
import shlex
import shutil
from pathlib import Path

import oddout
from oddout.core.digest import digest, file_digest
from oddout.core.errors import UsageError
from oddout.core.platforms import platform_named
from oddout.run.config import Backend, Config
from oddout.run.images.resolution import Resolution, resolve_project
from oddout.run.images.resolved_files import get_resolved_files
from oddout.run.project.package import accepted_toolkits

Recipe = dict[str, str | Path]  # a file's name in the context -> its text, or where it is

_PACKAGE = Path(oddout.__file__).parent
# In a wheel the Dockerfiles are inside the package; in a checkout, at the top.
DOCKER_FOLDER = (
    _PACKAGE / "docker" if (_PACKAGE / "docker").is_dir() else _PACKAGE.parents[1] / "docker"
)


def jax_recipe(config: Config, backend: Backend) -> Recipe:
    """What install-jax.sh reads. It has nothing of the project's, so that projects share it."""
    toolkit = platform_named(backend.platform).get_toolkit(accepted_toolkits(config, backend)[0])
    locked = _requirement_lines(f"{toolkit.name}.txt")
    jax = [line for line in locked if re.match(r"jax(lib|-\w+-(plugin|pjrt))?==", line)]
    if backend.jax:
        # What the toolkit asks for besides JAX holds for another JAX than the locked one too.
        lines = _requirement_lines("cpu.txt") + _requirement_lines(f"{toolkit.name}.in")
        locked = [line for line in lines if not line.startswith(("-", "jax"))]
        jax = [f"{requirement}=={backend.jax}" for requirement in toolkit.jax_requirements]
    scripts = _files("installer.sh", "install-jax.sh")
    return scripts | {"locked.txt": _lines(locked), "jax.txt": _lines(jax)}


def resolve_backend(config: Config, backend: Backend) -> Resolution:
    """Return the project's packages, with the toolkits' NumPy, SciPy and pytest where possible."""
    return resolve_project(config, backend, _requirement_lines("cpu.txt"))


def environment_recipe(config: Config, backend: Backend) -> Recipe:
    """What install.sh reads."""
    return {
        **jax_recipe(config, backend),
        **_files("install.sh", "list-overridden.py"),
        "common.in": DOCKER_FOLDER / "requirements/common.in",
        **get_resolved_files(config, backend, resolve_backend(config, backend)),
        **{f"wheels/{wheel.name}": wheel for wheel in own_wheels(config, backend)},
    }


def image_recipes(config: Config, backend: Backend) -> list[tuple[str, Recipe]]:
    """Each image's name and recipe. Each is built on the one before, and tests run in the last."""
    name, environment = f"oddout-{backend.platform}", environment_recipe(config, backend)
    if backend.image or backend.dockerfile:
        return [(name, dockerfile_recipe("ready") | environment)]
    return [
        ("oddout-jax", dockerfile_recipe(backend.platform) | jax_recipe(config, backend)),
        (name, dockerfile_recipe("project") | environment),
    ]


def dockerfile_recipe(kind: str) -> Recipe:
    """One of oddout's Dockerfiles, with the scripts that it names."""
    dockerfile = (DOCKER_FOLDER / f"{kind}.Dockerfile").read_text()
    return {"Dockerfile": dockerfile, **_files(*re.findall(r"/recipe/([\w.-]+)", dockerfile))}


def _files(*names: str) -> Recipe:
    return {name: DOCKER_FOLDER / name for name in names}


def own_recipe(config: Config, backend: Backend) -> Recipe:
    """The user's Dockerfile with just the files it copies, so that other edits rebuild nothing."""
    path = config.root / backend.dockerfile
    if not path.is_file():
        raise UsageError(
            f"The Dockerfile of backend {backend.name}, {path}, does not exist.",
            "Give `dockerfile` as a path from the project's root.",
        )
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    recipe: Recipe = {}
    for pattern in _copied_patterns(text):
        for match in [config.root] if pattern == "." else config.root.glob(pattern):
            for file in match.rglob("*") if match.is_dir() else [match]:
                name = file.relative_to(config.root)
                if file.is_file() and not {".git", ".."} & set(name.parts):
                    recipe[name.as_posix()] = file
    if (ignore := config.root / ".dockerignore").is_file():
        from docker.utils.build import exclude_paths

        lines = [line.strip() for line in ignore.read_text().splitlines()]
        kept = exclude_paths(str(config.root), [x for x in lines if x and not x.startswith("#")])
        recipe = {name: file for name, file in recipe.items() if name in kept}
    return recipe | {"Dockerfile": text}


def locked_jax_versions() -> list[str]:
    """The last is the one for current Pythons."""
    return re.findall(r"^jax==(\S+)", _lines(_requirement_lines("cpu.txt")), re.MULTILINE)


def recipe_digest(recipe: Recipe, *more: object) -> str:
    contents = [
        (name, file_digest(content) if isinstance(content, Path) else content)
        for name, content in sorted(recipe.items())
    ]
    return digest(*contents, *more)


def write_recipe(recipe: Recipe, folder: Path) -> None:
    for name, content in recipe.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            shutil.copy(content, folder / name, follow_symlinks=content.is_file())
        else:
            (folder / name).write_text(content, encoding="utf-8")


def _requirement_lines(name: str) -> list[str]:
    lines = (DOCKER_FOLDER / "requirements" / name).read_text().splitlines()
    return [line for line in lines if not line.startswith("#")]


def _lines(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def own_wheels(config: Config, backend: Backend) -> list[Path]:
    wheels: list[Path] = []
    for pattern in backend.wheels:
        # Unlike Path.glob, this takes absolute patterns too.
        found = glob.glob(str(Path(pattern).expanduser()), root_dir=config.root)  # noqa: PTH207
        if not found:
            raise UsageError(
                f"No wheel matches {pattern!r}, which backend {backend.name} lists.",
                "Build the wheel first, or correct `wheels`; paths start at the project's root.",
            )
        wheels += [config.root / name for name in found]
    return wheels


def _copied_patterns(dockerfile: str) -> list[str]:
    joined = re.sub(r"\\[ \t]*\n", " ", re.sub(r"(?m)^\s*#.*\n", "", dockerfile))
    patterns: list[str] = []
    for flags, rest in re.findall(r"(?im)^\s*(?:COPY|ADD)((?:\s+--\S+)*)\s+(.+)$", joined):
        if "--from" in flags:
            continue
        try:
            *sources, _ = json.loads(rest) if rest.startswith("[") else shlex.split(rest)
        except ValueError:  # the engine names the bad line
            continue
        sources = [re.sub(r"\$\{[^}]*\}|\$\w+", "*", source) for source in sources]
        patterns += [
            Path(source.lstrip("/")).as_posix() for source in sources if "://" not in source
        ]
    return patterns
