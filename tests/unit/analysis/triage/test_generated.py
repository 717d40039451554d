"""The causes of generated programs, which are all cases of one function."""

import pytest

from oddout.core.test_ids import generated_test
from oddout.formats.operations import Operation
from tests.unit.analysis.samples import failure, properties, triaged

RAISES = Operation(["dot_general"], ["float32[2]"], "error", "raises", confirmed=True)


@pytest.mark.parametrize(
    ("start", "facts"),
    [
        ("Failed: JaxRuntimeError: INTERNAL:", {"operation": RAISES.to_json()}),
        ("The worker was killed by SIGABRT:", {"kind": "crash"}),
    ],
    ids=["errors", "crashes"],
)
def test_they_are_told_apart_by_what_xla_says(tmp_path, start, facts):
    said = ["Expected 2 features", "Expected 31 features", "No such layout"]
    results = {
        f"t{at}": properties(nodeid=generated_test(f"1-{at}"), **facts) + failure(f"{start} {text}")
        for at, text in enumerate(said)
    }
    assert [len(cause.tests) for cause in triaged(tmp_path, cpu=results).causes] == [2, 1]
