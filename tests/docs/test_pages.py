"""The manual is whole: nothing is left out of it, and its links lead somewhere."""

import re

import pytest
from support.manual import PAGES, PROJECT, text_of

from spanbook.analysis.findings.catalog import BY_CODE
from spanbook.interfaces.cli.main import build_parser


def links(page):
    return [each for each in re.findall(r"\]\(([^)\s]+)\)", text_of(page)) if not each.startswith("http")]


def anchors(text):
    return [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", text)]


@pytest.mark.parametrize("page", PAGES)
def test_each_link_leads_to_a_file_and_a_heading(page):
    for link in links(page):
        name, _, anchor = link.partition("#")
        target = (PROJECT / page).parent / name if name else PROJECT / page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target.read_text()), link


def test_the_readme_links_to_every_page():
    assert set(PAGES[1:]) - {link.partition("#")[0] for link in links("README.md")} == set()


def test_every_command_and_finding_is_in_the_manual():
    commands = re.findall(r"^    (\w+) ", build_parser().format_help(), re.MULTILINE)
    manual = "".join(text_of(page) for page in PAGES if "reference" not in page).replace("`spanbook ", "`")
    assert "digest" in commands
    assert [name for name in commands if f"`{name}" not in manual and f"spanbook {name}" not in manual] == []
    assert [code for code in BY_CODE if f"| `{code}` |" not in text_of("docs/findings.md")] == []
