"""Say why a run is suspect, in words that a person can check against the runs."""

from collections import Counter

from spanbook.analysis.actions import FAILED
from spanbook.features.triage.agreement import Task
from spanbook.features.triage.candidates import TELLING_FINDINGS
from spanbook.features.triage.ranker import AT_LEAST, END, START, Trait
from spanbook.features.triage.ranking import EVIDENCE, Assessment, Comparison, Ranking, fold_of
from spanbook.features.triage.side_effects import tool_of
from spanbook.features.triage.writes import Difference, adds_only_arguments
from spanbook.model.wording import counted, listed

# Evidence that adds less than this to the log-odds goes unsaid, unless there is no other.
_WORTH_SAYING = 0.4


def basis_of(assessed: Assessment) -> str | None:
    """Name the evidence that moved a suspicion most."""
    if assessed.suspicion is None:
        return None
    strengths = dict(zip(EVIDENCE, map(abs, assessed.evidence), strict=True))
    if assessed.task is None:
        del strengths["agreement"]
    basis = max(strengths, key=strengths.__getitem__)
    is_judged_task = assessed.task is not None and assessed.task.has_other_passing(assessed.run)
    return "passing_run" if basis == "agreement" and is_judged_task else basis


def explain(ranking: Ranking, assessed: Assessment, comparison: Comparison | None, arguments: str | None) -> str:
    """Give the reasons. `arguments` says how those of the first action that differs do so, if content shows that."""
    said = []
    if assessed.task is not None:
        said.append(_beside_others(assessed.task, assessed, comparison, arguments))
    added = dict(zip(EVIDENCE, assessed.evidence, strict=False))
    said += _signs(assessed)
    if added.get("ranker", 0) >= _WORTH_SAYING:
        said += _like_failures(ranking, assessed)
    if added.get("length", 0) >= _WORTH_SAYING:
        said.append(f"At {counted(assessed.run.length, 'action')}, it is long for this agent.")
    return " ".join(said) or "No other run has its task, and nothing in it stands out."


def _beside_others(task: Task, assessed: Assessment, comparison: Comparison | None, arguments: str | None) -> str:
    others, alike = task.size - 1, len(task.runs[assessed.effect]) - 1
    passes, failures = task.verdicts_on_the_same(assessed.run, assessed.effect)
    if comparison is None or comparison.effect == assessed.effect:
        same = "made the same writes" if assessed.effect else "made no write either"
        verdicts = f", of which {passes:,} passed and {failures:,} failed" if passes or failures else ""
        return f"{_some_of(alike, others)} {same}{verdicts}."
    assert comparison.difference is not None
    if comparison.other.verdict == "pass":
        who = "A passing run of this task"
    else:
        who = _some_of(len(task.runs[comparison.effect]), others)
    return f"{who} {_contrast(assessed, comparison, comparison.difference, arguments)}."


def _some_of(some: int, others: int) -> str:
    return "The other run of this task" if some == others == 1 else f"{some:,} of {counted(others, 'other run')}"


def _contrast(assessed: Assessment, comparison: Comparison, difference: Difference, arguments: str | None) -> str:
    tool, expected = difference.tool, difference.expected
    if difference.kind == "wrong_arguments":
        odd = (write for write in assessed.effect if write[0] == tool and write not in comparison.effect)
        may_be_default = expected is not None and any(adds_only_arguments(write, expected) for write in odd)
        doubt = " (one run left out an argument, which may be only a default)" if may_be_default else ""
        return f"called {tool} with {arguments or 'other arguments'}{doubt}"
    own, theirs = (sum(name == tool for name, _ in effect) for effect in (assessed.effect, comparison.effect))
    if own and theirs:
        return f"made {counted(theirs, 'call')} of {tool}; this one made {own:,}"
    if difference.kind == "missing_write":
        return f"called {tool}; " + (
            "in this one that failed" if tool in assessed.failed_writes else "this one did not"
        )
    return f"called {expected[0]}; this one called {tool}" if expected else f"did not call {tool}; this one did"


def _signs(assessed: Assessment) -> list[str]:
    said = []
    if codes := [code for code in assessed.run.codes if code in TELLING_FINDINGS]:
        said.append(f"Its findings include {listed(codes)}.")
    if assessed.failed_writes:
        said.append(f"A write failed: {listed(list(Counter(assessed.failed_writes)))}.")
    if assessed.run.repeated_calls:
        said.append(f"It repeated {counted(assessed.run.repeated_calls, 'call')}.")
    return said


def _like_failures(ranking: Ranking, assessed: Assessment) -> list[str]:
    learnt, fold = ranking.learnt[assessed.run.agent], fold_of(assessed.run)
    trait = learnt.rankers[fold].worst_trait(assessed.run)
    failed, judged = learnt.training.failures_with(trait, without=fold)
    if not judged:
        return []
    return [f"It {_in_words(trait)}; of {counted(judged, 'judged run')} like that, {failed:,} failed."]


def _in_words(trait: Trait) -> str:
    if isinstance(trait, str):
        return f"called {_call(trait)}"
    if len(trait) == 3:
        name, sign, value = trait
        return f"made {value} or more {name}" if sign == AT_LEAST else f"has the {name} {value or 'unknown'}"
    first, second = trait
    if first == START:
        return "called no tool" if second == END else f"began with {_call(second)}"
    return f"ended with {_call(first)}" if second == END else f"called {_call(first)} and then {_call(second)}"


def _call(line: str) -> str:
    return tool_of(line) + (" (which failed)" if line[1] == FAILED else "")
