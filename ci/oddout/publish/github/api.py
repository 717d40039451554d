"""GitHub's REST API: pages, redirects, both rate limits, and errors that name their remedy."""

import re
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar
from urllib.parse import urljoin, urlsplit

import msgspec
import requests

import oddout
from oddout.core.errors import CannotRunError, UsageError
from oddout.core.text import shorten

DEFAULT_URL = "https://api.github.com"
API_VERSION = "2022-11-28"  # the newest that every Enterprise Server knows
ATTEMPTS = 5
LONGEST_WAIT = 3700  # seconds spent on rate limits; the primary one resets within an hour
_Shape = TypeVar("_Shape")


class RefusedError(CannotRunError):
    """GitHub understood the request and will not do it."""

    def __init__(self, cause: str, remedy: str, status: int) -> None:
        super().__init__(cause, remedy)
        self.status = status


class Api:
    """A session with one server, which alone gets the token."""

    def __init__(
        self,
        url: str,
        token: str,
        *,
        clock: Callable[[], float] = time.time,
        sleep: Callable[[float], None] = time.sleep,
        say: Callable[[str], None] = print,
    ) -> None:
        if not re.fullmatch(r"https?://[^/@\s]+(/\S*)?", url):
            raise UsageError(
                "GITHUB_API_URL is not a plain http(s) address.",
                f"Write it like {DEFAULT_URL} or https://HOST/api/v3, without credentials.",
            )
        if not re.fullmatch(r"[!-~]+", token):  # requests would quote a bad header in its error
            raise UsageError(
                "The token has spaces or other characters that no token has.",
                "Copy it into GITHUB_TOKEN again.",
            )
        self._url, self._token = url.rstrip("/"), token
        self._clock, self._sleep, self._say = clock, sleep, say
        self._next_write = 0.0
        self._waited = 0.0
        self._session = requests.Session()
        self._session.auth = self._authorise  # as a plain header, ~/.netrc would replace it
        self._session.headers.update(
            {
                "Accept": "application/vnd.github+json",
                "User-Agent": f"oddout/{oddout.__version__}",
                "X-GitHub-Api-Version": API_VERSION,
            }
        )

    def close(self) -> None:
        self._session.close()

    def get(self, path: str, shape: type[_Shape], needs: str) -> _Shape:
        """`needs` is the permission to name if GitHub refuses."""
        return self._decode(self._retrying("GET", self._url + path, None, needs), shape)

    def pages(self, path: str, shape: type[list[_Shape]], needs: str) -> Iterator[_Shape]:
        url: str | None = self._url + path
        while url:
            response = self._retrying("GET", url, None, needs)
            yield from self._decode(response, shape)
            url = response.links.get("next", {}).get("url")

    def patch(self, path: str, fields: dict[str, Any], shape: type[_Shape], needs: str) -> _Shape:
        return self._decode(self._retrying("PATCH", self._url + path, fields, needs), shape)

    def post(self, path: str, fields: dict[str, Any], needs: str) -> None:
        """For requests that do no harm if they are repeated."""
        self._retrying("POST", self._url + path, fields, needs)

    def create(
        self,
        path: str,
        fields: dict[str, Any],
        shape: type[_Shape],
        needs: str,
        find: Callable[[], _Shape | None],
    ) -> _Shape:
        """POST once. A request that failed may have worked, so `find` looks before each retry."""
        for attempt in range(ATTEMPTS):
            answer = self._attempt("POST", self._url + path, fields, needs)
            if not isinstance(answer, str):
                return self._decode(answer, shape)
            fault = answer
            self._sleep(5 * 2**attempt)
            if found := find():
                return found
        raise self._unreachable("POST", self._url + path, fault)

    def _retrying(self, method: str, url: str, fields: Any, needs: str) -> requests.Response:
        for attempt in range(ATTEMPTS):
            if attempt:
                self._sleep(2 ** (attempt - 1))
            answer = self._attempt(method, url, fields, needs)
            if not isinstance(answer, str):
                return answer
            fault = answer
        raise self._unreachable(method, url, fault)

    def _attempt(self, method: str, url: str, fields: Any, needs: str) -> requests.Response | str:
        """GitHub's answer, or the fault if it is one that may pass."""
        limited = redirects = 0
        while True:
            try:
                response = self._send(method, url, fields)
            except requests.RequestException as error:
                return str(error)
            if response.is_redirect and redirects < ATTEMPTS:  # the repository was renamed
                url = urljoin(url, response.headers["location"])
                redirects += 1
            elif response.status_code < 300:
                return response
            elif response.status_code >= 500:
                return f"{response.status_code} {response.reason}"
            elif (wait := self._rate_limit_wait(response, limited)) is not None:
                self._wait_out(wait)
                limited += 1
            else:
                raise self._refusal(response, f"{method} {urlsplit(url).path}", needs)

    def _send(self, method: str, url: str, fields: Any) -> requests.Response:
        if urlsplit(url)[:2] != urlsplit(self._url)[:2]:
            raise CannotRunError(
                f"{self._url} pointed to another server, {urlsplit(url).netloc}.",
                "The token goes only to GITHUB_API_URL: set that to the server's real address.",
            )
        if method != "GET" and (pause := self._next_write - self._clock()) > 0:
            self._sleep(pause)
        try:
            return self._session.request(
                method, url, json=fields, timeout=30, allow_redirects=False
            )
        finally:
            if method != "GET":  # GitHub asks for a second between writes
                self._next_write = self._clock() + 1

    def _rate_limit_wait(self, response: requests.Response, earlier: int) -> float | None:
        headers = response.headers
        if response.status_code not in (403, 429):
            return None
        if headers.get("retry-after", "").isdecimal():
            return max(int(headers["retry-after"]), 1) * 2.0**earlier
        if headers.get("x-ratelimit-remaining") == "0":
            reset = headers.get("x-ratelimit-reset", "")
            if reset.isdecimal():
                return max(int(reset) - self._clock() + 1, 2.0**earlier)
        if response.status_code == 429 or "rate limit" in response.text.lower():
            return 60 * 2.0**earlier
        return None

    def _wait_out(self, seconds: float) -> None:
        self._waited += seconds
        if self._waited > LONGEST_WAIT:
            raise CannotRunError(
                "GitHub's rate limit would keep this post waiting for more than an hour.",
                "Post again later: what is already done will not be repeated.",
            )
        self._say(f"Waiting {seconds:.0f} s for GitHub's rate limit.")
        self._sleep(seconds)

    def _refusal(self, response: requests.Response, request: str, needs: str) -> RefusedError:
        grant = f"Give the token the permission `{needs}` (in a workflow, under `permissions:`)."
        remedies = {
            401: "The token is wrong or has expired: put a valid one in GITHUB_TOKEN.",
            403: grant,
            404: f"Check the repository's name and GITHUB_API_URL. {grant}",
            410: "Turn on Issues in the repository's settings.",
        }
        status = response.status_code
        return RefusedError(
            f"GitHub answered {request} with {status}: {self._quote(response.text)}",
            remedies.get(status, "Post again: what is already done will not be repeated."),
            status,
        )

    def _unreachable(self, method: str, url: str, fault: str) -> CannotRunError:
        return CannotRunError(
            f"{method} {url} failed {ATTEMPTS} times: {self._quote(fault)}",
            "Check the network and GITHUB_API_URL, then post again: nothing will be repeated.",
        )

    def _decode(self, response: requests.Response, shape: type[_Shape]) -> _Shape:
        try:
            return msgspec.json.decode(response.content, type=shape)
        except msgspec.DecodeError as error:
            raise CannotRunError(
                f"{response.url} did not answer as GitHub's API does: {error}",
                "Check GITHUB_API_URL; on Enterprise Server it ends in /api/v3.",
            ) from None

    def _quote(self, text: str) -> str:
        return shorten(" ".join(text.replace(self._token, "***").split()), 300)

    def _authorise(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request
