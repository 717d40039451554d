"""Names collected tests as users do, and leaves out the files that are not wanted."""

import contextlib
import functools
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pytest

from oddout.core.patterns import Patterns
from oddout.harness.plan import CollectedTest, is_named
from oddout.harness.plugins.dependence import dependence_groups
from oddout.harness.worker_settings import WorkerSettings

MULTI_GPU = "multi_gpu"


class CollectionFilter:
    """A pytest plugin that leaves out unwanted files, and skips known failures that say so."""

    def __init__(self, settings: WorkerSettings) -> None:
        self._settings = settings
        self._to_skip = Patterns(settings.skip)
        self._files = {nodeid.partition("::")[0] for nodeid in settings.modules or ()}

    def pytest_configure(self, config: pytest.Config) -> None:
        config.addinivalue_line("markers", f"{MULTI_GPU}: oddout gives this test all the GPUs")

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        """pytest would refuse the id of a test in a file that is left out."""
        config = session.config
        for at, word in enumerate(config.args):
            file = word.partition("::")[0]
            if file == word or config.option.pyargs:
                continue
            if not self._is_wanted(os.path.relpath(file)):
                config.args[at] = file

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> pytest.CollectReport | None:
        name = nodeid_of(collector)
        is_file = isinstance(collector, pytest.File)
        if is_named(name, self._settings.avoid):
            return pytest.CollectReport(collector.nodeid, "passed", None, [])
        if is_file and (reason := self._known_failure(name)):
            return pytest.CollectReport(collector.nodeid, "skipped", (name, 0, reason), [])
        if is_file and not self._is_wanted(name):
            # An import may change a setting for all, as with jax_enable_x64.
            with contextlib.suppress(Exception, pytest.skip.Exception, pytest.fail.Exception):
                getattr(collector, "obj", None)
            return pytest.CollectReport(collector.nodeid, "passed", None, [])
        return None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> object:
        if reason := self._known_failure(nodeid_of(item)):
            item.add_marker(pytest.mark.skip(reason=reason))
        return (yield)

    def _is_wanted(self, file: str) -> bool:
        asked = self._settings.modules is None or is_named(file, self._files)
        return asked and not is_named(file, self._settings.avoid)

    def _known_failure(self, nodeid: str) -> str:
        pattern = self._to_skip.first_match(nodeid)
        return "" if pattern is None else self._settings.skip[pattern] or "known failure"


def nodeid_of(node: pytest.Item | pytest.Collector) -> str:
    """Its id from the project's root, whereas pytest's own starts at the ini file's folder."""
    _, separator, rest = node.nodeid.partition("::")
    return _relative(node.path, node.config.invocation_params.dir) + separator + rest


def describe_tests(items: Sequence[pytest.Item], distribution: str) -> list[CollectedTest]:
    """`distribution` is xdist's --dist, which says what tests must share a worker."""
    tests = []
    seen: Counter[str] = Counter()
    joined: dict[str, set[str]] = {}  # the user's groups that each dependence reaches into
    for item, dependence in zip(items, dependence_groups(items), strict=True):
        nodeid = nodeid_of(item)
        seen[nodeid] += 1
        repeat = f"#{seen[nodeid]}" if seen[nodeid] > 1 else ""
        marks = {mark.name: mark for mark in item.iter_markers()}
        group = ""
        if mark := marks.get("xdist_group"):
            group = str(mark.args[0] if mark.args else mark.kwargs.get("name", "default"))
        if distribution == "loadfile":
            group = nodeid.partition("::")[0]
        elif distribution == "loadscope":
            group = nodeid.partition("[")[0].rpartition("::")[0]
        multi_gpu = MULTI_GPU in marks or "multiaccelerator" in marks
        tests.append(CollectedTest(nodeid + repeat, item.nodeid + repeat, group, multi_gpu))
        if group and dependence:
            joined.setdefault(dependence, set()).add(group)
        elif dependence:
            tests[-1] = tests[-1]._replace(group=dependence)
    return _with_groups_joined(tests, joined)


def _with_groups_joined(
    tests: list[CollectedTest], joined: dict[str, set[str]]
) -> list[CollectedTest]:
    """Groups that share a test become one, and a group has all the GPUs if any of it needs them."""
    names: dict[str, str] = {}
    for dependence, groups in joined.items():
        members = {dependence, *groups}
        earlier = {names[member] for member in members if member in names}
        members.update(member for member, name in names.items() if name in earlier)
        names |= dict.fromkeys(members, dependence)
    tests = [
        test._replace(group=names[test.group]) if test.group in names else test for test in tests
    ]
    multi_gpu = {test.group for test in tests if test.group and test.multi_gpu}
    return [test._replace(multi_gpu=True) if test.group in multi_gpu else test for test in tests]


@functools.cache
def _relative(path: Path, root: Path) -> str:
    return os.path.relpath(path, root)
