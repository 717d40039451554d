import itertools

import pytest

from oddout.analysis.analyse import analyse
from oddout.analysis.changes import find_changes
from oddout.core.errors import UsageError
from tests.unit.analysis.samples import FAIL, FLAKY, PASS, SKIP, XFAIL, junit, properties, triaged

BODIES = {"pass": PASS, "fail": FAIL, "flaky": FLAKY, "skip": SKIP, "xfail": XFAIL, "absent": None}
EXPECTED = {
    "newly-failing": itertools.product(["pass", "skip", "xfail", "absent"], ["fail", "flaky"]),
    "fixed": itertools.product(["fail", "flaky", "xfail"], ["pass"]),
    "newly-skipped": itertools.product(["pass", "fail", "flaky"], ["skip", "xfail"]),
    "gone": itertools.product(["pass", "fail", "flaky", "skip", "xfail"], ["absent"]),
}


def changes(folder, earlier, later):
    (backend,) = find_changes(triaged(folder, a=earlier), triaged(folder, a=later)).backends
    return {each.test.rpartition("::")[2]: each.kind for each in backend.tests}


def test_every_pair_of_outcomes(tmp_path):
    pairs = list(itertools.product(BODIES, repeat=2))
    earlier, later = (
        {"_".join(pair): BODIES[pair[side]] for pair in pairs if pair[side] != "absent"}
        for side in (0, 1)
    )
    expected = {"_".join(pair): kind for kind, found in EXPECTED.items() for pair in found}
    assert changes(tmp_path, earlier, later) == expected


@pytest.mark.parametrize(
    ("before", "after", "slower"), [(0.5, 1.0, True), (0.01, 0.4, False), (10, 19, False)]
)
def test_slower_takes_both_a_factor_and_a_time(tmp_path, before, after, slower):
    files = [junit({"t": PASS}).replace('"0.5"', f'"{seconds}"') for seconds in (before, after)]
    assert changes(tmp_path, *files) == ({"t": "slower"} if slower else {})


def test_a_pass_with_other_parameters_fixes_nothing(tmp_path):
    earlier, later = {"t0": FAIL + properties(param_n=1)}, {"t0": properties(param_n=2)}
    assert changes(tmp_path, earlier, later) == {}


def test_backends_are_paired_by_name_or_when_alone(tmp_path):
    both, other = triaged(tmp_path, a={"t": PASS}, b={"t": PASS}), triaged(tmp_path, c={"t": FAIL})
    alone = analyse([str(tmp_path / "a.xml")])
    assert find_changes(both, alone).only_before == ("b",)
    assert [(each.before, each.after) for each in find_changes(alone, other).backends] == [
        ("a", "c")
    ]
    with pytest.raises(UsageError, match="a and b"):
        find_changes(both, other)
