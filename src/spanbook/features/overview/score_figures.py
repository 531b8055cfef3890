"""The scores of the overview's periods, releases and slices."""

from collections import defaultdict
from typing import Any

from spanbook.features.shared.labels import Condition
from spanbook.features.shared.scores import SCORE_FIGURES, SCORE_KEYS, latest_scores, summarise_scores
from spanbook.storage.snapshot import Snapshot


def add_scores(snapshot: Snapshot, runs: Condition, groups: list[dict[str, Any]]) -> None:
    """Give each group its `scores`. `runs` is a relation whose column `key` says which group a run is in."""
    source, parameters = runs
    keys = ", ".join(("key", *SCORE_KEYS))
    sql = f"""SELECT {keys}, {SCORE_FIGURES} FROM ({latest_scores()}) AS latest
        JOIN (SELECT run, key FROM {source} AS grouped) AS chosen USING (run) GROUP BY {keys}"""
    by_key = defaultdict(list)
    for row in snapshot.dicts(sql, parameters) if snapshot.most_rows("scores") else ():
        by_key[row["key"]].append(row)
    for group in groups:
        group["scores"] = summarise_scores(by_key[group["key"]], group["runs"])
