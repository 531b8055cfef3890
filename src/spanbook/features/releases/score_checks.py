"""What keeps a limit on a score from passing, beyond the score's value."""

from spanbook.features.shared.filters import RunFilter
from spanbook.features.shared.scores import EVALUATOR_VERSION, evaluator_errors, latest_scores, score_names
from spanbook.model.wording import counted, did_you_mean, listed
from spanbook.storage.snapshot import Snapshot

# The runs that an evaluator failed on may be just the bad ones.
_MOST_ERRORS = 0.2


def doubt_about_score(
    snapshot: Snapshot, name: str, scored: int, scope: RunFilter, baseline: RunFilter | None
) -> str | None:
    """Say why the `scored` runs of this scope do not settle a limit, if they do not."""
    errors = evaluator_errors(snapshot, scope.metrics_sql()).get(name, 0)
    if errors > _MOST_ERRORS * (errors + scored):
        return f"its evaluator failed on {errors:,} of {counted(errors + scored, 'run')}"
    if not scored:
        advice = did_you_mean(name, set(score_names(snapshot)) - {name}, form="{}")
        return f"no run has the score {name}" + (f"; {advice}" if advice else "")
    if baseline is not None:
        before, after = (_versions(snapshot, name, each) for each in (baseline, scope))
        if before != after:
            was, now = (listed(each) or "none" for each in (before, after))
            return f"its evaluator has version {was} in {baseline.release}, and {now} here; evaluate both with one"
    return None


def _versions(snapshot: Snapshot, name: str, where: RunFilter) -> list[str]:
    condition, parameters = where.metrics_sql()
    sql = f"""SELECT DISTINCT {EVALUATOR_VERSION} FROM ({latest_scores("name = $versioned")}) AS latest
        WHERE run IN (SELECT run FROM runs WHERE {condition})"""
    return sorted(version for (version,) in snapshot.rows(sql, parameters | {"versioned": name}) if version)
