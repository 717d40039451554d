"""pytest-rerunfailures writes each failed attempt as a blank testcase, like a pass."""

from collections import Counter, defaultdict
from pathlib import Path

from lxml import etree

from oddout.analysis.junit.cases import read_case
from oddout.analysis.junit.elements import element_of
from oddout.analysis.model import Result
from oddout.formats.junit import FACT

Case = tuple[str, Result]


def restore_failed_attempts(cases: list[Case], declared_count: str, directory: Path) -> list[Case]:
    """Return one suite's `cases`, with a flaky result for each blank attempt of a repeated test.

    `declared_count` is the suite's `tests` attribute.
    """
    if len(dict(cases)) == len(cases) or _is_repeated_run(cases, declared_count):
        return cases
    last_index = {(test, result.file): index for index, (test, result) in enumerate(cases)}
    attempts = []
    for index, (test, result) in enumerate(cases):
        final_index = last_index[test, result.file]
        final_outcome = cases[final_index][1].outcome
        if index == final_index or result.outcome != "passed":
            attempts.append((test, result))
        elif final_outcome != "failed":
            case = element_of(test, result)
            failure = etree.SubElement(case, "flakyFailure", message="An earlier attempt failed.")
            if final_outcome in ("skipped", "xfailed"):
                failure.set(f"{FACT}besides", final_outcome)
            attempts.append(read_case(case, directory))
    return attempts


def _is_repeated_run(cases: list[Case], declared_count: str) -> bool:
    """Return True if the repeats come from `--dist each` or `--keep-duplicates`.

    pytest's header counts those, and no failed attempt. It also counts subtests, which have no
    testcase, so the repeats must also cover whole classes or modules of more than one test.
    """
    if declared_count != str(len(cases)):
        return False
    repeats_by_class: dict[str, list[int]] = defaultdict(list)
    for test, count in Counter(test for test, _ in cases).items():
        repeats_by_class[test.partition("::")[0]].append(count)
    repeated = [counts for counts in repeats_by_class.values() if max(counts) > 1]
    return sum(map(len, repeated)) > 1 and all(len(set(counts)) == 1 for counts in repeated)
