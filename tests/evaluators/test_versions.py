"""A function's version follows the code that it may use, and no other in its file."""

from pathlib import Path

import pytest

from spanbook.features.evaluators.loading import load_evaluators

SOURCE = """
import re
from math import floor as whole
PROMPT = "Be brief."
LIMITS = {}
LIMITS["words"] = 20

def answer(question):
    return re.sub("a", "b", PROMPT + question)

def _words(text):
    return whole(len(re.findall("[a-z]+", text)))

def short(output):
    return _words(output) < LIMITS["words"]
"""


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("Be brief.", "Be kind.", True),
        ("PROMPT + question", "question", True),
        ("import re", "import re\nimport os", True),
        (" < ", " <= ", False),
        ("[a-z]+", "[a-z0-9]+", False),
        ("= 20", "= 30", False),
        ("floor", "ceil", False),
    ],
)
def test_an_edit_changes_the_version_only_if_it_can_change_a_result(old, new, is_same):
    versions = []
    for source in (SOURCE, SOURCE.replace(old, new)):
        Path("agent.py").write_text(source)
        versions.append(load_evaluators("agent.py:short")[0].version)
    assert (versions[0] == versions[1]) == is_same
