"""What a report says first: differences besides the backend, and remarks on passing tests."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import combinations

from oddout.analysis.fairness import seeds_differ
from oddout.analysis.model import BackendResults
from oddout.analysis.triage.matrix import ResultMatrix
from oddout.core.test_ids import listed, short_name
from oddout.core.text import shorten


def remarks(backend: BackendResults) -> Iterator[str]:
    if backend.environment.turned_off:
        yield f"On {backend.name}: {backend.environment.turned_off}"
    warned: dict[str, list[str]] = defaultdict(list)
    ordered = []
    for test, result in backend.results.items():
        if result.device_warning:
            warned[result.device_warning.split()[0]].append(test)  # the rest has its numbers
        if result.needs_order:
            ordered.append(test)
    for tests in warned.values():
        said = backend.results[tests[0]].device_warning
        yield f"On {backend.name}, XLA warned of a kernel during {listed(tests)}: {said}"
    if ordered:
        yield (
            f"On {backend.name}, {listed(ordered)} passed only in the suite's own order, which "
            "took more runs. Mark such tests, and those that they need, with one xdist_group."
        )


def unfairness(matrix: ResultMatrix) -> Iterator[str]:
    backends = matrix.backends.values()
    sources = {b.name: b.environment.source for b in backends}
    seeds = {b.name: b.environment.seeds for b in backends}
    unfair = "A failure is not set against a pass of other code."
    if commits := _differing({b.name: b.environment.commit for b in backends}):
        is_same_code = all(sources.values()) and not _differing(sources)
        remark = "The code under test is the same." if is_same_code else unfair
        yield f"The commits differ: {commits}. {remark}"
    elif _differing(sources):
        yield f"The code under test differs: {_differing(sources)}. {unfair}"
    if any(seeds_differ(*pair) for pair in combinations(seeds.values(), 2)):
        yield f"The seeds differ: {_differing(seeds)}. A pass counts only with the same seed."
    differing = {
        package: _differing({b.name: b.environment.packages.get(package, "") for b in backends})
        for package in ("jax", "jaxlib", "numpy", "scipy")
    }
    for package, versions in differing.items():
        if versions and (package != "jaxlib" or versions != differing["jax"]):
            yield f"The {package} versions differ: {versions}. A difference may come from that."
    ours = [b for b in backends if b.producer == "oddout" and b.results and not b.partial]
    if arguments := _differing({b.name: shlex.join(b.pytest_args) or "none" for b in ours}):
        yield f"The pytest arguments differ: {arguments}. Tests that they left out are no gaps."
    yield from _different_parameters(matrix)
    for unmet in sorted({b.environment.overridden for b in backends} - {""}):
        names = [b.name for b in backends if b.environment.overridden == unmet]
        yield f"Requirements are overridden on {listed(names)}: {shorten(unmet, 1000)}."


def _differing(values: Mapping[str, str]) -> str:
    """Each value with its backends; empty if all agree."""
    owners: dict[str, list[str]] = {}
    for backend, value in values.items():
        owners.setdefault(value, []).append(backend)
    known = [f"{value} on {', '.join(names)}" for value, names in owners.items() if value]
    return "; ".join(known) if len(known) > 1 else ""


def _different_parameters(matrix: ResultMatrix) -> Iterator[str]:
    if matrix.renumbered:
        function = min(matrix.renumbered)
        counts = _differing({name: str(n) for name, n in matrix.renumbered[function].items()})
        yield (
            f"The backends number the cases of {len(matrix.renumbered)} of the test functions "
            f"differently ({short_name(function)} has {counts}), so one id need not mean the same "
            "parameters. A failure in those is not set against a pass."
        )
    different: set[str] = set()
    recorded = [
        {test: result.parameters for test, result in backend.results.items() if result.parameters}
        for backend in matrix.backends.values()
    ]
    for ours, theirs in combinations(recorded, 2):
        different.update(
            test
            for test, own in ours.items()
            if (other := theirs.get(test, own)) != own and dict(other) != dict(own)
        )
    if different:
        yield (
            f"The parameters of {len(different)} of the tests differ between backends, as in "
            f"{min(different)}. A failure is set only against a case with its parameters."
        )
