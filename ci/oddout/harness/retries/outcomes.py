"""Merges the outcome of a repeated run of a test into its result in the journal."""

import dataclasses

from oddout.formats.journal import Amended, Attempt, Journal, Retry
from oddout.harness.attempt import failures_with_retry, get_failure_signature


def has_passed(attempt: Attempt) -> bool:
    """Return True if `attempt` passed, possibly after a rerun by pytest-rerunfailures."""
    return attempt.outcome == "passed" or attempt.retry == Retry.PASSED


def record_outcome(journal: Journal, rerun: Attempt, circumstance: str) -> None:
    """Record a pass or failure in `rerun` that the journal's result of that test lacks.

    Args:
        journal: The run's journal. A test that has no result in it is ignored.
        rerun: The result of the repeated run.
        circumstance: Completes the note "It passed ..." or "It failed ...".
    """
    record_failure(journal, rerun, circumstance)
    record_pass(journal, rerun, circumstance)


def record_pass(journal: Journal, rerun: Attempt, circumstance: str) -> None:
    """Mark a failed test as flaky if it passed in `rerun`."""
    result = journal.state.results.get(rerun.nodeid)
    if not result or not result.failed or result.retry == Retry.PASSED:
        return
    if has_passed(rerun) and not _is_shared_teardown_failure(result):
        note = f"It passed {circumstance}."
        journal.write(Amended(result.nodeid, retry=Retry.PASSED, note=note))


def record_failure(journal: Journal, rerun: Attempt, circumstance: str) -> None:
    """Add the failures of `rerun` to the test's result. A test that had passed becomes flaky."""
    result = journal.state.results.get(rerun.nodeid)
    if not result or not rerun.failed:
        return
    if result.failed:
        failures = failures_with_retry(result, rerun)
        if failures != result.failures:
            journal.write(Amended(result.nodeid, failures=failures))
        return
    is_flaky = result.outcome == "passed" and not _is_shared_teardown_failure(rerun)
    amendment = dataclasses.replace(
        Amended.to(rerun),
        retry=Retry.PASSED if is_flaky else rerun.retry,
        note=f"Its first outcome was '{result.outcome}'. It failed {circumstance}.",
    )
    journal.write(amendment)


def has_recurred(failure: Attempt, replay: Attempt | None) -> bool:
    """Return True if `replay` failed in every way that is recorded for `failure`."""
    if replay is None or not replay.failed or has_passed(replay):
        return False
    signatures = set(map(get_failure_signature, replay.failures))
    return signatures.issuperset(map(get_failure_signature, failure.failures))


def _is_shared_teardown_failure(attempt: Attempt) -> bool:
    """Return True if only shared fixtures failed: pytest reports these on their last user."""
    return bool(attempt.failures) and all(
        failure.fixture and failure.phase == "teardown" for failure in attempt.failures
    )
