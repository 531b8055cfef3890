"""What changed in the prompt between two releases, read from one run of each."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from spanbook.features.conversations.reading import read_runs
from spanbook.features.conversations.text_changes import TextChange, text_change, texts_by_span
from spanbook.features.releases.cohorts import Cohort
from spanbook.features.releases.labels import relabelled
from spanbook.features.releases.sample import Flags
from spanbook.features.shared.content_reads import note_reads
from spanbook.features.shared.lookup import find_run, short_id
from spanbook.storage.snapshot import Snapshot

# Text may have been kept for only some runs, so this many of each side are tried.
_MOST_TRIED = 20
_INSTRUCTIONS = ("system prompt", "tools")


def prompt_changes(snapshot: Snapshot, cohorts: Iterable[Cohort]) -> list[TextChange]:
    """Compare the prompts of the first cohort in which they changed. Empty unless both sides kept their text."""
    cohort = next((each for each in cohorts if "prompt" in relabelled(each)), None)
    if cohort is None or not snapshot.content.has_any():
        return []
    strata, is_new = cohort.design.strata, cohort.runs.is_new
    on_both_sides = np.isin(strata, np.intersect1d(strata[is_new], strata[~is_new]))
    before, after = (_read(snapshot, _typical(cohort, side, on_both_sides)) for side in (~is_new, is_new))
    if not (before and after):
        return []
    stratum_of = dict(zip(cohort.runs.labels["run"], strata, strict=True))
    alike = ((old, new) for new in after for old in before if stratum_of[old] == stratum_of[new])
    old_run, new_run = next(alike, (next(iter(before)), next(iter(after))))
    old, new = before[old_run], after[new_run]
    fields = [field for field in _INSTRUCTIONS if old.get(field) != new.get(field)]
    # A template may fill the user's message. Only runs of one scenario were asked the same.
    if not fields and cohort.paired and stratum_of[old_run] == stratum_of[new_run]:
        fields = ["prompt"] if old.get("prompt") != new.get("prompt") else []
    note_reads(snapshot, (old_run, new_run) if fields else ())
    place = f"{short_id(old_run)} → {short_id(new_run)}"
    return [text_change(place, field, old.get(field, ""), new.get(field, "")) for field in fields]


def _typical(cohort: Cohort, side: Flags, preferred: Flags) -> list[str]:
    """List runs of one side, first those with the prompt that is commonest there and rarest on the other."""
    labels = cohort.runs.labels
    here, there = Counter(labels["prompt_id"][side]), Counter(labels["prompt_id"][~side])
    lead = {each: count / here.total() - there[each] / max(there.total(), 1) for each, count in here.items()}
    rows = sorted(
        np.flatnonzero(side),
        key=lambda row: (-lead[labels["prompt_id"][row]], not preferred[row], cohort.design.strata[row]),
    )
    return [labels["run"][row] for row in rows[:_MOST_TRIED]]


def _read(snapshot: Snapshot, run_ids: list[str]) -> dict[str, dict[str, str]]:
    """Read the instructions and the first prompt of those of the runs that have text."""
    rows = [find_run(snapshot, run_id).row for run_id in run_ids]
    found = {}
    for text in read_runs(snapshot, rows, None):
        spans = texts_by_span(text).values()
        said = {field: "\n\n".join(each[field] for each in spans if field in each) for field in _INSTRUCTIONS}
        found[text.row.run] = said | {"prompt": next((each["prompt"] for each in spans if "prompt" in each), "")}
    return found
