"""Break each detector, integrity check and scrub rule in turn, and see that a test of its own fails: `make mutants`."""

import re
import sys
from pathlib import Path

import pytest
from _pytest.runner import runtestprotocol

from spanbook.analysis import integrity, run
from spanbook.analysis.findings import catalog
from spanbook.privacy import api_keys, rules, scrub

TESTS = Path(__file__).parent
FINDINGS = [
    "analysis/test_findings.py",
    "sources/test_files.py::test_a_bad_span_marks_its_run_until_a_mended_file_is_imported",
]
INTEGRITY = ["analysis/test_integrity.py"]
SCRUBBING = ["privacy/test_scrub.py", "privacy/test_named_secrets.py", "privacy/test_key_shapes.py"]
IN_TEXT = ["privacy/test_secrets_in_text.py"]
# Where the name of a mutant's own test does not hold the mutant's.
OWN_TESTS = {"unreadable_source": "a_bad_span_marks_its_run", "credential 5": "they_are_scrubbed"}


def mutants():
    """Each is a name, the tests to run, and an attribute with its broken value."""
    for code, detector in catalog.BY_CODE.items():
        yield code, FINDINGS, (catalog, "DETECTORS", [each for each in catalog.DETECTORS if each is not detector])
    for code in dict.fromkeys(re.findall(r'Problem\(\s*"(\w+)"', Path(integrity.__file__).read_text())):
        yield code, INTEGRITY, (run, "find_problems", without_problem(code))
    for rule in rules.RULES:
        namesakes = [each for each in rules.RULES if each.name == rule.name]
        name = rule.name if len(namesakes) == 1 else f"{rule.name} {namesakes.index(rule) + 1}"
        yield name, SCRUBBING + IN_TEXT, (scrub, "RULES", [each for each in rules.RULES if each is not rule])
    for prefix in api_keys.SHAPES:
        others = {each: shape for each, shape in api_keys.SHAPES.items() if each != prefix}
        yield prefix, SCRUBBING[2:], (api_keys, "SHAPES", others)
    for table in ("_SECRET_KEY_WORDS", "_SECRET_KEY_ENDINGS"):
        words = getattr(rules, table)
        for word in sorted(words):
            yield word, SCRUBBING[2:], (rules, table, type(words)(each for each in words if each != word))
    for name in rules._IDENTITY_KEY_ENDINGS:
        yield name, SCRUBBING[2:], (rules, "_IDENTITY_KEY_ENDINGS", rules._IDENTITY_KEY_ENDINGS | {name: ()})


def without_problem(code):
    return lambda *arguments: [each for each in integrity.find_problems(*arguments) if each.code != code]


def is_own(name, item):
    """By its name and the text of its case."""
    case = getattr(item, "callspec", None)
    about = item.name + " ".join(each for each in (case.params.values() if case else ()) if isinstance(each, str))
    if "identity" in item.name:
        about += item.module.IDENTITY_NAMES[case.params["name"]] if case else ""
    return letters(OWN_TESTS.get(name, name.split()[0])) in letters(about)


def letters(text):
    return re.sub(r"[^a-z0-9]", "", text.lower())


def fails(item):
    return any(report.failed for report in runtestprotocol(item, log=False))


class Mutating:
    survivors = 0

    def pytest_runtestloop(self, session):
        # A property test that fails spends its time on shrinking.
        items = [item for item in session.items if not hasattr(item.function, "hypothesis")]
        assert not any(map(fails, items)), "a test fails with nothing broken"
        count = 0
        for name, tests, change in mutants():
            own = [
                item
                for item in items
                if item.nodeid.removeprefix("tests/").startswith(tuple(tests)) and is_own(name, item)
            ]
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(*change)
                scrub._rule_for_key.cache_clear()
                scrub._rules_for.cache_clear()
                killer = next(filter(fails, own), None)
            count, self.survivors = count + 1, self.survivors + (killer is None)
            print(f"{name:<20} {killer.name[:95] if killer else 'SURVIVED'}")
        print(f"{self.survivors} of {count} survived")
        return True


if __name__ == "__main__":
    paths = [str(TESTS / each) for each in FINDINGS + INTEGRITY + SCRUBBING + IN_TEXT]
    code = pytest.main(["-q", "-s", "--slow", "--tb=line", *paths], [mutating := Mutating()])
    sys.exit(code or bool(mutating.survivors))
