"""Prints the history of system prompts."""

from spanbook.features.conversations.terminal import show_text_changes
from spanbook.features.prompts import wording
from spanbook.features.prompts.history import PromptHistory
from spanbook.features.shared.lookup import short_id
from spanbook.features.shared.terminal import Screen
from spanbook.model.wording import shortened


def show_prompts(screen: Screen, result: PromptHistory) -> None:
    if not result.prompts:
        screen.line(f"{wording.NONE_FOUND}.")
    for prompt in result.prompts:
        period = f"{screen.time(prompt.first_run, 'minutes')} to {screen.time(prompt.last_run, 'minutes')}"
        screen.line((prompt.id, "bold"), f"  {wording.owner(prompt)}  ", (period, "dim"))
        screen.line(f"  {wording.figures(prompt)}", (f" · latest {short_id(prompt.example)}", "dim"))
        for remark in wording.remarks(prompt):
            screen.line(f"  {remark}")
        if prompt.change is not None:
            show_text_changes(screen, [prompt.change])
        elif prompt.text is not None:
            screen.line((f"  {shortened(' '.join(prompt.text.split()), 200)}", "dim"))
        screen.line()
    screen.notes(result.notes)
