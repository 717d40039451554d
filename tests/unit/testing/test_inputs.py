import os
import subprocess
import sys

import numpy as np
import pytest

from oddout.testing import Draw, UsageError, each


def numbers(monkeypatch, test, stream=""):
    monkeypatch.setenv("PYTEST_CURRENT_TEST", test)
    return Draw(stream).normal(4, "float64").tolist()


def test_inputs_follow_the_id_and_not_how_pytest_was_started(monkeypatch):
    first = numbers(monkeypatch, "test_a.py::test_b[c (d)/e@f] (call)")
    assert first == numbers(monkeypatch, "suite/test_a.py::test_b[c (d)/e@f]@gpu (setup)")
    assert first != numbers(monkeypatch, "test_a.py::test_b[c (d)/e@g] (call)")
    assert first != numbers(monkeypatch, "test_a.py::test_b[c (d)/e@f] (call)", "other")


@pytest.mark.parametrize("method", ["normal", "uniform", "integers", "eighths", "sparse"])
@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "complex128"])
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_shape_and_dtype(method, dtype, shape):
    values = getattr(Draw(), method)(shape, dtype)
    assert (values.shape, values.dtype) == (shape, np.dtype(dtype))


def test_sparse_inputs_have_a_fixed_number_of_entries():
    draw = Draw()
    assert {np.count_nonzero(draw.sparse((5, 8), "int32", 0.25)) for _ in range(20)} == {10}


def test_ids_name_the_values():
    mark = each(lambda size, **_: size > 1, op=[np.sin], shape=[(5, 8)], axes=[(0, 1)], size=[1, 2])
    assert mark.kwargs["ids"] == ["sin-5x8-axes=0,1-size=2"]


@pytest.mark.parametrize("parameters", [{"size": []}, {"dtype": "float32"}, {}])
def test_a_grid_that_is_empty_or_mistyped_is_refused(parameters):
    with pytest.raises(UsageError):
        each(**parameters)


def test_the_documented_example_runs_with_no_conftest(tmp_path, pytestconfig):
    page = (pytestconfig.rootpath / "docs/writing-tests.md").read_text()
    example = page.split("```python\n")[1].split("```")[0]
    (tmp_path / "test_example.py").write_text(example)
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-W", "error"],
        cwd=tmp_path,
        env={**os.environ, "PYTEST_ADDOPTS": "", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert "4 passed" in done.stdout, done.stdout
    assert len(example.splitlines()) <= 10
