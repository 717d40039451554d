import pytest

from oddout.core.errors import UsageError
from oddout.run.config import load_config
from oddout.run.images.recipe import locked_jax_versions
from oddout.run.matrix.reference import find_reference

CPU = '[tool.oddout.backends.cpu]\nplatform = "cpu"\n'


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "pyproject.toml").write_bytes(text.encode(encoding))
        return load_config(tmp_path)

    return load


def test_platform_is_the_only_required_key(load):
    config = load(CPU)
    assert (config.suite, config.reference, list(config.backends)) == ("suite", "cpu", ["cpu"])


def test_found_from_a_subfolder(load, tmp_path):
    load(CPU)
    (tmp_path / "a/b").mkdir(parents=True)
    assert load_config(tmp_path / "a/b").root == tmp_path


def test_a_file_saved_on_windows(load):
    assert load(CPU.replace("\n", "\r\n"), "utf-8-sig") == load(CPU)


def test_env_takes_numbers_and_booleans(load):
    config = load(CPU + "env = { A = 1, B = true, C = 0.5 }")
    assert config.backends["cpu"].env == {"A": "1", "B": "true", "C": "0.5"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "oddout init"),
        ("[tool.oddout]", "No backend"),
        ("[tool.oddout", "not valid TOML.*line 1|not valid TOML.*end of document"),
        ("tool = 3", "oddout init"),
        ("[tool]\noddout = 3", "must be a table"),
        ('[tool.oddout]\nsuit = "x"\n' + CPU, "Unknown key 'suit'.*\n.*'suite'"),
        ('[tool.oddout]\nreference = "cpo"\n' + CPU, "not a backend.\n.*'cpu'"),
        (CPU + 'base_image = "x"', "Did you mean 'base-image'"),
        (CPU + 'workers = "two"', "Expected `int.*workers"),
        (CPU + "workers = 0", ">= 1.*workers"),
        (CPU + 'image = "a"\ndockerfile = "b"', "as well as"),
        (CPU + 'jax = ">=0.11"', "not a version"),
        (CPU + "expand.jax = [0.11]", "list of strings"),
        (CPU + 'expand.rocm = ["7"]', "all be the same"),
        ("[tool.oddout.backends.gpu]", "Missing required field `platform`"),
        ('[tool.oddout.backends.gpu]\nplatform = "amd"', "cpu, cuda, rocm"),
        ('[tool.oddout.backends."../x"]\nplatform = "cpu"', "cannot be a folder"),
    ],
)
def test_mistakes_are_named(load, text, message):
    with pytest.raises(UsageError, match=message):
        load(text)


def test_utf16_is_named(load):
    with pytest.raises(UsageError, match="not UTF-8"):
        load(CPU, "utf-16")


def test_a_backend_expands_over_versions(load):
    config = load(
        '[tool.oddout.backends.rocm]\nplatform = "rocm"\nbase-image = "rocm:{rocm}-full"\n'
        'expand = { rocm = ["7.14", "10.1"], jax = ["0.11.2", "0.12.0"] }'
    )
    assert len(config.backends) == 4
    backend = config.backends["rocm-10.1-jax0.11.2"]
    assert (backend.base_image, backend.jax) == ("rocm:10.1-full", "0.11.2")
    assert config.select(["rocm"]) == list(config.backends.values())


def test_selection(load):
    config = load(CPU + '[tool.oddout.backends.extra]\nplatform = "cpu"\ndefault = false')
    assert [backend.name for backend in config.select([])] == ["cpu"]
    assert [backend.name for backend in config.select(["extra", "extra"])] == ["extra"]
    with pytest.raises(UsageError, match="Did you mean 'extra'"):
        config.select(["extr"])


@pytest.mark.parametrize(
    ("rocm_keys", "expected_index"), [('jax = "0.11.2"', 1), ("", 2), ('jax = "0.9.0"', 0)]
)
def test_expanded_reference_is_chosen_by_jax_version(tmp_path, rocm_keys, expected_index):
    versions = ["0.10.0", "0.11.2", locked_jax_versions()[-1]]
    (tmp_path / "pyproject.toml").write_text(
        '[tool.oddout]\nreference = "cpu"\n'
        f'[tool.oddout.backends.cpu]\nplatform = "cpu"\nexpand.jax = {versions}\n'
        f'[tool.oddout.backends.rocm]\nplatform = "rocm"\n{rocm_keys}'
    )
    config = load_config(tmp_path)
    reference = find_reference(config, config.backends["rocm"])
    assert reference.name == f"cpu-jax{versions[expected_index]}"
