"""Which of the model, the prompt and the versioned components differ between the sides."""

from collections import Counter

import numpy as np
from msgspec import Struct

from spanbook.analysis.rows import PROMPT_MARKS
from spanbook.model import attrs
from spanbook.queries.releases.sample import Runs, Texts


class Relabelling(Struct, frozen=True):
    """The commonest value of a label that the new runs lost, and the one that they gained."""

    before: str
    after: str


def relabelled(runs: Runs) -> dict[str, Relabelling]:
    """The factors and versioned components whose label differs between the sides."""
    columns = [("model", runs.labels["model"]), ("model", runs.labels["models"]), ("prompt", runs.labels["prompt_id"])]
    for name, values in runs.attributes.items():
        if name.startswith(attrs.VERSION_PREFIX):
            columns.append((name.removeprefix(attrs.VERSION_PREFIX), values))
        elif name in PROMPT_MARKS:
            columns.append(("prompt", values))
    changes = [(factor, change) for factor, values in columns if (change := _relabelling(values, runs))]
    return dict(reversed(changes))


def _relabelling(values: Texts, runs: Runs) -> Relabelling | None:
    before, after = (Counter(values[side & (values != "")]) for side in (~runs.is_new, runs.is_new))
    if not before or not after:
        return None
    pooled = before + after
    # Values that hardly recur, like a system text that holds the time, are all one value: "various".
    rare = {value for value, count in pooled.items() if count == 1} if len(pooled) > 2 else set()
    sizes = before.total(), after.total()
    gains = Counter[str]()
    for value in pooled:
        gains["various" if value in rare else value] += after[value] * sizes[0] - before[value] * sizes[1]
    moved = sum(gain for gain in gains.values() if gain > 0) / (sizes[0] * sizes[1])
    # Sampling alone moves about this much among so many values.
    chance = 0.4 * np.sqrt(len(gains) * (1 / sizes[0] + 1 / sizes[1]))
    if moved < 1 and moved < max(0.15, 2.5 * chance):
        return None
    ranked = gains.most_common()
    return Relabelling(ranked[-1][0].replace("\n", " + "), ranked[0][0].replace("\n", " + "))
