"""The part of an issue that says how to see the failure again, with or without the hardware."""

import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from oddout.analysis.history.origin import Origin
from oddout.analysis.model import Cause
from oddout.core.errors import UsageError
from oddout.core.test_ids import is_generated
from oddout.formats import bundle
from oddout.publish.reports.markdown import failure_of_example, table
from oddout.publish.reports.markup import block, code
from oddout.publish.reports.wording import script_size

_LONGEST_PROGRAM = 6_000
_ROWS = 8


@dataclass(frozen=True)
class Reproduction:
    """Writes that part. Artifacts expire, so what a vendor needs goes into the issue itself."""

    origin: Origin
    artifact: str = ""  # that holds these results; if empty, all of the run's are downloaded
    retention_days: str = ""
    workflow: str = ""  # the file of the generated workflow, if the project has one
    hide: Callable[[str], str] = str  # takes the token out of what is read here

    def sections(self, cause: Cause) -> Iterator[str]:
        yield "### Reproduce"
        if cause.script:
            script = block(cause.script, "python", bundle.MAX_SCRIPT_BYTES)
            yield f"Without the suite ({script_size(cause)}):\n\n{script}"
        yield failure_of_example(cause)
        if cause.command:
            yield block(cause.command, "sh")
        if self.workflow and self.origin.url:
            what = "programs" if all(map(is_generated, cause.tests)) else "tests"
            command = f"gh workflow run {self.workflow} -R {self._repository} -f cause={cause.id}"
            yield f"To run its {what} on the runners (add `--ref BRANCH` to try a fix):"
            yield block(command, "sh")
        if cause.evidence:
            with suppress(UsageError, OSError):  # a smaller case may have replaced the bundle
                yield self._download(cause, cause.evidence, bundle.read_record(cause.evidence))

    def recorded(self, cause: Cause) -> Iterator[str]:
        """The wrong values and the program, where no script stands for them."""
        if cause.script or not cause.evidence:
            return
        with suppress(UsageError, OSError):
            worst = bundle.read_record(cause.evidence).worst[:_ROWS]
            rows = [self.hide(row).split(" | ") for row in worst]
            if rows and all(len(row) == 3 for row in rows):
                yield f"### The worst elements\n\n{table(['Index', 'Result', 'Reference'], rows)}"
            program = bundle.read_text(cause.evidence / bundle.PROGRAM, _LONGEST_PROGRAM)
            shown = block(self.hide(program), "mlir", _LONGEST_PROGRAM)
            yield f"<details><summary>The program, as StableHLO</summary>\n\n{shown}\n\n</details>"

    def _download(self, cause: Cause, folder: Path, record: bundle.Record) -> str:
        if not re.fullmatch(r"\w[\w.=+-]*", folder.name):
            return ""
        replays = bundle.why_not_replayable(folder, record) == ""
        if not self.origin.url:
            return f"Without the hardware: {code(f'oddout replay {cause.id}')}." * replays
        target = f"oddout-{self.origin.number}-{cause.id}"
        command = ["gh", "run", "download", str(self.origin.number), "-R", self._repository]
        command += ["-n", self.artifact] if self.artifact else []
        line = shlex.join([*command, "-D", target])
        days = f"{self.retention_days} days after the run" if self.retention_days else "in time"
        expiry = f"GitHub deletes the download {days}; this issue keeps the rest."
        if not replays:
            what = f"The recorded arrays are in the folder {code(folder.name)} of this download."
            return f"{what} {expiry}\n\n{block(line, 'sh')}"
        backend = ["--backend", record.backend] if record.backend in cause.backends else []
        replay = shlex.join(["oddout", "replay", folder.name, target, *backend])
        return (
            f"To replay it without the hardware. {expiry}\n\n{block(f'{line} && {replay}', 'sh')}"
        )

    @property
    def _repository(self) -> str:
        """As gh spells it."""
        address = urlsplit(self.origin.repository_url)
        return shlex.quote(f"{address.netloc}{address.path}".removeprefix("github.com/"))
