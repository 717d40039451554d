import logging

import pytest

from oddout.core.secret_variables import as_variables, find_secrets, is_secret
from oddout.run.progress import Task


@pytest.mark.parametrize(
    "name", ["JAX_API_KEY", "HF_TOKEN", "AWS_SECRET_ACCESS_KEY", "PGPASSWORD", "XLA_AUTH", "apikey"]
)
def test_secrets(name):
    assert is_secret(name)


@pytest.mark.parametrize(
    "name", ["XLA_FLAGS", "JAX_LEGACY_PRNG_KEY", "JAX_DEBUG_KEY_REUSE", "TOKENIZERS_X", "PWD"]
)
def test_ordinary_variables(name):
    assert not is_secret(name)


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("DB_PASSWORD", "x", ["x"]),
        ("DB_PASSWORD", "1", ["1"]),
        ("DB_PASSWORD", "tests", ["tests"]),  # although a directory has that name
        ("HF_TOKEN", " walrus\n", ["walrus"]),
        ("DATABASE_URL", "postgres://admin:p%40w@db.example/x", ["p%40w", "p@w"]),
        ("INDEX_URL", "https://tk4f9Qa1@index.example", ["tk4f9Qa1"]),
        ("REMOTE", "ssh://git@host.example/x", []),
        ("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1", []),
        ("USE_PASSWORD", "true", []),
        ("SORT_KEY", "effective_sample_size", []),
        ("PAD_TOKEN", "0", []),
        ("MAX_TOKEN_LENGTH", "512", []),
        ("CACHE_KEY", "9f8a7Qx61b", ["9f8a7Qx61b"]),
        ("GOOGLE_APPLICATION_CREDENTIALS", __file__, []),
        ("DB_PASSWORD", "", []),
    ],
)
def test_secrets_of_any_length_are_found_but_settings_are_not(name, value, expected):
    assert sorted(find_secrets({name: value})) == expected


def test_options_are_classified_like_variables():
    arguments = "--api-key=ab --token cd --size=12345678 --no-auth suite --key 42 --password -x"
    assert find_secrets(as_variables(arguments.split())) == {"ab": "api_key", "cd": "token"}


def test_an_installers_output_goes_to_a_log(tmp_path, monkeypatch, capsys, caplog):
    monkeypatch.setenv("ODDOUT_CACHE_DIR", str(tmp_path))
    with caplog.at_level(logging.DEBUG, "oddout"):
        Task("cpu").detail("of the last build")
        task = Task("cpu")
        task.detail("one")
        task.detail("two")
    assert (tmp_path / "logs/build-cpu.log").read_text() == "one\ntwo\n"
    assert "two" in caplog.text and not capsys.readouterr().err
