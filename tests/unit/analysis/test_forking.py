import io
import os
import sys
import threading

import pytest

from oddout.analysis.forking import forked_map, written_ahead

# A worker of xdist has threads, which do not take part here.
pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks"),
    pytest.mark.filterwarnings("ignore:.*fork"),
]


@pytest.fixture(autouse=True)
def three_cores_and_one_thread(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2})
    monkeypatch.setattr(threading, "active_count", lambda: 1)


def processes(**options):
    found = forked_map(lambda item: (item, os.getpid()), range(8), **options)
    assert [item for item, _ in found] == list(range(8))
    return len({pid for _, pid in found})


def test_only_large_work_is_spread_and_never_beside_a_thread(monkeypatch):
    assert (processes(is_large=True), processes(is_large=False)) == (3, 1)
    monkeypatch.setattr(threading, "active_count", lambda: 2)
    assert processes(is_large=True) == 1


def test_the_share_of_a_child_that_dies_is_not_lost():
    parent = os.getpid()
    found = forked_map(
        lambda n: n if os.getpid() == parent else os._exit(9), range(5), is_large=True
    )
    assert found == [0, 1, 2, 3, 4]


def test_a_childs_error_is_raised():
    with pytest.raises(ZeroDivisionError):
        forked_map(lambda n: 1 / n, [1, 0, 2], is_large=True)


@pytest.mark.parametrize("child_dies", [False, True])
def test_what_is_written_ahead_arrives_whole_and_once(child_dies):
    parent, stream = os.getpid(), io.BytesIO()

    def write(to):
        to.write(b"by the parent" if os.getpid() == parent else b"by a child")
        to.flush()
        if child_dies and os.getpid() != parent:
            os._exit(9)

    with written_ahead(write, is_large=True) as finish:
        assert processes(is_large=True) == 3
        finish(stream)
    assert stream.getvalue() == (b"by the parent" if child_dies else b"by a child")
