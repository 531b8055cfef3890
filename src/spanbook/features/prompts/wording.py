"""The sentences about a prompt that the terminal and the page share."""

from typing import TYPE_CHECKING

from spanbook.features.shared import formatting
from spanbook.model.wording import counted, listed, shortened

if TYPE_CHECKING:
    from spanbook.features.prompts.history import Prompt

NONE_FOUND = "No system prompt was found"


def owner(prompt: "Prompt") -> str:
    names = " / ".join(dict.fromkeys(filter(None, (prompt.service, prompt.agent))))
    return f"{names}, release {shortened(listed(prompt.releases), 80)}" if prompt.releases else names


def figures(prompt: "Prompt") -> str:
    success = prompt.success
    judged = "no verdicts" if success.rate is None else f"{success.passed:,} of {success.judged:,} passed"
    cost = f"{formatting.at_least(prompt.cost_per_run_usd, prompt.tokens)} a run"
    known_cost = "cost unknown" if prompt.cost_per_run_usd is None else cost
    return " · ".join(
        (counted(prompt.runs, "run"), judged, known_cost, f"median {formatting.duration(prompt.median_ms)}")
    )


def remarks(prompt: "Prompt") -> list[str]:
    said = []
    if prompt.variants > 1:
        how = (
            "differ only where … stands" if prompt.text is not None else "each ran rarely, as when a date is filled in"
        )
        said.append(f"It stands for {prompt.variants:,} texts, which {how}.")
    if prompt.text is None and prompt.bytes is not None:
        said.append(f"Its text was not kept. With the tools' definitions it has {counted(prompt.bytes, 'byte')}.")
    if prompt.previous is not None:
        change = prompt.bytes_added if prompt.change is None else None
        size = f", and has {counted(abs(change), 'byte')} {'more' if change > 0 else 'fewer'}" if change else ""
        said.append(f"It follows {prompt.previous}{size}.")
    return said
