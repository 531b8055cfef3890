"""The manual's pages, and the examples in them."""

import re
from pathlib import Path

PROJECT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in PROJECT.glob("docs/*.md"))]


def text_of(page):
    return (PROJECT / page).read_text()


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", text_of(page), re.DOTALL)
