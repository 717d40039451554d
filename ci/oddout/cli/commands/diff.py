import click
import msgspec

from oddout.cli import options
from oddout.core.errors import ExitCode
from oddout.run.config import find_config


@click.command()
@click.argument("earlier")
@click.argument("later", required=False)
@click.option("--all", "every_test", is_flag=True, help="List every test, not ten of each kind.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(earlier: str, later: str | None, every_test: bool, as_json: bool) -> int:
    """Say what is newly failing, fixed, newly skipped or much slower.

    Give two results folders or JUnit files. LATER is results/ by default.
    """
    from oddout.analysis.analyse import analyse, collector_paused
    from oddout.analysis.changes import find_changes
    from oddout.publish.reports.changes import print_changes

    config = find_config()
    sources = [earlier, later or str(options.default_results(config))]
    with collector_paused():
        before, after = (
            analyse([each], known=options.known_file(None, config)) for each in sources
        )
        changes = find_changes(before, after)
    if as_json:
        print(msgspec.json.format(msgspec.json.encode(changes), indent=1).decode())
    else:
        print_changes(changes, every_test=every_test)
    if any(backend.problems for backend in changes.backends):
        return ExitCode.INCOMPLETE
    tests = [test for backend in changes.backends for test in backend.tests]
    is_worse = any(test.kind == "newly-failing" and not test.known for test in tests)
    return ExitCode.NEW_FAILURES if is_worse else ExitCode.OK
