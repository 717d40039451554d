"""What a test's id says: its function, and its spelling by other tools."""

import re
from collections.abc import Collection, Iterable, Sequence

# Where the case starts in `f[a-b]`, absltest's `f3 (n=1)` and `f_n=1`, googletest's `F/3` and
# PHPUnit's `f with data set #3`.
_CASE = re.compile(r" \(.*\)$|_[A-Za-z]+=|/\d+$| with data set ", re.DOTALL)
GENERATED_FILE = "oddout-fuzz"  # stands for a file in the ids of generated programs
COMPARED_PROGRAM = "compare::program"  # the passing result of `oddout compare`
_DIGITS = "0123456789"


def function_of(test: str, numbered: Collection[str] = ()) -> str:
    """The id without its case. `numbered` comes from `numbered_functions`."""
    function, bracket, _ = test.partition("[")
    if (not bracket or "=" in function or "(" in function) and (found := _CASE.search(test)):
        function = function[: found.start()]
    if numbered and (stem := function.rstrip(_DIGITS)) in numbered:
        return stem
    return function or test


def is_generated(test: str) -> bool:
    """Whether it is a program of `oddout fuzz`, which a run with another seed does not repeat."""
    return "::generated_program[" in test


def generated_test(program: str) -> str:
    return f"{GENERATED_FILE}::generated_program[{program}]"


def program_name(test: str) -> str:
    """What `oddout fuzz --program` calls a generated program."""
    return test.partition("[")[2].removesuffix("]")


def program_of(test: str) -> tuple[int, int]:
    """The seed and the number in a generated program's id."""
    seed, _, number = program_name(test).partition("-")
    return int(seed), int(number)


def without_parameters(test: str) -> str:
    """The id without pytest's `[parameters]`, which is all that a pattern may leave off its end."""
    return test.partition("[")[0]


def numbered_functions(tests: Iterable[str]) -> frozenset[str]:
    """absl's parameterized tests are methods that count from 0: testSvd0, testSvd1 and so on."""
    firsts = (function_of(t) for t in tests if (t[-1] == "0" or t[-1] == ")") and "::" in t)
    return frozenset(
        first[:-1] for first in firsts if re.search(r"(?:^|[.:])[A-Z]\w*::test\w*[A-Za-z]0$", first)
    )


def dotted(test: str) -> str:
    """One spelling for pytest's node id and for the classname and name in its JUnit file."""
    path, bracket, case = test.partition("[")
    path = path.replace(".py::", ".").removesuffix(".py").replace("::", ".").replace("/", ".")
    return path + bracket + case


def short_name(test: str) -> str:
    path, bracket, case = test.partition("[")
    return path.rpartition("::")[2] + bracket + case


def node_id(test: str) -> str:
    """pytest's id for a test from its JUnit file, taking capitalised parts to be classes."""
    path, bracket, case = test.partition("[")
    if ".py::" in path or path.endswith(".py"):
        return test
    parts = path.replace("::", ".").split(".")
    names = range(1, len(parts) - ("::" in path))
    split = next((at for at in names if parts[at][:1].isupper()), len(parts) - ("::" in path))
    return "::".join(["/".join(parts[:split]) + ".py", *parts[split:]]) + bracket + case


def natural_order(text: str) -> list[str | tuple[int, str]]:
    """A sort key under which 33 comes before 1024."""
    parts = re.split(r"([0-9]+)", text)
    return [(len(part), part) if at % 2 else part for at, part in enumerate(parts)]


def listed(names: Sequence[str], conjunction: str = "and", most: int = 8) -> str:
    """Names as in a sentence: "cpu, cuda and rocm"."""
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    if conjunction and names[1:]:
        return f"{', '.join(names[:-1])} {conjunction} {names[-1]}"
    return ", ".join(names)


def family(test: str) -> str:
    """The function of a test that is seen alone. If it is numbered, a case 0 is taken to exist."""
    return function_of(test, numbered_functions([re.sub(r"\d+$", "0", test)]))
