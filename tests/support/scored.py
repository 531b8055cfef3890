"""Releases whose runs have verdicts and scores."""

from msgspec import structs

from spanbook.model.records import Evaluation, Score, make_score
from spanbook.settings import Settings
from spanbook.storage.store import Store
from support.spans import T0, hex_id, root


def run_id(release, number):
    return hex_id(f"{release} {number}", 16)


def scored_release(release, runs, *, version=None):
    """Each run is a dict of its `scenario`, `slice`, `verdict` and scores. An exception is an evaluator's error."""
    records = []
    for number, given in enumerate(map(dict, runs)):
        run, at = run_id(release, number), number * 1000
        labels = {"scenario": f"case{number}"} | {
            n: given.pop(n) for n in ("scenario", "slice", "verdict") if n in given
        }
        records.append(root(at, at + 100, trace=run, resource={"service.version": release}, **labels))
        for name, value in given.items():
            if isinstance(value, Exception):
                records.append(Score(run, name, T0, evaluation=Evaluation(version, error=str(value))))
            else:
                evaluation = version and Evaluation(version)
                records.append(structs.replace(make_score(run, name, value, T0), evaluation=evaluation))
    return records


def attempts(cases):
    """Runs from each case's verdicts, such as {"a": "ppf"}."""
    verdicts = {"p": "pass", "f": "fail"}
    return [{"scenario": case, "verdict": verdicts[each]} for case, letters in cases.items() for each in letters]


def store_releases(home, version=None, **releases):
    records = [each for name, runs in releases.items() for each in scored_release(name, runs, version=version)]
    (store := Store(Settings(home=str(home)))).add(records)
    return store
