"""Writes and reads triage.json, whose model is in formats/triage.py."""

import os
from pathlib import Path

import msgspec
from msgspec.structs import asdict

from oddout.analysis.model import BackendResults, Cause, Condition, Triage
from oddout.formats.bundle import damaged
from oddout.formats.triage import SCHEMA, CauseRecord, TriageRecord
from oddout.formats.versions import refuse_newer
from oddout.publish.reports.destination import JSON


def render_json(triage: Triage, out: Path) -> bytes:
    backends = {backend.name: _backend(backend) for backend in triage.backends}
    causes = [_cause(cause, out) for cause in triage.causes]
    own = {"schema": SCHEMA, "generator": "oddout", "backends": backends, "causes": causes}
    record = msgspec.convert(asdict(triage) | own, TriageRecord, from_attributes=True)
    return msgspec.json.format(msgspec.json.encode(record), indent=1) + b"\n"


def _backend(backend: BackendResults) -> dict[str, object]:
    state = {"complete": backend.complete, "checked_only": backend.partial}
    return asdict(backend) | backend.counts | state | {"environment": backend.environment.flat()}


def _cause(cause: Cause, out: Path) -> dict[str, object]:
    condition = cause.condition or Condition({}, "", exact=False)
    own = {
        "tests": len(cause.tests),
        "condition": condition.sentence,
        "evidence": os.path.relpath(cause.evidence, out.resolve()) if cause.evidence else None,
    }
    return asdict(cause) | asdict(condition) | own


def read_triage(results: Path) -> TriageRecord | None:
    """None if the results folder was never triaged."""
    path = results / JSON
    if not path.is_file():
        return None
    try:
        content = msgspec.json.decode(path.read_bytes())
        refuse_newer(content["schema"], SCHEMA, path)
        return msgspec.convert(content, TriageRecord)
    except (msgspec.DecodeError, TypeError, KeyError, RecursionError) as error:
        raise damaged(path, repr(error)) from None


def read_cause(results: Path, cause_id: str) -> CauseRecord | None:
    triage = read_triage(results)
    return (
        next((cause for cause in triage.causes if cause.id == cause_id), None) if triage else None
    )
