"""Keeps secrets out of test ids and out of pytest's reports."""

import os
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from oddout.core.redaction import Redactor, get_redactor
from oddout.core.secret_variables import HIDDEN, find_secrets, is_ambiguous
from oddout.formats.junit import SUBTEST_SUMMARY
from oddout.harness.plugins.parameters import (
    find_hidden_arguments,
    find_parameter_secrets,
    get_environment_redactor,
    holds_secret,
)

_CONTENT_KEYS = ("longrepr", "sections", "user_properties", "wasxfail")


class SecretFilter:
    """A pytest plugin. It redacts a report before other code can shorten or format its text."""

    def __init__(self) -> None:
        self._redactor = get_environment_redactor()
        self._item: pytest.Item | None = None
        self._test_path = Path()  # of the function that is being parametrized

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> Generator[None, Any, Any]:
        self._test_path = metafunc.definition.path
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_parametrize_id(self, val: object, argname: str) -> str | None:
        """Use the parameter's name as the id of a secret. pytest numbers duplicate ids."""
        if not (self._redactor and isinstance(val, str | bytes)):
            return None
        text = val if isinstance(val, str) else val.decode(errors="replace")
        return argname if holds_secret(argname, text, self._test_path) else None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, Any]:
        self._item = item
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        """Under --pdb no report is sent between processes, so serialize a failed one here."""
        report = yield
        config = item.config
        if hasattr(config, "workerinput") or not (report.failed and find_hidden_arguments(item)):
            return report
        data = config.hook.pytest_report_to_serializable(config=config, report=report)
        return config.hook.pytest_report_from_serializable(config=config, data=data)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_report_to_serializable(self) -> Generator[None, Any, Any]:
        data = yield
        if not (data and any(map(data.get, _CONTENT_KEYS))):
            return data
        longrepr = data.get("longrepr")
        if self._item and longrepr:
            data["longrepr"] = _hide_arguments(longrepr, find_hidden_arguments(self._item))
        redacted = self._get_report_redactor().redact_data(data)
        if isinstance(longrepr, str) and SUBTEST_SUMMARY.fullmatch(longrepr):
            redacted["longrepr"] = longrepr  # or the controller would count it as another failure
        if "nodeid" in data:
            redacted["nodeid"] = data["nodeid"]  # the controller needs it; the journal redacts it
        return redacted

    def _get_report_redactor(self) -> Redactor:
        # A fixture may have loaded more variables. A word among those is usually a test's dummy.
        secrets = {
            secret: name
            for secret, name in find_secrets(os.environ).items()
            if not is_ambiguous(secret)
        }
        if self._item:
            secrets |= find_parameter_secrets(self._item)
        return get_redactor(secrets | self._redactor.secrets)


def _hide_arguments(data: Any, names: set[str]) -> Any:
    """Return a serialized traceback with `***` as the value of each argument in `names`."""
    if names and type(data) in (list, tuple):
        return type(data)(_hide_arguments(member, names) for member in data)
    if not (names and type(data) is dict):
        return data
    if data.get("reprfuncargs"):
        arguments = data["reprfuncargs"]["args"]
        arguments = [(name, HIDDEN if name in names else text) for name, text in arguments]
        return data | {"reprfuncargs": {"args": arguments}}
    return {key: _hide_arguments(member, names) for key, member in data.items()}
