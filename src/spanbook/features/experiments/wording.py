"""How the terminal and the pages write an experiment's figures."""

from spanbook.features.experiments.summary import ExperimentFigures
from spanbook.features.shared import formatting
from spanbook.features.stats.wording import passed_of, score_in_brief

COLUMNS = ("Cases", "Attempts", "Passed", "Cost", "Median time")


def cells(figures: ExperimentFigures) -> list[str]:
    counts = (formatting.count(each) for each in (figures.cases, figures.attempts))
    cost = formatting.cost(figures.cost, figures.tokens)
    return [*counts, passed_of(figures.success), cost, formatting.duration(figures.latency_ms.p50)]


def scores(figures: ExperimentFigures) -> str:
    return " · ".join(f"{name} {score_in_brief(summary)}" for name, summary in figures.scores.items())
