"""The local server's issues and comments, and their shape in GitHub's published schemas."""

from datetime import UTC, datetime
from types import NoneType
from typing import Annotated, Literal, get_args, get_origin

from githubkit_schemas.v2026_03_10 import models
from pydantic import BaseModel

REPOSITORY = "example/numerics"


class Repository:
    """Its public methods are what people do."""

    url = ""

    def __init__(self, clock):
        self.clock = clock
        self.issues = {}
        self.comments = {}
        self.parents = {}  # of each commit
        self.changes = {}  # by commit: the files that it changed, as GitHub's comparison has them
        self.branches = {}
        self.heads = {}  # of each open pull request
        self.statuses = []
        self.jobs = {}  # the status of each job of the workflow run
        self.conclusions = {}  # of each completed job, by the run's id and then by the job's name
        self.cancelled = False
        self.artifacts = []  # the fields of each, as in GitHub's schema
        self.metadata = {"default_branch": "trunk", "private": True}
        self.merge_queue_timeouts = {}  # in minutes, by branch
        self.collaborators = set()
        self.departed = {}  # by number: the issue, and what GitHub answers for it

    def add_issue(self, title, body, labels=(), author="maintainer", pull_request=False):
        number = len(self.issues) + len(self.departed) + 1
        self.issues[number] = {
            "number": number,
            "title": title,
            "body": body,
            "labels": list(labels),
            "author": author,
            "state": "open",
            "state_reason": None,
            "closed_at": None,
            "locked": False,
            "assignees": [],
            "pull_request": pull_request,
        }
        return number

    def open_pull_request(self, head):
        number = self.add_issue("A change", "", pull_request=True)
        self.heads[number] = head
        return number

    def add_artifact(self, name, run_id, expired=False, **run_fields):
        run = {"id": run_id, "repository_id": 1, "head_repository_id": 1, "head_branch": "trunk"}
        artifact = {"id": len(self.artifacts) + 1, "name": name, "expired": expired}
        artifact |= {"created_at": self._timestamp(), "workflow_run": run | run_fields}
        self.artifacts.append(artifact)
        return artifact["id"]

    def transfer(self, number, readable=True):
        self.departed[number] = self.issues.pop(number), 301 if readable else 404

    def delete(self, number):
        self.departed[number] = self.issues.pop(number), 410

    def ancestry(self, commit):
        """Newest first."""
        found = [commit]
        for each in found:
            found += [parent for parent in self.parents[each] if parent not in found]
        return sorted(found, key=list(self.parents).index, reverse=True)

    def add_comment(self, number, body, author="maintainer"):
        key = len(self.comments) + 1
        self.comments[key] = {"id": key, "issue": number, "body": body, "author": author}
        return key

    def set_state(self, number, state, reason):
        closed_at = self._timestamp() if state == "closed" else None
        self.issues[number].update(state=state, state_reason=reason, closed_at=closed_at)

    def comments_on(self, number):
        return [c["body"] for c in self.comments.values() if c["issue"] == number]

    def _timestamp(self):
        return datetime.fromtimestamp(self.clock(), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    def _record(self, key, *links):
        times = dict.fromkeys(["created_at", "updated_at"], self._timestamp())
        urls = {f"{link}_url": self.url for link in links}
        return {"id": key, "node_id": f"N{key}", "url": self.url, **urls, **times}

    def _user(self, login):
        kind = "Bot" if login.endswith("[bot]") else "User"
        facts = {"login": login, "gravatar_id": "", "type": kind, "site_admin": False}
        links = {name: self.url for name in models.SimpleUser.model_fields if name.endswith("_url")}
        return _valid(models.SimpleUser, self._record(1) | links | facts)

    def _issue(self, issue, repository=REPOSITORY):
        plain = ("number", "title", "body", "state", "state_reason", "closed_at", "locked")
        content = self._record(
            issue["number"], "repository", "labels", "comments", "events", "html"
        )
        content |= {field: issue[field] for field in plain} | {
            "user": self._user(issue["author"]),
            "labels": [{"name": label} for label in issue["labels"]],
            "repository_url": f"{self.url}/repos/{repository}",
            "milestone": None,
            "comments": len(self.comments_on(issue["number"])),
        }
        if issue["pull_request"]:
            content["pull_request"] = dict.fromkeys(["url", "html_url", "diff_url", "patch_url"])
        return _valid(models.Issue, content)

    def _comment(self, comment):
        content = {"body": comment["body"], "user": self._user(comment["author"])}
        return _valid(models.IssueComment, self._record(comment["id"], "html", "issue") | content)


def shaped(model, **facts):
    """An answer of that model: `facts`, and the emptiest value for all else that it requires."""
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    assert facts.keys() <= fields.keys()
    required = {name: _emptiest(f.annotation) for name, f in fields.items() if f.is_required()}
    return _valid(model, required | facts)


def _emptiest(kind):
    origin, choices = get_origin(kind), get_args(kind)
    if origin is Literal:
        return choices[0]
    if origin is list:
        return []
    if origin:
        return None if origin is not Annotated and NoneType in choices else _emptiest(choices[0])
    if issubclass(kind, BaseModel):
        return shaped(kind)
    return "2026-01-01T00:00:00Z" if kind is datetime else kind()


def _valid(model, content):
    model.model_validate(content)
    return content
