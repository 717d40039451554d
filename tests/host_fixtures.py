"""Fixtures for tests that run oddout on a project, with a real engine where they need one."""

import contextlib
import io
import os
from unittest import mock

import pytest
from docker.errors import NotFound

from oddout.core.errors import CannotRunError
from oddout.run.config import Backend
from oddout.run.images.build import fetch_base
from oddout.run.images.engine import Engine
from oddout.run.images.local_base import LOCAL_BASE, make_local_base
from oddout.run.progress import Task
from oddout.run.storage import cache_name
from tests.projects import Project


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def project(tmp_path, shared_cache, monkeypatch):
    monkeypatch.setenv("ODDOUT_CACHE_DIR", str(shared_cache))
    monkeypatch.delenv("ODDOUT_CACHE_SCOPE", raising=False)
    return Project(tmp_path / "project", shared_cache)


@pytest.fixture(scope="session")
def session_engine(unavailable):
    try:
        engine = Engine()
    except CannotRunError as error:
        unavailable(error.cause)
    return engine


@pytest.fixture(scope="session")
def base_image(session_engine, unavailable):
    try:
        return fetch_base(session_engine, Backend(name="cpu", platform="cpu"), Task("base"))
    except CannotRunError:
        try:
            make_local_base(session_engine, None, Task("base"))
        except CannotRunError as error:
            unavailable(f"No registry answers. {error.cause}")
        return LOCAL_BASE


@pytest.fixture
def engine(session_engine, base_image, project):
    """Also checks that the test leaves no container, and removes the project's cache volume."""
    project.env |= {"ODDOUT_RUNNER": "container", "RUNNER_NAME": cache_name(project.root)}
    yield session_engine
    left = containers_of(session_engine, project)
    for container in left:
        container.remove(v=True, force=True)
    remove_cache_volume(session_engine, project)
    assert not left


def remove_cache_volume(engine, project, scope=""):
    with contextlib.suppress(NotFound), mock.patch.dict(os.environ, ODDOUT_CACHE_SCOPE=scope):
        engine.api.remove_volume(f"oddout-cache-{cache_name(project.root)}")


@pytest.fixture
def vendor_image(project, engine, base_image):
    """Like a vendor's: JAX is installed, and not where oddout would put it."""
    ours = project.oddout("build", "cpu").split()[-5]
    tag = f"oddout-test-vendor:{ours.partition(':')[2]}"
    if not engine.image_id(tag):
        # Not by `mv`: under fuse-overlayfs, a folder that is made again shows its old files.
        dockerfile = (
            f"FROM {base_image}\nCOPY --from={ours} /opt/oddout /opt/vendor\n"
            "ENV PATH=/opt/vendor/bin:$PATH"
        )
        engine.client.images.build(
            fileobj=io.BytesIO(dockerfile.encode()), tag=tag, rm=True, network_mode="none"
        )
    return tag


@pytest.fixture
def as_root(unavailable):
    if os.geteuid():
        unavailable("Making device files needs root")


def containers_of(engine, project):
    filters = {"label": f"oddout.job={cache_name(project.root)}"}
    return engine.client.containers.list(all=True, filters=filters, ignore_removed=True)
