"""Every secret in this file is made up."""

import base64
import html
import json
import pickle
import random
import shlex
import string
import unittest.util
from urllib.parse import quote
from xml.etree import ElementTree

import pytest

from oddout.core.file_redaction import copy_redacted
from oddout.core.redaction import Redactor, StreamRedactor
from oddout.core.test_values import resembles_credential
from oddout.core.text import shorten

LONG_SECRET = "zq7Kd0-Wm4xT9vB2nH6jL1pR8sY3cF5gA.e"
ENCODERS = {
    "repr": lambda text: repr(f'"{text}'),
    "bytes": lambda text: repr(text.encode()),
    "json": json.dumps,
    "json-of-repr": lambda text: json.dumps(repr(text)),
    "xml": html.escape,
    "url": lambda text: quote(text, safe=""),
    "shell": shlex.quote,
}


def create_redactor(secret):
    return Redactor.from_variables({"DB_PASSWORD": secret})


@pytest.mark.parametrize(
    ("secret", "text", "expected"),
    [
        ("Rt5uW9q", "mysql -pRt5uW9q", "mysql -p***"),
        ("walrus", "'walrus' test_walrus walruses", "'***' test_walrus walruses"),
        ("walrus", "'a\\nwalrus' \x1b[33mwalrus %3Awalrus", "'a\\n***' \x1b[33m*** %3A***"),
        ("tests", "tests/unit/a.py:3: tests", "tests/unit/a.py:3: ***"),
        ("1", "assert 1 == 2, '1', password: 1\n1\n", "assert 1 == 2, '***', password: ***\n***\n"),
        ("742", "bad login 742", "bad login ***"),
        ("12", "pin=12, 0.12 12.5 120 a.py:12", "pin=***, 0.12 12.5 120 a.py:12"),
        ("line-one-1\nline-two-2", "E  line-one-1\nE  line-two-2", "E  ***\nE  ***"),
        (LONG_SECRET, "'zq7Kd...gA.e' and zq7Kd", "'***...***' and zq7Kd"),
        (LONG_SECRET, shorten(LONG_SECRET, 15), "***…***"),
        (LONG_SECRET, unittest.util._shorten(LONG_SECRET, 5, 5), "***[25 chars]***"),
        (LONG_SECRET, LONG_SECRET[:20] + " " + LONG_SECRET[-20:], "*** ***"),
    ],
)
def test_redact_text(secret, text, expected):
    assert create_redactor(secret).redact_text(text) == expected


@pytest.mark.parametrize("encode", ENCODERS.values(), ids=ENCODERS)
def test_escaped_secrets_are_redacted(encode):
    rng = random.Random(0)
    for _ in range(50):
        middle = "".join(rng.choices("\\'\"<>&é% /\t😀", k=rng.randint(1, 4)))
        secret = f"Q{middle}Z"
        redacted = create_redactor(secret).redact_text(encode(f" {secret} "))
        assert "Q" not in redacted and "Z" not in redacted, secret


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
def test_basic_authentication_is_redacted(user):
    header = base64.b64encode(f"{user}:Rt5uW9q".encode()).decode()
    redacted = create_redactor("Rt5uW9q").redact_text(header)
    assert "***" in redacted and len(redacted.partition("***")[2]) <= 4


def test_overlapping_secrets_are_both_redacted():
    redactor = Redactor.from_variables({"A_TOKEN": "Aa1Bb2Cc3", "B_TOKEN": "Cc3Dd4Ee5"})
    assert redactor.redact_text("Aa1Bb2Cc3Dd4Ee5") == "***"


@pytest.mark.parametrize("secret", ["failed", "call", "1", "test", "message", "out-of-memory"])
def test_an_event_keeps_everything_but_its_free_text(secret):
    event = {
        "nodeid": "test/a.py::test[1-call-failed]",
        "outcome": "failed",
        "phase": "call",
        "kind": "out-of-memory",
        "seconds": 1,
        "message": f"password={secret}",
        "properties": [("oddout.operation", '{"message": 1}'), ("login", secret)],
    }
    assert create_redactor(secret).redact_data(event) == event | {
        "message": "password=***",
        "properties": [("oddout.operation", '{"message": 1}'), ("login", "***")],
    }


def test_ids_that_differ_in_a_secret_stay_distinct():
    redactor = Redactor.from_variables({"A_TOKEN": "Aa1Bb2Cc3", "B_TOKEN": "Dd4Ee5Ff6"})
    redacted = redactor.redact_data({"tests": ["test[Aa1Bb2Cc3]", "test[Dd4Ee5Ff6]"]})
    assert redacted == {"tests": ["test[A_TOKEN]", "test[B_TOKEN]"]}


def test_recorded_arguments_select_the_same_tests():
    redactor = Redactor({"walrus": "DB_PASSWORD", "1": "password"})
    arguments = "walrus -k walrus --maxfail=1 --password 1 --login=walrus --db x://u:p@h"
    expected = "walrus -k walrus --maxfail=1 --password *** --login=*** --db x://***@h"
    assert redactor.redact_arguments(arguments.split()) == expected.split()


def test_a_stream_is_redacted_alike_however_it_is_split():
    rng = random.Random(0)
    secrets = ["walrus", "12", "Rt5é9q", LONG_SECRET]
    redactor = Redactor(dict.fromkeys(secrets, "DB_PASSWORD"))
    for _ in range(300):
        text = "".join(rng.choices([*secrets, " ", "\n", "x", "wal", "é"], k=12))
        content, stream, output = text.encode(), StreamRedactor(redactor), b""
        while content:
            length = rng.randint(1, 9)
            output, content = output + stream.redact_chunk(content[:length]), content[length:]
        assert (output + stream.flush()).decode() == redactor.redact_text(text)


def copy_file(tmp_path, name, content, secret):
    (tmp_path / name).write_bytes(content)
    copy_redacted(tmp_path / name, tmp_path / "copy", create_redactor(secret))
    return (tmp_path / "copy").read_bytes()


@pytest.mark.parametrize("secret", [*'1"\\<&:,{/=', "true", "lt", "row", "4711", '":', "a&b<c'"])
def test_json_and_xml_files_stay_well_formed(tmp_path, secret):
    content = json.dumps({"row": [1, True, 4711], "login": f"pin {secret} b"}).encode()
    assert json.loads(copy_file(tmp_path, "a.json", content, secret)) == {
        "row": [1, True, "***" if secret == "4711" else 4711],
        "login": "pin *** b",
    }
    element = ElementTree.Element("row", login=f"pin {secret} b")
    element.text = f"x<pin {secret} b"
    content = ElementTree.tostring(element, xml_declaration=True)
    copy = ElementTree.fromstring(copy_file(tmp_path, "a.xml", content, secret))
    assert (copy.tag, copy.attrib, copy.text) == ("row", {"login": "pin *** b"}, "x<pin *** b")


@pytest.mark.parametrize(("secret", "expected"), [("Rt5uW9q", "*******"), ("1", "1")])
def test_a_binary_file_keeps_its_layout(tmp_path, secret, expected):
    copy = copy_file(tmp_path, "a.pkl", pickle.dumps([secret, 49]), secret)
    assert pickle.loads(copy) == [expected, 49]


@pytest.mark.parametrize(
    "text",
    [
        *("potential_scale_reduction", "jax.numpy.linalg.norm", "Conv2DTranspose", "NHWC"),
        *("BF16_BF16_F32_X9", "float8_e4m3fn", "bij,bjk->bik", "128x64x3", "shapes do not match"),
    ],
)
def test_identifiers_do_not_resemble_credentials(text):
    assert not resembles_credential(text)


def test_random_tokens_resemble_credentials():
    rng = random.Random(0)
    for alphabet in (string.ascii_letters + string.digits, "0123456789abcdef"):
        for _ in range(200):
            assert resembles_credential("tk_" + "".join(rng.choices(alphabet, k=24)))
