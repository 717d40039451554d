"""Diagnoses a failed comparison, and writes its bundle if the store wants it."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from oddout.core.comparison import Comparison
from oddout.core.digest import text_digest
from oddout.core.redaction import Redactor, get_redactor
from oddout.core.secret_variables import find_secrets
from oddout.core.test_ids import family
from oddout.core.test_values import is_shown
from oddout.core.text import printable, shorten
from oddout.evidence import program
from oddout.evidence.arrays import Array, save_arrays
from oddout.evidence.diagnosis import diagnose, diagnose_ratios, diagnose_shapes, largest_error
from oddout.evidence.difference import NON_FINITE, Difference
from oddout.evidence.failure import find_failure
from oddout.evidence.store import Entry, Store
from oddout.formats import bundle
from oddout.formats.folder import Property

_WORST_KEPT = 5
ERROR, SHARE = "oddout.error", "oddout.share"  # properties: see triage.model.Result


def capture(
    item: pytest.Item,
    error: BaseException,
    earlier_failures: int,
    root: Path | None,
    before: list[str],
    count: int,
) -> Iterator[tuple[str, str]]:
    """The report's properties, one at a time, so that a full disk loses only the last."""
    if (failure := find_failure(error)) is None:
        return
    difference = _difference_of(failure)
    diagnosis, detail = _reading(failure, difference, error)
    redactor = get_redactor(find_secrets(os.environ))
    yield Property.DIAGNOSIS, diagnosis
    yield Property.DETAIL, detail
    yield from ((name, f"{size:.4g}") for name, size in _sizes(failure, difference).items())
    if root is None:
        return
    record = bundle.Record(
        test=shorten(redactor.redact_identifier(item.nodeid), 2000),
        diagnosis=diagnosis,
        detail=redactor.redact_text(detail),
        backend=os.environ.get("ODDOUT_BACKEND", ""),
        tests_before=[shorten(redactor.redact_identifier(test), 300) for test in before],
        tests_before_count=count,
    )
    entry = _entry(item, failure, diagnosis, earlier_failures, redactor)
    if Store(root).offer(entry, lambda folder: _write(folder, record, failure, difference)):
        yield Property.EVIDENCE, f"{root.name}/{entry.name}"


def _difference_of(failure: Comparison) -> Difference | None:
    """None where the shapes differ. NumPy's assertions let a scalar stand for any shape."""
    actual, expected = failure.actual, failure.expected
    if actual.shape != expected.shape and (failure.by_parts or (actual.ndim and expected.ndim)):
        return None
    return Difference(actual, expected, failure.rtol, failure.atol, by_parts=failure.by_parts)


def _reading(
    failure: Comparison, difference: Difference | None, error: BaseException
) -> tuple[str, str]:
    if difference is None:
        return diagnose_shapes(failure.actual, failure.expected)
    if failure.ratios:
        return diagnose_ratios(failure.member.rpartition(" (")[0], failure.actual, failure.atol)
    if difference.wrong:
        return diagnose(difference)
    actual, expected = difference.at(difference.sample)
    zero = actual == 0
    if not failure.by_parts and any(
        np.signbit(actual.real[zero]) != np.signbit(expected.real[zero])
    ):
        return "wrong-values", "a zero has the wrong sign"
    # The values agree, and the message says what does not: a dtype or a layout, say.
    return "error", shorten(printable(str(error)).strip().partition("\n")[0], 200)


def _sizes(failure: Comparison, difference: Difference | None) -> dict[str, float]:
    if difference is None:
        return {ERROR: np.inf}
    if not difference.wrong or difference.grades.max() == NON_FINITE:
        return {}
    error = np.max(failure.actual / failure.atol) if failure.ratios else largest_error(difference)
    return {ERROR: float(error), SHARE: difference.wrong / difference.grades.size}


def _entry(
    item: pytest.Item,
    failure: Comparison,
    diagnosis: str,
    earlier_failures: int,
    redactor: Redactor,
) -> Entry:
    identity = (item.nodeid + "+" * earlier_failures, diagnosis)  # each subtest has its own arrays
    test_name = redactor.redact_identifier(item.name)
    label = re.sub(r"[^A-Za-z0-9_]+", "-", test_name)[:70].strip("-")
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    # Traits are stored, and an id may hide a value because it is a secret.
    parameters = {k: v for k, v in parameters.items() if is_shown(v, test_name)}
    return Entry(
        name=f"{label or 'test'}-{text_digest(ascii(identity), 10)}",
        group=f"{family(redactor.redact_identifier(item.nodeid))} {diagnosis}",
        elements=failure.actual.size + sum(each.size for each in failure.inputs),
        traits=[f"{k}={v}"[:80] for k, v in parameters.items() if isinstance(v, str | int | tuple)],
    )


def _write(
    folder: Path, record: bundle.Record, failure: Comparison, difference: Difference | None
) -> None:
    notes: list[str] = []
    environment = program.environment()
    arrays = _bounded_arrays(failure, notes)
    save_arrays(folder, arrays)
    is_whole = not notes
    if difference is not None:
        record = replace(
            record,
            wrong=difference.wrong,
            error_map=difference.error_map(),
            worst=[" | ".join(difference.row(at)) for at in difference.worst(_WORST_KEPT)],
        )
    record = replace(
        record,
        member=failure.member,
        shape=list(difference.shape if difference else failure.actual.shape),
        dtype=failure.actual.dtype.name,
        dtypes={name: array.dtype.name for name, array in arrays.items()},
        inputs=len(failure.inputs) if is_whole else -1,
        output_index=-1 if failure.output_index is None else failure.output_index,
        mode=failure.mode or "",
        by_parts=failure.by_parts,
        environment=environment,
        notes=notes,
    )
    if failure.function is not None:
        _write_programs(folder, failure, environment.get("platform"), notes)
    record.write(folder)


def _bounded_arrays(failure: Comparison, notes: list[str]) -> dict[str, Array]:
    compared = {
        "actual": failure.actual,
        "expected": failure.expected,
        "rtol": np.asarray(failure.rtol, np.float64),
        "atol": np.asarray(failure.atol, np.float64),
    }
    call = {f"input{i}": array for i, array in enumerate(failure.inputs)}
    if failure.ratios:
        call |= {f"output{i}": array for i, array in enumerate(failure.outputs)}
    limit = f"a bundle holds {bundle.MAX_ARRAY_BYTES >> 20} MiB of arrays"
    for kept, left_out in ((compared | call, ""), (compared, "inputs"), ({}, "arrays")):
        if sum(array.nbytes for array in kept.values()) <= bundle.MAX_ARRAY_BYTES:
            notes += [f"The {left_out} were left out: {limit}."] if left_out else []
            break
    return kept


def _write_programs(
    folder: Path, failure: Comparison, platform: str | None, notes: list[str]
) -> None:
    targets = {bundle.PROGRAM: None} | (
        {} if platform == "cpu" else {bundle.PORTABLE_PROGRAM: "cpu"}
    )
    previous = ""
    for name, target in targets.items():
        try:
            text = program.lower(failure, target)
        except Exception as problem:  # an eager function need not be traceable
            notes.append(f"There is no {name}: {shorten(repr(problem), 300)}")
            continue
        if len(text.encode()) > bundle.MAX_TEXT_BYTES:
            notes.append(f"There is no {name}: it has {len(text):,} characters.")
        elif text != previous:
            (folder / name).write_text(previous := text, encoding="utf-8")
