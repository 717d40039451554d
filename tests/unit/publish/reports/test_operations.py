"""Every report leads with the operation, and shows its text as text."""

import json
import re

from markdown_it import MarkdownIt

from oddout.formats.bundle import Record
from oddout.formats.operations import SourceLine
from oddout.publish.reports.publish import publish
from oddout.run.replay.bundles import locate
from tests.unit.analysis.samples import FAIL, PASS, failure, located, write_run

FACTS = {
    "source": "lib/optim.py:12",
    "function": "clip",
    "code": "jnp.max(g)",
    "context": "step 2 of a scan",
    "limit": "right up to 4,095 elements",
    "workaround": "XLA_FLAGS=--off",
    "evidence": "evidence/op",
    "errors": [("abs", 0.0), ("mul", 1e-6), ("reduce_max", 1.0), ("div", 1e-3)],
    "position": 2,
}


def published(folder, **results):
    run = write_run(folder, "rocm", results)
    write_run(folder, "cpu", dict.fromkeys(results, PASS))
    (run / "evidence/op").mkdir(parents=True)
    Record("tests/test_a.py::test_b", "wrong-values", "").write(run / "evidence/op")
    (run / "evidence/op/repro.py").write_text("import jax\nassert False\n")
    publish([str(folder)], folder)
    return json.loads((folder / "triage.json").read_text())["causes"]


def test_the_richest_account_of_the_operation_leads(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [cause] = published(tmp_path, test_a=located() + FAIL, test_b=located(**FACTS) + FAIL)
    lines = capsys.readouterr().out.strip().splitlines()
    assert lines[:4] == [
        f"backend-only  reduce_max on float32[4096] loses NaN  [{cause['id']}]",
        "  rocm only; passes on cpu; breaks 2 tests in 2 functions; right up to 4,095 elements",
        "  at lib/optim.py:12 in clip, step 2 of a scan:  jnp.max(g)",
        "  Workaround: XLA_FLAGS=--off",
    ]
    assert "  Script: rocm/evidence/op/repro.py (2 lines, JAX only)" in lines
    assert (
        cause["operation"].items()
        >= {
            "primitives": ["reduce_max"],
            "operands": ["float32[4096]"],
            "source": "lib/optim.py:12",
            "workaround": "XLA_FLAGS=--off",
        }.items()
    )
    for backend in (None, "rocm"):
        assert locate(cause["id"], tmp_path, backend) == tmp_path / "rocm/evidence/op"
    assert "import jax\nassert False" in (tmp_path / "report.md").read_text()
    bars = re.findall(
        r'<g( class="at-fault")?><title>.*\s*<rect .*height="([\d.]+)"',
        (tmp_path / "report.html").read_text(),
    )
    assert [(bool(mark), float(height)) for mark, height in bars] == [
        (False, 2),
        (False, 44),  # a third of the way from 1e-9 to 1
        (True, 132),
        (False, 88),
    ]


def test_a_loss_of_precision_is_not_called_wrong(tmp_path, capsys):
    [cause] = published(tmp_path, test_a=located("dot_general", "imprecise") + FAIL)
    assert cause["diagnosis"] == "reduced-precision"
    assert "Less precise, not wrong" in capsys.readouterr().out


def test_advice_for_several_causes_is_said_once(tmp_path, capsys):
    hang = failure("Failed: Timeout >5s")
    causes = published(tmp_path, test_a=hang, test_b=hang)
    assert [cause["operation"] for cause in causes] == [None, None]
    [line] = [line for line in capsys.readouterr().out.splitlines() if "longer timeout" in line]
    assert all(cause["id"] in line for cause in causes)


def test_an_operations_text_stays_text(tmp_path, capsys):
    hostile = "\n::error::x ##[group] </svg><img src=x> @me [a](b) `\x1b[31m\u202e"
    facts = FACTS | {key: hostile for key, value in FACTS.items() if isinstance(value, str)}
    facts |= {"other_sources": [SourceLine(f"{hostile}:2", hostile, hostile)], "permitted": hostile}
    facts |= {"summary": hostile, "errors": [(hostile, 0.1)] * 3, "evidence": "../cpu"}
    [cause] = published(tmp_path, test_a=located(hostile, operand=hostile, **facts) + FAIL)
    assert cause["operation"] and cause["evidence"] is None
    markdown = (tmp_path / "report.md").read_text()
    assert not re.search("<img|<a ", MarkdownIt().render(markdown))
    assert "<img" not in (tmp_path / "report.html").read_text()
    assert not re.search(r"(?m)^\s*::|##\[|[\x1b\u202e]", capsys.readouterr().out + markdown)


def test_every_source_line_is_listed_with_the_librarys_first(tmp_path, capsys):
    other_lines = [SourceLine("nn/layers.py:10", "f", "a @ b"), SourceLine("nn/layers.py:9")]
    [cause] = published(
        tmp_path,
        test_a=located(**FACTS | {"source": "tests/test_a.py:3"}) + FAIL,
        test_b=located(source="conftest.py:5", other_sources=other_lines) + FAIL,
        test_c=located(source="nn/layers.py:10")
        + located("exp", source="z.py:1", confirmed=False)
        + FAIL,
        test_d=located(source="cache/oddout/testing/checks.py:40") + FAIL,
    )
    expected = ["nn/layers.py:9", "nn/layers.py:10", "conftest.py:5", "tests/test_a.py:3"]
    assert [line["source"] for line in cause["source_lines"]] == expected
    assert cause["operation"]["source"] == "tests/test_a.py:3"
    markdown = MarkdownIt().render((tmp_path / "report.md").read_text())
    for output in (capsys.readouterr().out, markdown, (tmp_path / "report.html").read_text()):
        assert re.findall(r"\bat ([\w/]+\.py:\d+)", output)[:4] == expected
        assert "checks.py" not in output


def test_failing_line_has_only_the_projects_frames(tmp_path):
    files = [
        "tests/test_a.py",
        "../../usr/lib/python3.13/contextlib.py",
        "nn/layers.py",
        "../cache/libraries/0a1b/oddout/compat/jax_internals.py",
        "/opt/oddout/harness/worker/compile_cache.py",
    ]
    traceback = "".join(f"{file}:7: in f\n    f(x)\n" for file in files) + "E   ValueError: x"
    [cause] = published(tmp_path, test_a=failure("ValueError: x", traceback))
    assert cause["failing_line"] == "tests/test_a.py:7 → nn/layers.py:7: f(x)"
