import fnmatch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oddout.core.patterns import Patterns, matches
from oddout.core.text import for_log, printable, shorten

TEST = "suite/test_nan.py::TestMin::test_keeps[min-4096-a.b]"


@given(st.lists(st.sampled_from([":", "#", "[", " ", "\n", "\r", "\x1b[0m", "\xa0", "\x85", "x"])))
def test_no_text_becomes_a_workflow_command(pieces):
    logged = for_log("".join(pieces))
    assert "##[" not in logged
    assert not any(line.lstrip().startswith("::") for line in logged.splitlines())


@given(st.text(), st.integers(1, 30))
def test_shorten_keeps_to_its_limit(text, limit):
    assert len(shorten(text, limit)) == min(len(text), limit)


@pytest.mark.parametrize(
    "pattern", [TEST, "test_keeps", "TestMin::*", "test_nan.py::*[min-*]", "test_keeps[*-4096-*]"]
)
def test_patterns_that_match(pattern):
    assert matches(pattern, TEST)


@pytest.mark.parametrize(
    "pattern", ["keeps", "test_keep", "test_keeps[max-*]", "b]", "test_[k]eeps"]
)
def test_patterns_that_do_not(pattern):
    assert not matches(pattern, TEST)


@given(st.text("ab*", max_size=6), st.text("ab", max_size=6))
def test_stars_mean_what_they_do_in_a_shell(pattern, name):
    assert matches(pattern, name) == fnmatch.fnmatchcase(name, pattern)


@given(st.lists(st.text("ab*:[", max_size=4), max_size=6), st.text("ab*/:[]", max_size=7))
def test_many_patterns_give_the_first_that_matches(patterns, test):
    expected = next((pattern for pattern in patterns if matches(pattern, test)), None)
    assert Patterns(patterns).first_match(test) == expected
    assert (test in Patterns(patterns)) == (expected is not None)


def test_printable_decodes_escaped_utf8_bytes_and_escapes_the_rest():
    def decode_as_ascii(content):
        return content.decode("ascii", "surrogateescape")

    assert printable(decode_as_ascii("tésts/日本.py".encode())) == "tésts/日本.py"
    assert printable(decode_as_ascii(b"caf\xe9")) == "caf\\udce9"
    assert printable(decode_as_ascii("\u202e".encode())) == "\\u202e"
