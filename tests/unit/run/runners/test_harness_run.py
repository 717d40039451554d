import json

from oddout.formats.job import EVENT_PREFIX, Job
from oddout.run.progress import Task
from oddout.run.runners.harness_run import HarnessRun


def test_the_first_new_failures_are_shown_as_they_arrive(tmp_path, capsys):
    def events():
        for name in ["known", *range(30)]:
            result = {"nodeid": f"t.py::{name}", "outcome": "failed", "message": "no\n::error::x"}
            yield f"{EVENT_PREFIX}{json.dumps({'event': 'result', **result})}\n".encode()
            shown.append(
                [line for line in capsys.readouterr().err.splitlines() if " of " not in line]
            )

    shown = []
    job = Job("cpu", "cpu", [], "", known=["t.py::known"])
    HarnessRun(job, tmp_path, Task("cpu"), skip_known=True).follow(events(), mirror=False)
    assert shown[:2] == [[], ["cpu: FAILED t.py::0  no ::error::x"]]
    assert sum(map(len, shown)) == 11
