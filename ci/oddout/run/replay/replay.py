"""Sets a bundle's recorded result beside the local device's and the reference."""

import importlib.util
import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from oddout.core.errors import CannotRunError, ExitCode, UsageError
from oddout.core.text import shorten, table
from oddout.formats import bundle


def replay(folder: Path, rows: int, timeout: float, say: Callable[[str], None]) -> ExitCode:
    record = bundle.read_record(folder)
    say(_summary(folder, record))
    try:
        _require_replayable(folder, record)
        report = _run_locally(folder, rows, timeout)
    except CannotRunError:
        if record.worst:
            worst = [row.split(" | ") for row in record.worst[:rows]]
            say(table([["index", "recorded", "reference"], *worst]))
        raise
    say(report["text"])
    return ExitCode(int(report["code"]))


def _summary(folder: Path, record: bundle.Record) -> str:
    facts = record.environment
    where = [record.backend, facts.get("device"), "jax" in facts and f"jax {facts['jax']}"]
    result = f"{record.dtype}{record.shape}, {record.wrong:,} wrong"
    lines = {
        "test": record.test,
        "recorded": ", ".join(dict.fromkeys(each for each in where if each)),
        **{name: value for name, value in facts.items() if name.isupper()},
        "diagnosis": f"{record.diagnosis}: {record.detail}",
        "compared": f"{record.member or 'result'}: {result}",
        "ran after": record.tests_before
        and f"{record.tests_before[-1]} (the last of {record.tests_before_count:,})",
        "bundle": str(folder),
        "script": (folder / bundle.SCRIPT).exists()
        and f"{bundle.SCRIPT}; read it before you run it",
        "notes": " ".join(record.notes),
    }
    return "\n".join(
        f"{name:<10} {shorten(str(text), 600)}" for name, text in lines.items() if text
    )


def _require_replayable(folder: Path, record: bundle.Record) -> None:
    if why := bundle.why_not_replayable(folder, record):
        raise CannotRunError(
            f"Nothing was run here: {why}.",
            "Run the test itself on this machine to compare. "
            "Tests that use oddout.testing.check record their program.",
        )
    if importlib.util.find_spec("jax") is None:
        raise CannotRunError(
            "Nothing was run here: JAX is not installed.",
            "Install it beside oddout: python -m pip install jax scipy",
        )


def _run_locally(folder: Path, rows: int, timeout: float) -> dict[str, str]:
    """In a process of its own, because a program from elsewhere may crash or never end."""
    with TemporaryDirectory() as scratch:
        answer = Path(scratch, "answer.json")
        # -P and the empty folder keep a `jax.py` that came with the results from being imported.
        module = [sys.executable, "-P", "-m", "oddout.evidence.local"]
        try:
            done = subprocess.run(
                [*module, folder.absolute(), str(rows), answer],
                cwd=scratch,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=timeout,
            )
        except subprocess.TimeoutExpired:
            raise CannotRunError(
                f"The program was stopped after {timeout:g} s.", "Allow more with --timeout."
            ) from None
        if not answer.exists():
            raise CannotRunError(
                f"The replay ended with status {done.returncode}:\n{done.stderr.strip()[-1000:]}",
                "Check that JAX works here, or try the CPU: set JAX_PLATFORMS=cpu.",
            )
        report: dict[str, str] = json.loads(answer.read_bytes())
    if "cause" in report:
        kind = UsageError if report["code"] == str(ExitCode.USAGE) else CannotRunError
        raise kind(report["cause"], report["remedy"])
    return report
