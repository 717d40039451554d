"""report.html: one self-contained page that opens offline."""

import hashlib
import os
import shlex
from base64 import b64encode
from contextlib import suppress
from itertools import chain
from pathlib import Path

import jinja2
import markupsafe

import oddout
from oddout.analysis.model import Triage
from oddout.core.text import printable, shorten
from oddout.publish.reports import wording
from oddout.publish.reports.html import error_chart
from oddout.publish.reports.html.figures import Figures
from oddout.publish.reports.html.grid import packed_grid

MOST_CAUSES = 200  # told in full; the tests of the others are still in the grid
_FOLDER = Path(__file__).parent
_TEMPLATE = "report.html.jinja"
_LONGEST_TEXT = 4000
_MAX_SOURCE_LINES = 200


def write_html(triage: Triage, path: Path) -> None:
    style, script = ((_FOLDER / name).read_text("utf-8") for name in ("report.css", "report.js"))
    tests = list(dict.fromkeys(chain.from_iterable(b.results for b in triage.backends)))
    page = _template().render(
        triage=triage,
        causes=triage.causes[:MOST_CAUSES],
        max_source_lines=_MAX_SOURCE_LINES,
        figures=Figures(triage, tests),
        facts=_facts(triage),
        wording=wording,
        charts=error_chart,
        relative=lambda bundle: os.path.relpath(bundle, path.parent.resolve()),
        folder=shlex.quote(wording.as_typed(path.parent.resolve())),
        version=oddout.__version__,
        policy=_policy(style, script),
        style=style,
        script=script,
        data=packed_grid(triage, tests),
    )
    path.write_text(page, encoding="utf-8")


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_readable,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = "{:,}".format
    environment.filters["whole"] = lambda text: markupsafe.escape(printable(text))
    # Compiling the template costs more than a small report does. Jinja keeps the result in a
    # temporary folder that only this user can write, and raises where it cannot have one.
    with suppress(OSError, RuntimeError):
        cache = jinja2.FileSystemBytecodeCache(pattern=f"oddout-{oddout.__version__}-%s.cache")
        return environment.overlay(bytecode_cache=cache).get_template(_TEMPLATE)
    return environment.get_template(_TEMPLATE)


def _readable(value: object) -> object:
    """Every plain string that the template prints is bounded and free of control characters."""
    return printable(shorten(value, _LONGEST_TEXT)) if type(value) is str else value


def _policy(style: str, script: str) -> str:
    style, script = (
        f"'sha256-{b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
        for text in (style, script)
    )
    return (
        f"default-src 'none'; style-src {style}; script-src {script}; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )


def _facts(triage: Triage) -> tuple[dict[str, list[str]], dict[str, str]]:
    """What differs between the environments, by backend, and what they share."""
    tables = [backend.environment.flat() for backend in triage.backends]
    rows = {name: [each.get(name, "") for each in tables] for table in tables for name in table}
    differing = {name: values for name, values in rows.items() if len(set(values)) > 1}
    return differing, {name: values[0] for name, values in rows.items() if name not in differing}
