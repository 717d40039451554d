"""Runs a workflow's jobs on this machine: real shell steps, and stand-ins for the four actions."""

import fnmatch
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import yaml
from uv import find_uv_bin

from oddout.run.workflow.generation import pins

SHELL = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c"]
_TOKEN = re.compile(r"'[^']*'|[A-Za-z_][\w.-]*(?:\(\))?|&&|\|\||[=!]=|!")
_OPERATORS = {"&&": " and ", "||": " or ", "!": " not ", "==": "==", "!=": "!="}
_FUNCTIONS = {"fromJSON": json.loads, "toJSON": json.dumps}
# For the job that waits for runners: time passes when it sleeps, and at once.
_QUICK_CLOCK = """
import time
slept, monotonic = [], time.monotonic
time.sleep, time.monotonic = slept.append, lambda: monotonic() + 30 * sum(slept)
"""


def evaluate(expression, context):
    """A GitHub expression. What a context lacks is null, here the empty string."""

    def translate(found):
        word = found[0]
        if word in _OPERATORS or word in _FUNCTIONS or word.startswith("'"):
            return _OPERATORS.get(word, word)
        value = context
        for part in word.split("."):
            value = value.get(part, "") if value else ""
        return repr(value)

    return eval(f"({_TOKEN.sub(translate, expression)})", dict(_FUNCTIONS))


def expand(text, context):
    return re.sub(r"(?s)\$\{\{(.*?)\}\}", lambda found: str(evaluate(found[1], context)), str(text))


def holds(condition, context, failed=False):
    condition = condition.removeprefix("${{").removesuffix("}}")
    if failed and "()" not in condition:
        return False
    return not condition or bool(evaluate(condition, {"always()": True, **context}))


class Actions:
    """One repository's Actions service: its artifacts, its cache and its runners."""

    def __init__(self, folder, repository, server, action_path=None):
        self.folder, self.repository, self.action_path = folder, repository, action_path
        self.server = server
        self.installs = True  # if not, jobs use the oddout that runs these tests, which is quicker
        self.environment = "self-hosted"
        self.after_job = lambda job: None
        self.artifacts, self.cache, self.jobs, self._done = {}, {}, [], {}
        self.artifacts_by_id = {}  # of all runs

    def run(self, workflow, github, offline=()):
        """Each job's name and whether it passed. Runners with an `offline` label never start.

        A later attempt is "Re-run failed jobs", and gives only those.
        """
        if github["run_attempt"] == "1":
            self.artifacts, self._done = {}, {}
        self.server.cancelled, self.server.jobs = False, {}
        needs, passed = {}, {}
        for key, job in workflow["jobs"].items():
            wanted = [job["needs"]] if isinstance(job.get("needs"), str) else job.get("needs", [])
            context = {"github": github, "needs": {name: needs[name] for name in wanted}}
            after_failure = any(needs[name]["result"] != "success" for name in wanted)
            state = {"cancelled()": self.server.cancelled}
            needs[key] = {"result": "skipped"}
            if holds(job.get("if", ""), context | state, after_failure):
                needs[key] = self._run_matrix(workflow, job, context, offline, passed)
        return passed

    def _run_matrix(self, workflow, job, context, offline, passed):
        include = job.get("strategy", {}).get("matrix", {}).get("include")
        results, outputs = [], {}
        for matrix in evaluate(include[3:-2], context) if include else [{}]:
            name = expand(job["name"], {"matrix": matrix})
            conclusions = self.server.conclusions.setdefault(int(context["github"]["run_id"]), {})
            is_stranded = {*matrix.get("runner", ())} & {*offline}
            if is_stranded:
                self.server.jobs[name] = "queued"
                conclusions.pop(name, None)
            if not (is_stranded or name in self._done):
                own = context | {"matrix": matrix, "steps": {}}
                self.jobs.append(running := Job(self, workflow, job, own))
                passed[name] = running.run(job["steps"], own)
                outputs = {key: expand(value, own) for key, value in job.get("outputs", {}).items()}
                conclusions[name] = "success" if passed[name] else "failure"
                self._done |= {name: outputs} if passed[name] else {}
                self.after_job(running)
            results.append(name in self._done)
            outputs = self._done.get(name, outputs)
        return {"result": "success" if all(results) else "failure", "outputs": outputs}

    @property
    def log(self):
        return "".join(job.log for job in self.jobs)


class Job:
    """Each starts on an empty disk, with the same paths as the one before."""

    def __init__(self, service, workflow, job, context):
        self.service, self.log, github = service, "", context["github"]
        self.temp, self.workspace = service.folder / "temp", service.folder / "workspace"
        for folder in (self.temp, self.workspace):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        self.summary = service.folder / f"summary-{len(service.jobs)}.md"
        self.directory = workflow.get("defaults", {}).get("run", {}).get("working-directory", ".")
        context["runner"] = {"temp": str(self.temp), "environment": service.environment}
        (self.temp / "event.json").write_text(json.dumps(github.get("event", {})))
        own = {name: expand(value, context) for name, value in job.get("env", {}).items()}
        facts = ("run_id", "run_attempt", "event_name", "ref", "ref_name", "sha")
        self.env = {name: value for name, value in os.environ.items() if name != "GITHUB_TOKEN"}
        self.env |= {f"GITHUB_{fact.upper()}": github[fact] for fact in facts}
        self.env |= workflow.get("env", {}) | own
        self.env |= {
            "GITHUB_ACTIONS": "true",
            "GITHUB_EVENT_PATH": str(self.temp / "event.json"),
            "GITHUB_WORKSPACE": str(self.workspace),
            "GITHUB_ACTION_PATH": str(service.action_path),
            "GITHUB_STEP_SUMMARY": str(self.summary),
            "GITHUB_PATH": str(self.temp / "path"),
            "GITHUB_OUTPUT": str(self.temp / "output"),
            "GITHUB_RETENTION_DAYS": "90",
            "RUNNER_TEMP": str(self.temp),
            "RUNNER_NAME": str(self.summary),
            "PATH": os.defpath,  # so that only the oddout that the job installs can be found
        }
        if not service.installs:
            self.env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"

    def run(self, steps, context):
        failed = False
        for step in steps:
            outputs, outcome = {}, "skipped"
            is_left_out = step.get("name") == "Install oddout" and not self.service.installs
            if holds(step.get("if", ""), context, failed) and not is_left_out:
                inputs = {key: expand(v, context) for key, v in step.get("with", {}).items()}
                if "run" in step:
                    passed = self._shell(step, context, outputs)
                else:
                    action = re.sub(r"\W", "_", step["uses"].partition("@")[0].partition("/")[2])
                    answer = getattr(self, action)(inputs, context)
                    passed, outputs = answer is not False, answer or {}
                outcome = "success" if passed else "failure"
                failed |= not (passed or step.get("continue-on-error"))
            context["steps"][step.get("id")] = {"outcome": outcome, "outputs": outputs}
        return not failed

    def _shell(self, step, context, outputs):
        env = self.env | {key: expand(v, context) for key, v in step.get("env", {}).items()}
        if "ci wait" in step["run"]:
            (self.temp / "sitecustomize.py").write_text(_QUICK_CLOCK)
            env["PYTHONPATH"] = str(self.temp)
        files = [Path(env[name]) for name in ("GITHUB_PATH", "GITHUB_OUTPUT")]
        for file in files:
            file.write_text("")
        done = subprocess.run(
            [*SHELL, step["run"]],
            cwd=self.workspace / expand(step.get("working-directory", self.directory), context),
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.log += f"--- {step['name']}: exit {done.returncode}\n{done.stdout}"
        added, written = (file.read_text().splitlines() for file in files)
        self.env["PATH"] = os.pathsep.join([*added, self.env["PATH"]])
        outputs.update(line.split("=", 1) for line in written)
        self.service.server.forget_writes()
        return done.returncode == 0

    def checkout(self, inputs, context):
        commit = inputs.get("ref") or context["github"]["sha"]
        fetch = ["fetch", "-q", self.service.repository, commit]
        for command in (["init", "-q"], fetch, ["checkout", "-q", "FETCH_HEAD"]):
            subprocess.run(["git", *command], cwd=self.workspace, check=True)

    def setup_uv(self, inputs, context):
        assert f"uv=={inputs.get('version')}" in pins(), "or the project or the day would choose"
        (tools := self.temp / "tools").mkdir()
        (tools / "uv").symlink_to(find_uv_bin())
        # uv downloads the Python that the workflow names only if it finds none here.
        python = Path(sys.executable).resolve().parent
        self.env["PATH"] = os.pathsep.join(map(str, [tools, self.env["PATH"], python]))

    def upload_artifact(self, inputs, context):
        service, name, run_id = self.service, inputs["name"], context["github"]["run_id"]
        assert name not in service.artifacts or inputs.get("overwrite") == "True"
        assert not re.search(r'[\\/":<>|*?]', name)
        source = self.workspace / inputs["path"]
        root = source if source.is_dir() else source.parent
        files = [path.relative_to(root) for path in [source, *source.rglob("*")] if path.is_file()]
        if inputs.get("include-hidden-files") != "True":
            files = [path for path in files if not re.search(r"(^|/)\.", str(path))]
        if any(re.search(r'[":<>|*?\r\n]', str(path)) for path in files):
            return False
        if files:
            artifact_id = service.server.add_artifact(name, int(run_id))
            directory = service.folder / "artifacts" / str(artifact_id)
            for path in files:
                (directory / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(root / path, directory / path)
            service.artifacts[name] = service.artifacts_by_id[artifact_id] = directory
        return {}

    def download_artifact(self, inputs, context):
        def copy(source, target):
            assert not Path(target).exists(), "downloads run in parallel, and would mix these files"
            shutil.copy(source, target)

        assert inputs["merge-multiple"] == "True"
        if "artifact-ids" in inputs:
            assert inputs["run-id"] and inputs["github-token"], "or only this run's are listed"
            source = self.service.artifacts_by_id[int(inputs["artifact-ids"])]
            shutil.copytree(source, self.workspace / inputs["path"], dirs_exist_ok=True)
            return
        for name in fnmatch.filter(self.service.artifacts, inputs["pattern"]):
            source = self.service.artifacts[name]
            shutil.copytree(source, inputs["path"], copy_function=copy, dirs_exist_ok=True)

    def cache_restore(self, inputs, context):
        """The newest entry with that path and such a key. All are the default branch's here."""
        for (key, path), archive in reversed(self.service.cache.items()):
            if path == inputs["path"] and key.startswith((inputs["key"], inputs["restore-keys"])):
                subprocess.run(["tar", "-Pxf", archive], cwd=self.workspace, check=True)
                return {"cache-matched-key": key}
        return {}

    def cache_save(self, inputs, context):
        entry = inputs["key"], inputs["path"]
        assert entry not in self.service.cache and "," not in inputs["key"]
        archive = self.service.folder / f"cache-{len(self.service.cache)}.tar"
        subprocess.run(["tar", "-Pcf", archive, inputs["path"]], cwd=self.workspace, check=True)
        self.service.cache[entry] = archive

    def oddout(self, inputs, context):
        action = yaml.safe_load((self.service.action_path / "action.yml").read_text())
        defaults = {k: expand(v.get("default", ""), context) for k, v in action["inputs"].items()}
        inside = context | {"inputs": defaults | inputs, "steps": {}}
        return {} if self.run(action["runs"]["steps"], inside) else False
