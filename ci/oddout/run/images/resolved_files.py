"""Turns a resolution into the files that install.sh reads."""

import copy
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

import tomlkit

from oddout.run.config import Backend, Config
from oddout.run.images.resolution import Package, Resolution, format_pin, is_source_package
from oddout.run.project.package import requirements
from oddout.run.project.workspace import get_project_indexes

_PROVIDED_BY_IMAGE = ("numpy", "scipy", "ml-dtypes")


def get_resolved_files(
    config: Config, backend: Backend, resolution: Resolution
) -> dict[str, str | Path]:
    """Return the recipe's files for the project's packages, by name.

    Nothing in them depends on the files of a local package, so editing one rebuilds no image.
    """
    has_own_image = bool(backend.image or backend.dockerfile)
    pinned_lines: list[str] = []
    exact_packages: list[Package] = []
    for package in resolution.packages:
        if is_source_package(package):
            continue
        # By name and hash, so that the machine's mirror can serve it.
        if _is_on_pypi(package) or (has_own_image and package["name"] in _PROVIDED_BY_IMAGE):
            pinned_lines.append(" ".join([format_pin(package), *_get_hash_options(package)]))
        else:
            exact_packages.append(package)
    jax_source_lines = [f"{name} @ file:///source" for name in resolution.jax_sources]
    files = {
        "project.txt": resolution.unresolved_lines,
        "pinned.txt": pinned_lines,
        "built.txt": [package["name"] for package in resolution.source_packages],
        # Only for the environment's hash: results from another commit of a dependency are stale.
        "commits.txt": [
            entry["vcs"]["commit-id"] for entry in resolution.packages if "vcs" in entry
        ],
        "declared.txt": [*requirements(config, backend), *jax_source_lines],
        "uv-lock.txt": resolution.lock_pins,
    }
    texts = {name: "".join(f"{line}\n" for line in lines) for name, lines in files.items()}
    return {**texts, **_get_pylock_files(config, exact_packages)}


def _get_distributions(package: Package) -> list[dict[str, Any]]:
    others = [package[key] for key in ("sdist", "archive") if key in package]
    return [*package.get("wheels", []), *others]


def _is_on_pypi(package: Package) -> bool:
    hosts = {urlsplit(entry.get("url", "")).hostname for entry in _get_distributions(package)}
    return "archive" not in package and hosts == {"files.pythonhosted.org"}


def _get_hash_options(package: Package) -> list[str]:
    hashes = [entry.get("hashes", {}).get("sha256") for entry in _get_distributions(package)]
    return [f"--hash=sha256:{value}" for value in hashes] if all(hashes) else []


def _get_pylock_files(config: Config, packages: list[Package]) -> dict[str, str | Path]:
    """Return a pylock.toml that installs exactly the files of `packages`, and its local files."""
    if not packages:
        return {}
    files: dict[str, str | Path] = {}
    packages = copy.deepcopy(packages)
    for package in packages:
        package.pop("index", None)
        for entry in _get_distributions(package):
            url = urlsplit(entry.get("url", ""))
            if url.scheme == "file" or "path" in entry:
                path = Path(entry.get("path") or url2pathname(url.path))
                entry.pop("url", None)
                entry["path"] = f"local/{path.name}"
                files[entry["path"]] = path
    pylock = {"lock-version": "1.0", "created-by": "oddout", "packages": packages}
    # uv sends an index's login to the URLs on that index's host.
    indexes = [
        {"name": index.get("name", f"index-{position}"), "url": index["url"], "explicit": True}
        for position, index in enumerate(get_project_indexes(config))
        if str(index.get("url")).startswith(("http://", "https://"))
    ]
    return files | {
        "pylock.toml": tomlkit.dumps(pylock),
        "uv.toml": tomlkit.dumps({"index": indexes}),
    }
