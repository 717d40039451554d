"""Short and common secrets reach neither a file nor the terminal. All of them are made up."""

import json
import os
import pty
import subprocess
from xml.etree import ElementTree

import pytest

from tests.projects import TWO_BACKENDS

SECRETS = {"DB_PASSWORD": "Rt5uW9q", "ADMIN_PASSWORD": "walrus", "SHOP_TOKEN": "p&w\\'<9"}
# These equal an outcome, a phase and a parameter, none of which may change.
COMMON_SECRETS = {"A_PASSWORD": "failed", "B_PASSWORD": "call", "C_PASSWORD": "1"}
CONFTEST = """
import os

def pytest_addoption(parser):
    parser.addoption("--api-key")

def pytest_report_header():
    return os.environ["ADMIN_PASSWORD"]
"""
SUITE = """
import json, os
from pathlib import Path
import numpy as np, pytest
from absl.testing import parameterized

VALUES = [os.environ[name] for name in ("DB_PASSWORD", "ADMIN_PASSWORD", "SHOP_TOKEN")]

@pytest.mark.parametrize("value", VALUES)
def test_parameter(value):
    assert value == VALUES[-1]

@pytest.mark.parametrize("size", [1, 2])
def test_output(size, request, record_property):
    print(*VALUES, VALUES, request.config.getoption("--api-key"))
    record_property("login", VALUES[1])
    Path(f"{VALUES[0]}?.json").write_text(json.dumps({"size": 1, "values": VALUES}))
    assert size == 2, VALUES

@pytest.mark.parametrize("password", ["".join(["ot", "ter"])], ids=["user"])
def test_crash(password):
    print(password, *VALUES, flush=True)
    os._exit(9)

@pytest.mark.parametrize("name", ["potential_scale_reduction"], ids=["rhat"])
def test_identifier(name):
    assert not name

@pytest.mark.parametrize("value", VALUES[:1], ids=str)
def test_evidence(value):
    np.testing.assert_allclose([1.0], [2.0], err_msg=value)

def test_subtest(subtests):
    with subtests.test():
        assert not VALUES

class TestAbsl(parameterized.TestCase):
    @parameterized.parameters("potential_scale_reduction", "mean", "median", "variance")
    def test_numbered(self, key):
        self.assertLess(len(key), 20)

    @parameterized.named_parameters(("first", "unlisted"))
    def test_named(self, value):
        pass
"""


@pytest.fixture(autouse=True)
def use_host_runner(project):
    project.env |= {"ODDOUT_RUNNER": "host"} | SECRETS


def assert_no_secret(output, directory):
    paths = [path for path in directory.rglob("*") if path.is_file()]
    texts = {path: f"{path} {path.read_text(errors='replace')}" for path in paths}
    for fragment in ("Rt5uW9q", "walrus", "p&w", "p&amp;w", "otter ", "heron"):
        assert fragment not in output
        assert not [path for path, text in texts.items() if fragment in text], fragment


def test_a_run_has_no_secret_and_keeps_its_results_and_identifiers(project):
    config = '[tool.oddout]\nlocate-seconds = 0\nartifacts = ["*.json"]\n' + TWO_BACKENDS
    project.write({"pyproject.toml": config, "conftest.py": CONFTEST, "suite/test_it.py": SUITE})
    arguments = ["run", "cpu", "--verbose", "--workers=1", "--", "-s", "--api-key=heron"]
    output = project.oddout(*arguments, code=1, env=COMMON_SECRETS)

    assert_no_secret(output, project.results)
    assert project.counts("cpu") == (True, 6, 8)
    assert set(project.verdicts()) == {
        *("test_parameter[value0]", "test_parameter[value1]", "test_output[1]"),
        *("test_crash[user]", "test_identifier[rhat]", "test_numbered0"),
        *("test_evidence[DB_PASSWORD]", "test_subtest"),
    }
    assert project.read("cpu/artifacts/REDACTED%3F.json") == {"size": 1, "values": ["***"] * 3}
    conditions = [cause["when"] for cause in project.read("triage.json")["causes"]]
    assert {"key": ["potential_scale_reduction"]} in conditions
    junit = ElementTree.parse(project.results / "cpu/junit.xml")
    assert "***" not in junit.find(".//testcase[@name='test_identifier[rhat]']/failure").text
    assert len(junit.findall(".//testcase[@name='test_subtest']/failure")) == 1
    assert list(project.results.glob("cpu/evidence/test_evidence-DB_PASSWORD-*/bundle.json"))
    properties = junit.findall(".//testcase[@name='test_named_first']//property")
    assert [element.get("name") for element in properties] == ["oddout.nodeid"]
    for line in (project.results / "cpu/journal.jsonl").read_text().splitlines():
        assert json.loads(line)["event"]


def test_the_debugger_shows_no_secret(project):
    test = SUITE[: SUITE.index("@pytest")] + SUITE[SUITE.index('@pytest.mark.parametrize("pass') :]
    test = test.replace("os._exit(9)", "raise ValueError(password + ' ', VALUES)")
    project.write({"suite/test_it.py": test})
    output = project.oddout("run", "cpu", "--", "--pdb", "-k", "crash", code=1, typed="continue\n")
    assert "ValueError: ('*** ', ['***', '***', " in output
    assert_no_secret(output, project.results)


def test_compare_logs_no_secret(project):
    script = "echo $DB_PASSWORD; printf 'login %s' $ADMIN_PASSWORD"
    output = project.oddout("compare", "cpu", "--", "sh", "-c", script, code=3)
    assert "login ***" in (project.root / "compare-results/cpu/log.txt").read_text()
    assert_no_secret(output, project.root / "compare-results")


def test_exec_redacts_both_streams_and_keeps_the_exit_code(project):
    script = "cat; printf Rt5u; sleep 0.3; echo W9q; printf $ADMIN_PASSWORD >&2; exit 7"
    result = subprocess.run(
        [*project.program, "exec", "cpu", "--", "sh", "-c", script],
        cwd=project.root,
        env=project.env,
        input=b"\0\xff\n",
        capture_output=True,
    )
    assert (result.returncode, result.stdout) == (7, b"\0\xff\n*******\n")
    assert result.stderr.endswith(b"***")


def test_exec_redacts_on_a_terminal(project):
    master, slave = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], slave)
    command = [*project.program, "exec", "cpu"]
    with subprocess.Popen(command, cwd=project.root, env=project.env, **streams) as shell:
        os.close(slave)
        output = b""
        while b"(cpu) $" not in output:
            output += os.read(master, 1000)
        os.write(master, b'test -t 1 && echo "<$DB_PASSWORD>" >/dev/tty; exit 5\n')
        assert shell.wait(timeout=120) == 5
        while b"<***>" not in output:
            output += os.read(master, 1000)
        os.close(master)
    assert b"Rt5uW9q" not in output and b"no job control" not in output
