"""Progress of locating, on a terminal and in a log."""

import io

from rich.console import Console
from rich.progress import Progress

from oddout.run import progress


def test_progress_bar_restarts_for_locating():
    bars = Progress(console=Console(file=io.StringIO()))
    with progress.Display(bars).task("rocm") as task:
        task.count(5, 5, 5)
        task.count_located(1, 5)
        (row,) = bars.tasks
        assert (row.completed, row.total, row.finished) == (1, 5, False)
        assert row.fields["text"] == "locating: 1 of 5 failures analyzed"


def test_log_gets_a_line_per_interval_and_at_the_end(monkeypatch, capsys):
    now = 0
    monkeypatch.setattr(progress.time, "monotonic", lambda: now)
    task = progress.Task("rocm")
    for done in range(5):
        now = 6 * done
        task.count_located(done, 4)
    assert capsys.readouterr().err.splitlines() == [
        "rocm: locating: 3 of 4 failures analyzed",
        "rocm: locating: 4 of 4 failures analyzed",
    ]
