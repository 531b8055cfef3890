"""Which quiet runs lose their detail to sampling. Their totals have been counted by then."""

from spanbook.model.sampling import is_sampled
from spanbook.settings import Settings, age_ns
from spanbook.store.snapshot import Snapshot, one_of

_SLOW_RANK = 0.99
_NOTABLE = """
    stop_reason != 'done' OR verdict IS NOT DISTINCT FROM 'fail' OR NOT complete
    OR llm_errors + tool_errors + tool_first_errors + approvals + guard_triggers > 0
    OR contains(findings::VARCHAR, '"severity":"high"')
    OR run IN (SELECT run FROM spans WHERE status = 'error')
    OR run IN (SELECT run FROM logs WHERE level IN ('ERROR', 'FATAL'))
"""


def sampled_out(snapshot: Snapshot, settings: Settings, quiet: str) -> dict[str, str]:
    """Those of the runs that meet the condition `quiet` whose detail is to go, each with `head` or `tail`."""

    def runs(condition: str) -> list[str]:
        return [run for (run,) in snapshot.rows(f"SELECT run FROM traces WHERE {condition} AND {quiet}")]

    reasons = {}
    if settings.tail_sample < 1:
        named = f"coalesce({one_of('release', settings.tail_releases)}, false)"
        ordinary = runs(f"detail = 'kept' AND NOT ({_NOTABLE} OR {named} OR {_slow(settings)})")
        reasons = {run: "tail" for run in ordinary if not is_sampled(run, settings.tail_sample)}
    if settings.head_sample < 1:
        reasons |= {run: "head" for run in runs("detail = 'kept'") if not is_sampled(run, settings.head_sample)}
    return reasons | dict.fromkeys(runs("detail = 'bare'"), "head")


def _slow(settings: Settings) -> str:
    if settings.tail_slow is not None:
        return f"coalesce(duration_ns, 0) >= {min(age_ns(settings.tail_slow) or 0, 2**62)}"
    # Summaries outlive detail, so earlier sampling does not move the percentile.
    usual = f"SELECT name, quantile_disc(duration_ns, {_SLOW_RANK}) AS usual_ns FROM traces GROUP BY name"
    return f"run IN (SELECT run FROM traces JOIN ({usual}) AS usual USING (name) WHERE duration_ns > usual_ns)"
