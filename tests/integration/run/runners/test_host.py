"""What `oddout doctor` says of the host runner's Python."""

import venv


def test_doctor_names_missing_harness_packages(project, tmp_path):
    venv.create(tmp_path / "empty")
    env = {"ODDOUT_HOST_PYTHON": str(tmp_path / "empty/bin/python"), "ODDOUT_RUNNER": "host"}
    assert "lacks pytest and pytest-xdist" in project.oddout("doctor", "cpu", env=env, code=3)


def test_doctor_reports_missing_python(project, tmp_path):
    env = {"ODDOUT_HOST_PYTHON": str(tmp_path / "absent"), "ODDOUT_RUNNER": "host"}
    assert "cannot be started" in project.oddout("doctor", "cpu", env=env, code=3)


def test_doctor_reports_other_jax_version(project):
    project.write({"pyproject.toml": '[tool.oddout.backends.cpu]\nplatform = "cpu"\njax = "0.1.0"'})
    assert "asks for jax 0.1.0" in project.oddout("doctor", "cpu", "--runner", "host", code=3)


def test_index_package_in_place_of_a_source_is_refused(project):
    sources = '[tool.uv.sources]\nPluggy = { path = "vendor/pluggy" }\n'
    project.write({"pyproject.toml": sources + '[tool.oddout.backends.cpu]\nplatform = "cpu"'})
    project.env["ODDOUT_RUNNER"] = "host"
    assert "has a source for Pluggy" in project.oddout("run", "cpu", code=3)
    assert "cpu: can run" in project.oddout("doctor", "cpu", env={"UV_NO_SOURCES": "1"})
