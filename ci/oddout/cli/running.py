"""What `oddout run`, `compare` and `fuzz` do once they have read their options."""

import contextlib
import io

from oddout.analysis.known.file import read_entries
from oddout.core.errors import ExitCode
from oddout.formats.job import wants_terminal
from oddout.publish.reports.destination import check_destination
from oddout.publish.reports.publish import publish
from oddout.run.matrix.backend_run import NothingRan
from oddout.run.matrix.causes import remember_causes
from oddout.run.matrix.flow import MatrixRun
from oddout.run.matrix.request import Request
from oddout.run.progress import open_display


def run_and_publish(request: Request) -> ExitCode:
    known = request.config.known_failures
    # Mistakes that triage would find are cheaper before the GPU minutes are spent.
    check_destination(request.out)
    read_entries(known)
    with open_display(live=not wants_terminal(request.all_pytest_args)) as display:
        matrix = MatrixRun(request, display)
        try:
            matrix.run()
        except NothingRan:
            return ExitCode.OK
    remember_causes(request.out)
    # When nothing ran, the error has been said and a summary would only repeat it.
    with contextlib.nullcontext() if matrix.failures else contextlib.redirect_stdout(io.StringIO()):
        return publish(
            [str(request.out)],
            request.out,
            known=known,
            asked=[backend.name for backend in matrix.asked],
            one_shard=bool(request.shard),
            own_runs=matrix.folders,
        )
