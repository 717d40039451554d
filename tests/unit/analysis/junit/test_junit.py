import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from oddout.analysis.analyse import analyse
from oddout.analysis.junit.merged import write_merged
from oddout.core.errors import UsageError
from tests.unit.analysis.samples import FAIL, PASS, SKIP, failure, junit, triaged, verdicts


def read(tmp_path, content):
    path = tmp_path / "a.xml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return analyse([f"x={path}"]).backends[0]


@pytest.mark.parametrize(
    ("case", "outcome"),
    [
        ('status="notrun">', "skipped"),
        ('status="disabled">', "skipped"),
        ('status="run" result="skipped">', "skipped"),
        ('status="disabled"><failure/>', "failed"),
        ('status="fail">', "failed"),
        ("><skipped/><error/>", "failed"),
        ("><flakyError/>", "flaky"),
        ("><failure/><rerunFailure/>", "failed"),
        ('><skipped type="XFAIL"/>', "xfailed"),
        ('status="notrun"><skipped message="Unable to find executable"/>', "failed"),
        ("><system-out>failure</system-out>", "passed"),
    ],
)
@pytest.mark.parametrize("namespace", ["", ' xmlns="urn:junit"'])
def test_dialects(tmp_path, case, outcome, namespace):
    text = f'<testsuite{namespace} tests="9"><testcase name="t" {case}</testcase></testsuite>'
    assert {t: r.outcome for t, r in read(tmp_path, text).results.items()} == {"t": outcome}


@pytest.mark.parametrize(
    ("time", "seconds"),
    [("1,024.12", 1024.12), ("0,160", 0.16), ("1.024,5", 1024.5), ("1.7e-05", 1.7e-5)]
    + [(nonsense, 0) for nonsense in ("-1", "nan", "inf", "", "soon")],
)
def test_times(tmp_path, time, seconds):
    text = f'<testsuite><testcase classname="c" name="t" time="{time}"/></testsuite>'
    assert read(tmp_path, text).results["c::t"].seconds == seconds


@pytest.mark.parametrize(
    ("content", "words", "kept"),
    [
        ("", "is empty", 0),
        ("<testsuites/>", "holds no test", 0),
        ("<html><body/></html>", "not JUnit", 0),
        ("Traceback", "not valid XML", 0),
        (junit({"a": FAIL, "b": PASS, "c": FAIL})[:-50], "cut off", 2),
        (junit({"a": PASS}).replace("</testsuite>", '<testcase time="0"/></testsuite>'), "rupt", 1),
        (junit({"internal": FAIL}, "pytest"), "pytest itself crashed", 1),
        (junit({"a": SKIP}), "No test ran", 1),
        ('<?xml version="1.0" encoding="wat"?><testsuite/>', "wat", 0),
    ],
)
def test_a_bad_file_is_named_and_what_could_be_read_is_kept(tmp_path, content, words, kept):
    backend = read(tmp_path, content)
    (problem,) = backend.problems
    assert words in problem and "a.xml" in problem
    assert len(backend.results) == kept


@pytest.mark.parametrize("escape", ["\x1b", "&#27;", "&#x1B;"])
def test_colour_codes(tmp_path, escape):
    backend = read(tmp_path, junit({"a": f"<failure>{escape}[31mred</failure>", "b": PASS}))
    assert backend.complete and backend.counts["passed"] == 1
    assert backend.results["tests.test_a::a"].message == "red"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig"])
def test_encodings(tmp_path, encoding):
    assert list(read(tmp_path, junit({"é": PASS}, "c").encode(encoding)).results) == ["c::é"]


def test_entities_neither_load_files_nor_explode(tmp_path):
    (tmp_path / "secret").write_text("swordfish")
    external = f'<!ENTITY e9 SYSTEM "{(tmp_path / "secret").as_uri()}">'
    laughs = '<!ENTITY e0 "ha">' + "".join(
        f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9)
    )
    for entities in (external, laughs):
        backend = read(tmp_path, f"<!DOCTYPE t [{entities}]>" + junit({"a": "<error>&e9;</error>"}))
        assert not backend.complete and "swordfish" not in repr(backend)


def test_a_huge_message_is_shortened_but_merged_whole(tmp_path):
    result = read(tmp_path, junit({"a": failure("x" * 11_000_000)}, "c")).results["c::a"]
    assert len(result.message) <= 4_000 < 11_000_000 < len(result.xml)


def test_bazel_keeps_the_traceback_in_the_suite(tmp_path):
    text = """<testsuites><testsuite name="t"><testcase name="pkg/t">
        <error message="exited with error code 1"/></testcase><system-out>Traceback:
ModuleNotFoundError: No module named 'absl'</system-out></testsuite></testsuites>"""
    (cause,) = triaged(tmp_path, x=text).causes
    assert cause.diagnosis == "broken-environment" and "absl" in cause.explanation
    assert cause.command == ""


def test_an_error_of_a_whole_suite_is_a_failure(tmp_path):
    text = '<testsuite name="s"><testcase name="a"/><error message="setUpClass"/></testsuite>'
    assert list(read(tmp_path, text).failures) == ["s"]


def test_a_long_suite_loses_nothing_between_its_cases(tmp_path):
    first, rest = ("".join(f'<testcase name="{c}{n}"/>' for n in range(700)) for c in "ab")
    own = '<properties><property name="p" value="1"/></properties>'
    text = f'<testsuite name="s">{own}{first}<error/><system-out>x</system-out>{rest}</testsuite>'
    backend = read(tmp_path, text)
    assert (backend.counts["passed"], list(backend.failures)) == (1400, ["s"])
    assert (backend.properties, backend.output) == ((("p", "1"),), (("system-out", "x"),))


def test_folders_and_globs(tmp_path):
    (tmp_path / "in[1]" / "deep").mkdir(parents=True)
    (tmp_path / "in[1]" / "a.xml").write_text(junit({"a": PASS}))
    (tmp_path / "in[1]" / "deep" / "b.xml").write_text(junit({"b": PASS}))
    (tmp_path / "in[1]" / "coverage.xml").write_text("<coverage/>")
    for sources in ([f"x={tmp_path}/in[1]"], [f"x={tmp_path}/**/*.xml", f"x={tmp_path}/*/a.xml"]):
        (backend,) = analyse(sources).backends
        assert backend.complete and backend.counts["passed"] == 2
    (tmp_path / "in[1]" / "empty.xml").touch()
    assert "empty.xml" in analyse([f"x={tmp_path}"]).backends[0].problems[0]
    assert "none*.xml is missing" in analyse([f"x={tmp_path}/none*.xml"]).backends[0].problems[0]


def test_a_folder_of_plain_files_names_its_backends(tmp_path):
    (tmp_path / "rocm").mkdir()
    (tmp_path / "rocm" / "out.xml").write_text(junit({"a": FAIL}))
    (tmp_path / "cpu.xml").write_text(junit({"a": PASS}))
    assert verdicts(analyse([str(tmp_path)])) == {"a": ("backend-only", "rocm")}


def test_plain_files_named_as_shards_must_all_be_there(tmp_path):
    for index in (1, 3):
        (tmp_path / f"shard_{index}_of_3.xml").write_text(junit({f"t{index}": PASS}))
    assert "Missing shard: 2/3" in analyse([f"x={tmp_path}"]).backends[0].problems[0]


@pytest.mark.parametrize("source", ["=a.xml", "cpu=", "nowhere", "."])
def test_sources_that_name_nothing(tmp_path, monkeypatch, source):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError):
        analyse([source])


TRICKY = st.text("a <>&\"'\n\r\té😀]", max_size=8)


@given(TRICKY, TRICKY)
def test_a_failure_is_merged_letter_for_letter(tmp_path_factory, message, text):
    case = etree.Element("testcase", classname="c", name="t", time="0.5")
    etree.SubElement(case, "failure", message=message).text = text
    content = b"<testsuite>%s</testsuite>" % etree.tostring(case)
    write_merged([read(tmp_path_factory.getbasetemp(), content)], merged := io.BytesIO())
    suite = etree.fromstring(merged.getvalue())[0]
    (found,) = suite.iter("failure")
    assert (found.get("message"), found.text or "", suite.get("failures")) == (message, text, "1")
