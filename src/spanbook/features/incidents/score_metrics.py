"""The commonest scores, as metrics of which more is worse."""

from spanbook.features.incidents.metrics import OUTCOMES, Metric
from spanbook.features.incidents.traffic import Traffic
from spanbook.features.releases.score_directions import of_label, of_number
from spanbook.features.shared.scores import MOST_LABELS, is_note
from spanbook.storage.schema import literal

_MOST_SCORES = 12
_LEAST_RISE = 0.1


def score_metrics(traffic: Traffic) -> list[Metric]:
    """Make a rate of each number and label. One whose name does not say which way is better is watched both ways."""
    if not traffic.has_scores():
        return []
    found = traffic.ask(f"""SELECT score, min(value), max(value), count(DISTINCT label) FROM {traffic.source("scores")}
        GROUP BY score ORDER BY count(*) DESC, score LIMIT {_MOST_SCORES}""")
    metrics = []
    for name, least, most, kinds in found:
        own, labels = f"score = {literal(name)}", []
        if 0 < kinds <= MOST_LABELS and not is_note(name):
            sql = f"SELECT DISTINCT label FROM scores WHERE name = {literal(name)} AND label IS NOT NULL ORDER BY label"
            labels = [label for (label,) in traffic.ask(f"{sql} LIMIT {MOST_LABELS}")]
        if least is not None and least < most:
            metrics += _both_ways(name, own, "value", (least, most), of_number(name, labels, {}).better)
            continue
        for label in labels:
            better = of_label(name, label, {}).better or "lower"
            metrics += _both_ways(f"{name}={label}", own, f"(label = {literal(label)})::INT", (0, 1), better)
    return metrics


def _both_ways(name: str, own: str, value: str, ends: tuple[float, float], better: str | None) -> list[Metric]:
    scales = {"lower": [ends], "higher": [ends[::-1]], None: [ends, ends[::-1]]}.get(better, [])
    return [
        Metric(
            "score",
            "scores",
            f"CASE WHEN {own} THEN ({value} - ({best:.17e})) / ({worst - best:.17e}) END",
            _LEAST_RISE,
            chosen=name,
            effects=OUTCOMES,
            scale=(best, worst),
        )
        for best, worst in scales
    ]
