"""A git repository with the generated workflow, and the events that start it."""

import subprocess
import time

import yaml

from oddout.run.config import load_config
from oddout.run.workflow.generation import render_workflow
from tests.integration.publish.github.actions import Actions
from tests.integration.publish.github.server import REPOSITORY, TOKEN
from tests.projects import REPOSITORY as CHECKOUT
from tests.projects import write_files


class Team:
    """Its project is in the folder `library` of the repository."""

    def __init__(self, folder, github, files):
        github.clock = time.time
        self.github, self.root, self.runs = github, folder / "repository", 0
        self.project = self.root / "library"
        self.project.mkdir(parents=True)
        self.git("init", "-q", "-b", "trunk")
        self.tip = self.commit(files)
        self.service = Actions(folder, self.root, github, CHECKOUT)

    def git(self, *arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=self.root, text=True)

    def commit(self, files):
        write_files(self.project, files)
        self.git("add", ".")
        self.git("commit", "-qm", "Change")
        commit, *parents = self.git("log", "-1", "--format=%H %P").split()
        self.github.parents[commit] = parents
        self.github.changes[commit] = [{"filename": f"library/{name}"} for name in files]
        return commit

    def event(self, name="schedule", ref="refs/heads/trunk", **payload):
        """The `github` context of the next run."""
        self.runs += 1
        self.github.branches["trunk"] = self.tip
        return {
            "event_name": name,
            "event": payload
            if name == "schedule"
            else {"repository": {"default_branch": "trunk"}, **payload},
            "repository": REPOSITORY,
            "ref": ref,
            "ref_name": ref.split("/", 2)[2],
            "sha": self.tip,
            "run_id": str(self.runs),
            "run_attempt": "1",
            "token": TOKEN,
        }

    def pull_request(self, head):
        """The context of a new one from a branch. `head` is on the tip, and so is its own merge."""
        number = self.github.open_pull_request(head)
        source = {"sha": head, "repo": {"full_name": REPOSITORY}}
        change = {"number": number, "head": source, "user": {"login": "someone"}}
        ref = f"refs/pull/{number}/merge"
        return self.event("pull_request", ref, pull_request=change) | {"sha": head}

    def run(self, event, offline=()):
        workflow = render_workflow(load_config(self.project), str(CHECKOUT))
        return self.service.run(yaml.safe_load(workflow), event, offline)
