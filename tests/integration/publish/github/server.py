"""GitHub's API on loopback: its schemas, pages, limits and bad days.

Requests and answers are checked against the models that githubkit generates from GitHub's
OpenAPI description. Whatever a well-behaved client would not do is noted in `offences`.
"""

import json
import random
import re
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from githubkit_schemas.v2026_03_10 import models

from tests.integration.publish.github.repository import REPOSITORY, Repository, shaped

TOKEN = "local_k3Vq8ZxN1pLw7TgB5mRc9HdY2sJf6AeU40"
ELSEWHERE = "example/compiler"
BOT = "github-actions[bot]"
PREFIX = "/api/v3"


class Clock:
    """Time that passes only when someone sleeps."""

    def __init__(self):
        self.now = datetime(2026, 11, 1, 4, tzinfo=UTC).timestamp()

    def __call__(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


class Refusal(Exception):
    def __init__(self, status, message, headers=None):
        self.answer = status, {"message": message}, headers or {}


class GitHub(Repository):
    def __init__(self, clock):
        super().__init__(clock)
        self.requests = []
        self.offences = []
        self.author = BOT
        self.permissions = {"issues", "pull-requests", "statuses", "contents", "actions"}
        self.push_access = True
        self.former_name = None
        self.link_base = None
        self.hourly_limit = 1000
        self.writes_per_minute = 80
        self.retry_after = True
        self.fault_rate = 0.0
        self.faults = 0
        self.dies_at = None  # (request number, whether that request still takes effect)
        self.before_request = lambda method, path: None
        self.random = random.Random(0)
        self._window, self._used, self._blocked_until, self._writes = 0, 0, 0, []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.github = self
        self.url = f"http://127.0.0.1:{self._server.server_port}{PREFIX}"
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.01,))
        self._thread.start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()
        self._thread.join()

    def forget_writes(self):
        """For clients that follow each other faster than the steps of a real job do."""
        self._writes.clear()

    @property
    def writes(self):
        return [request for request in self.requests if request[0] != "GET"]

    def answer(self, method, target, headers, payload):
        """Status, content and headers; None drops the connection."""
        self.requests.append((method, target))
        self.before_request(method, target)
        takes_effect, fails = True, False
        if self.dies_at and len(self.requests) >= self.dies_at[0]:
            takes_effect, fails = self.dies_at == (len(self.requests), True), True
        elif self.random.random() < self.fault_rate:
            takes_effect, fails = self.random.random() < 0.5, True
        try:
            answer = self._serve(method, target, headers, payload) if takes_effect else None
        except Refusal as refusal:
            return refusal.answer
        if not fails:
            return answer
        self.faults += 1
        return self.random.choice([None, (500, {}, {}), (502, {"message": "Server Error"}, {})])

    def _serve(self, method, target, headers, payload):
        if headers.get("Authorization") != f"Bearer {TOKEN}":
            raise Refusal(401, "Bad credentials")
        if not headers.get("User-Agent") or not headers.get("X-GitHub-Api-Version"):
            self.offences.append("no user agent or API version")
        self._limit(method)
        path, query = urlsplit(target).path, dict(parse_qsl(urlsplit(target).query))
        if self.former_name and f"/{self.former_name}/" in path:
            moved = self.url + target.removeprefix(PREFIX).replace(self.former_name, REPOSITORY)
            return 301 if method == "GET" else 307, {"message": "Moved"}, {"Location": moved}
        if (method, path) == ("GET", f"{PREFIX}/user"):
            if self.author.endswith("[bot]"):
                raise Refusal(403, "Resource not accessible by integration")
            return 200, self._user(self.author), {}
        if path.startswith(f"{PREFIX}/repos/{ELSEWHERE}/issues/") and method == "GET":
            return 200, self._issue(self.departed[int(path.rpartition("/")[2])][0], ELSEWHERE), {}
        rest = path.removeprefix(f"{PREFIX}/repos/{REPOSITORY}")
        if rest.startswith("/issues"):
            return self._serve_issues(method, rest.removeprefix("/issues"), path, query, payload)
        return self._serve_rest(method, rest, path, query, payload)

    def _serve_rest(self, method, rest, path, query, payload):
        match method, *rest.split("/")[1:]:
            case ["GET"]:
                url = f"{self.url}/repos/{REPOSITORY}"
                return 200, shaped(models.FullRepository, url=url, **self.metadata), {}
            case "GET", "rules", "branches", branch:
                return 200, self._list_rules(unquote(branch)), {}
            case "GET", "actions", "artifacts":
                self._require("actions")
                matches = [a for a in self.artifacts if a["name"] == query["name"]]
                page = self._page(matches, lambda a: shaped(models.Artifact, **a), path, query)[1]
                model = models.ReposOwnerRepoActionsArtifactsGetResponse200
                return 200, shaped(model, total_count=len(matches), artifacts=page), {}
            case "GET", "commits" if query["sha"] in self.parents:
                self._require("contents")
                commits = self.ancestry(query["sha"])
                return self._page(commits, lambda sha: shaped(models.Commit, sha=sha), path, query)
            case "GET", "compare", span:
                self._require("contents")
                base, head = (self.ancestry(self.branches.get(r, r)) for r in span.split("..."))
                changed = [f for c in head if c not in base for f in self.changes.get(c, [])]
                files = [shaped(models.DiffEntry, **file) for file in changed[:300]]
                return 200, shaped(models.CommitComparison, files=files), {}
            case "GET", "pulls":
                return self._page(list(self.heads), self._pull_request, path, query)
            case "POST", "statuses", commit:
                self._require("statuses")
                models.ReposOwnerRepoStatusesShaPostBody.model_validate(payload)
                if commit not in self.parents or len(payload["description"]) > 140:
                    raise Refusal(422, "Validation Failed")
                self.statuses.append((commit, payload))
                return 201, shaped(models.Status, state=payload["state"]), {}
            case "GET", "actions", "runs", run_id, "jobs":
                self._require("actions")
                states = {name: (status, None) for name, status in self.jobs.items()}
                conclusions = self.conclusions.get(int(run_id), {})
                states |= {name: ("completed", result) for name, result in conclusions.items()}
                jobs = self._page(list(states.items()), self._job, path, query)[1]
                model = models.ReposOwnerRepoActionsRunsRunIdJobsGetResponse200
                return 200, shaped(model, total_count=len(states), jobs=jobs), {}
            case "POST", "actions", "runs", _, "cancel":
                self._require("actions")
                self.cancelled = True
                return 202, {}, {}
        raise Refusal(404, "Not Found")

    def _pull_request(self, number):
        head = shaped(models.PullRequestSimplePropHead, sha=self.heads[number])
        return shaped(models.PullRequestSimple, number=number, head=head)

    def _job(self, job):
        name, (status, conclusion) = job
        return shaped(models.Job, name=name, status=status, conclusion=conclusion)

    def _list_rules(self, branch):
        rules = [shaped(models.RepositoryRuleDetailedOneof0)]
        if branch in self.merge_queue_timeouts:
            parameters = shaped(
                models.RepositoryRuleMergeQueuePropParameters,
                check_response_timeout_minutes=self.merge_queue_timeouts[branch],
                max_entries_to_build=5,
            )
            rules.append(shaped(models.RepositoryRuleMergeQueue, parameters=parameters))
        return rules

    def _require(self, permission):
        if permission not in self.permissions:
            raise Refusal(403, "Resource not accessible by integration")

    def _serve_issues(self, method, rest, path, query, payload):
        number = int(found[0]) if (found := re.search(r"\d+$|\d+(?=/)", rest)) else None
        match method, re.sub(r"\d+", "N", rest):
            case "GET", "":
                return self._page(self._listed(query), self._issue, path, query)
            case "POST", "":
                self._accept(models.ReposOwnerRepoIssuesPostBody, payload, None)
                labels = payload.get("labels", []) if self.push_access else []
                number = self.add_issue(payload["title"], payload["body"], labels, self.author)
                return 201, self._issue(self.issues[number]), {}
            case "GET", "/N" if number in self.issues:
                return 200, self._issue(self.issues[number]), {}
            case "GET", "/N" if number in self.departed:
                moved = {"Location": f"{self.url}/repos/{ELSEWHERE}/issues/{number}"}
                return self.departed[number][1], {"message": "Gone or moved"}, moved
            case "POST", "/N/assignees" if number in self.issues:
                model = models.ReposOwnerRepoIssuesIssueNumberAssigneesPostBody
                self._accept(model, payload, number)
                asked = {*self.issues[number]["assignees"], *payload["assignees"]}
                self.issues[number]["assignees"] = sorted(asked & self.collaborators)
                return 201, self._issue(self.issues[number]), {}
            case "PATCH", "/N" if number in self.issues:
                self._accept(models.ReposOwnerRepoIssuesIssueNumberPatchBody, payload, number)
                fields = ["title", "body"] + ["labels"] * self.push_access
                self.issues[number].update({f: payload[f] for f in fields if f in payload})
                if "state" in payload:
                    self.set_state(number, payload["state"], payload.get("state_reason"))
                return 200, self._issue(self.issues[number]), {}
            case "GET", "/N/comments" if number in self.issues:
                comments = [c for c in self.comments.values() if c["issue"] == number]
                return self._page(comments, self._comment, path, query)
            case "POST", "/N/comments" if number in self.issues:
                self._accept(
                    models.ReposOwnerRepoIssuesIssueNumberCommentsPostBody, payload, number
                )
                if self.issues[number]["locked"]:
                    raise Refusal(403, "Unable to create comment because issue is locked.")
                key = self.add_comment(number, payload["body"], self.author)
                return 201, self._comment(self.comments[key]), {}
            case "PATCH", "/comments/N" if number in self.comments:
                comment = self.comments[number]
                model = models.ReposOwnerRepoIssuesCommentsCommentIdPatchBody
                self._accept(model, payload, comment["issue"])
                comment["body"] = payload["body"]
                return 200, self._comment(comment), {}
        raise Refusal(404, "Not Found")

    def _limit(self, method):
        now = self.clock()
        if now < self._blocked_until:
            self.offences.append("asked again before the rate limit had passed")
        if now >= self._window:
            self._window, self._used = int(now) + 3600, 0
        if self._used >= self.hourly_limit:
            self._blocked_until = self._window
            headers = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(self._window)}
            raise Refusal(self.random.choice([403, 429]), "API rate limit exceeded", headers)
        self._used += 1
        if method == "GET":
            return
        if self._writes and 0 <= now - self._writes[-1] < 0.99:
            self.offences.append("two writes within a second")
        if sum(0 <= now - at < 60 for at in self._writes) >= self.writes_per_minute:
            self._blocked_until = now + (75 if self.retry_after else 60)
            headers = {"retry-after": "75"} if self.retry_after else {}
            message = "You have exceeded a secondary rate limit."
            raise Refusal(self.random.choice([403, 429]), message, headers)
        self._writes.append(now)

    def _accept(self, model, payload, number):
        needed = "pull-requests" if number and self.issues[number]["pull_request"] else "issues"
        self._require(needed)
        model.model_validate(payload)
        if unknown := payload.keys() - model.model_fields.keys():
            self.offences.append(f"unknown fields {unknown}")
        if (
            len(payload.get("body", "")) > 65_536
            or len(payload.get("title", "")) > 256
            or any(len(label) > 50 or "," in label for label in payload.get("labels", []))
        ):
            raise Refusal(422, "Validation Failed")

    def _listed(self, query):
        wanted = set(query["labels"].split(",")) if "labels" in query else set()
        found = [
            issue
            for issue in self.issues.values()
            if query.get("state", "open") in ("all", issue["state"])
            and wanted <= set(issue["labels"])
            and query.get("creator", issue["author"]) == issue["author"]
        ]
        return found if query.get("direction") == "asc" else found[::-1]

    def _page(self, items, show, path, query):
        size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        headers = {}
        if page * size < len(items):
            base = self.link_base or self.url
            following = f"{base}{path.removeprefix(PREFIX)}?{urlencode(query | {'page': page + 1})}"
            headers["Link"] = f'<{following}>; rel="next"'
        return 200, [show(item) for item in items[(page - 1) * size : page * size]], headers


class _Handler(BaseHTTPRequestHandler):
    def _handle(self):
        github = self.server.github
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            answer = github.answer(self.command, self.path, self.headers, json.loads(sent or "{}"))
        except Exception as error:  # or the client would take it for a bad day, and retry
            github.offences.append(repr(error))
            raise
        if answer:
            status, content, headers = answer
            body = json.dumps(content).encode()
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

    do_GET = do_POST = do_PATCH = _handle

    def log_message(self, *arguments):
        pass
