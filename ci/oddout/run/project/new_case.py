"""Writes a test for the user's suite from the script of a cause."""

import re
import shutil
import textwrap
from collections.abc import Sequence
from pathlib import Path

from oddout.analysis.junit.operations import bundle_in
from oddout.analysis.toml_files import suggestion
from oddout.core.errors import UsageError
from oddout.core.text import printable
from oddout.formats.bundle import ARRAYS, SCRIPT
from oddout.formats.triage import CauseRecord
from oddout.publish.reports.triage_json import read_triage
from oddout.run.config import Config

_OPTION = re.compile(r"jax\.config\.update\('jax_(\w+)', (\w+)\)")
_IN_ITS_OWN_PROCESS = """\
import subprocess
import sys
from pathlib import Path


def test_{name}():
    # The number of devices cannot change once JAX has started.
    subprocess.run([sys.executable, Path(__file__).with_name("{name}.py")], check=True)
"""


def add_case(cause_id: str, folders: Sequence[Path], config: Config) -> Path:
    cause, bundle = _find(cause_id, folders)
    assert cause.operation
    words = [*dict.fromkeys(cause.operation.primitives)][:3]
    name = re.sub(r"\W", "_", "_".join([*words, cause.id]), flags=re.ASCII)
    test = config.known_failures.with_name(f"test_{name}.py")
    if test.exists():
        raise UsageError(f"{test} exists already.", "Remove it to write it again.")
    test.parent.mkdir(parents=True, exist_ok=True)
    script = (bundle / SCRIPT).read_text(encoding="utf-8")
    if "stored[" in script:
        shutil.copyfile(bundle / ARRAYS, test.with_name(f"{name}.npz"))
        stored = f"__file__.rpartition('{name}.py')[0].removesuffix('test_') + '{name}.npz'"
        script = re.sub(r"__file__\.replace\(.*?\)", stored, script)
    title = f"# Found on {printable(', '.join(cause.backends))}: {printable(cause.title)}"
    header = "\n# ".join(textwrap.wrap(title, 98))
    if "jax_num_cpu_devices" in script:
        test.with_name(f"{name}.py").write_text(script, encoding="utf-8")
        text = _IN_ITS_OWN_PROCESS.format(name=name)
    else:
        text = _as_test(script, name)
    test.write_text(f"{header}\n\n{text}", encoding="utf-8")
    return test


def _as_test(script: str, name: str) -> str:
    """JAX's options become blocks, so that they do not reach the suite's other tests."""
    _, imports, *blocks = script.split("\n\n")
    body = "\n\n".join(block for block in blocks if not _OPTION.match(block))
    for option, value in _OPTION.findall(script):
        body = f"with jax.{option}({value}):\n{textwrap.indent(body, '    ')}"
    return f"{imports}\n\n\ndef test_{name}():\n{textwrap.indent(body, '    ')}"


def _find(cause_id: str, folders: Sequence[Path]) -> tuple[CauseRecord, Path]:
    causes = {
        cause.id: (cause, folder)
        for folder in reversed(folders)
        if (triage := read_triage(folder))
        for cause in triage.causes
    }
    if cause_id not in causes:
        raise UsageError(
            f"There is no cause {cause_id!r} in {' or '.join(map(str, folders))}.",
            suggestion(cause_id, causes) if causes else "Name the results folder with --from.",
        )
    cause, folder = causes[cause_id]
    bundle = bundle_in(folder, cause.evidence) if cause.evidence else None
    if not (cause.operation and bundle and (bundle / SCRIPT).is_file()):
        raise UsageError(
            f"Cause {cause_id} has no script to make a test of.",
            "Write the test from the program that its report shows.",
        )
    return cause, bundle
