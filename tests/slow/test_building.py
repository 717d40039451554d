"""Projects that are built, on the runners that must first install many packages."""

import pytest

from tests.integration.run.project.test_building import check_builds_when_needed
from tests.integration.run.project.test_real_environment import check_sources_and_edits


@pytest.mark.parametrize("runner", ["venv", "container"])
def test_it_is_built_when_needed(project, engine, runner):
    project.env["ODDOUT_RUNNER"] = runner
    check_builds_when_needed(project)


def test_container_gets_every_kind_of_source_and_each_edit(project, engine):
    check_sources_and_edits(project)
