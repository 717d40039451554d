"""`mounts`, `secrets`, `artifacts`, `--env` and `--jax`: what is refused, and what is recorded."""

from pathlib import Path

import pytest

from oddout.core.errors import CannotRunError, UsageError
from oddout.run.access import check_settings, recorded_env, require_secrets
from oddout.run.config import Backend, Config
from oddout.run.one_off import OneOff


def config_with(root=Path("/project"), backend=None, **settings):
    backend = Backend(name="a", platform="cpu", **(backend or {}))
    return Config(root=root, backends={"a": backend}, **settings)


@pytest.mark.parametrize(
    ("key", "entry"),
    [
        *(("mounts", path) for path in ("/", "/opt", "/dev/shm", ".", "", "suite", "../x", "~/x")),
        *(("artifacts", glob) for glob in ("/tmp/*", "../*", "", ".", "a**")),
        ("secrets", "TOKEN=abc"),
    ],
)
def test_wrong_settings_are_refused(key, entry):
    with pytest.raises(UsageError, match=key):
        check_settings(config_with(**{key: (entry,)}))


def test_only_an_empty_secret_is_refused():
    config = config_with(secrets=("LICENCE",))
    require_secrets(config, {"LICENCE": "ab"})
    with pytest.raises(CannotRunError, match="LICENCE"):
        require_secrets(config, {"LICENCE": " "})


@pytest.mark.parametrize(
    ("env", "jax"),
    [(["X"], None), (["=1"], None), (["ODDOUT_BACKEND=x"], None), ([], "new"), ([], "")],
)
def test_wrong_options_are_refused(env, jax):
    with pytest.raises(UsageError):
        OneOff.parse(env, jax)


def test_a_declared_secret_is_hidden_also_when_it_comes_as_an_option():
    one_off = OneOff.parse(["LICENCE=abc-12345", "A=b=c"], None)
    config = one_off.applied_to(config_with(secrets=("LICENCE",)), [])
    assert one_off.recorded(config) == ["--env", "A=b=c", "--env", "LICENCE=***"]
    assert recorded_env(config, config.backends["a"]) == {"LICENCE": "***", "A": "b=c"}


def test_another_jax_replaces_only_the_wheels_of_jax(tmp_path):
    for name in ("jaxlib", "jax_cuda13_plugin", "jax_md"):
        (tmp_path / f"{name}-1-py3-none-any.whl").touch()
    config = OneOff(jax="0.11.2").applied_to(config_with(tmp_path, {"wheels": ("*.whl",)}), [])
    assert config.backends["a"].wheels == (str(tmp_path / "jax_md-1-py3-none-any.whl"),)
    with pytest.raises(UsageError, match="own image"):
        OneOff(jax="0.11.2").applied_to(config_with(backend={"image": "lab/jax"}), [])
