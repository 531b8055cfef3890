"""Group the uses of prompts into versions, and find the version that each one replaced."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import TypeVar

from spanbook.features.prompts.uses import Use
from spanbook.features.prompts.variables import FILLINGS_OF_A_VARIABLE, blank_variables

K = TypeVar("K", bound=Hashable)

# Without its text, a prompt that has at most this share of a release's uses may be a filled-in template.
_RARE_SHARE = 0.05
# The share of their words that two prompts have in common if one is an edit of the other.
_ALIKE = 0.5
_MOST_CANDIDATES = 200


class Version:
    def __init__(self, uses: list[Use], text: str | None, place: int) -> None:
        self.uses, self.text = uses, text
        # How many other prompts a run had used before it, the first time. That tells a run's agents apart.
        self.place = place
        self.runs = {use.run["run"]: use.run for use in uses}
        self.releases = list(dict.fromkeys(filter(None, (run["release"] for run in self.runs.values()))))

    @property
    def id(self) -> str:
        return self.uses[0].fingerprint.rpartition(":")[2][:8]

    @cached_property
    def words(self) -> set[str]:
        return set(re.findall(r"\w+", self.text or ""))


def agent_of(use: Use) -> tuple[str | None, str]:
    return use.run["service"], use.run["name"]


def find_versions(uses: list[Use], texts: dict[str, str], exact: bool) -> list[Version]:
    """Group uses, which are in order of time. The versions are in order of their first use."""
    keys: dict[int, tuple[str | None, Hashable]] = {}
    for release in _grouped(uses, lambda use: (agent_of(use), use.run["release"])).values():
        kept = {texts[use.fingerprint] for use in release if use.fingerprint in texts}
        templates = {text: text for text in kept} if exact else blank_variables(kept)
        rare = set() if exact else _rare([use for use in release if use.fingerprint not in texts])
        for use in release:
            if use.fingerprint in texts:
                keys[id(use)] = templates[texts[use.fingerprint]], None
            else:
                keys[id(use)] = None, (use.run["release"],) if use.fingerprint in rare else use.fingerprint
    seen: dict[str, list[Hashable]] = defaultdict(list)
    for use in uses:
        if keys[id(use)] not in (earlier := seen[use.run["run"]]):
            earlier.append(keys[id(use)])
    grouped = _grouped(uses, lambda use: (agent_of(use), keys[id(use)]))
    return [Version(each, key[0], seen[each[0].run["run"]].index(key)) for (_, key), each in grouped.items()]


def predecessor(version: Version, earlier: list[Version]) -> Version | None:
    """Find the version that this one replaced. One that shares a run with it is another agent's."""
    agent = agent_of(version.uses[0])
    candidates = [each for each in earlier if agent_of(each.uses[0]) == agent][-_MOST_CANDIDATES:]
    candidates = [each for each in reversed(candidates) if each.runs.keys().isdisjoint(version.runs)]
    edited = (each for each in candidates if _are_alike(each, version))
    rewritten = (each for each in candidates if each.place == version.place and _gave_way(each, version))
    return next(edited, None) or next(rewritten, None)


def _are_alike(old: Version, new: Version) -> bool:
    return bool(old.words and new.words) and len(old.words & new.words) >= _ALIKE * len(old.words | new.words)


def _gave_way(old: Version, new: Version) -> bool:
    is_other_release = bool(old.releases and new.releases) and set(old.releases).isdisjoint(new.releases)
    return is_other_release or old.uses[-1].start_ns < new.uses[0].start_ns


def _rare(uses: list[Use]) -> set[str]:
    """Find the fingerprints that are probably one template's, if there are enough of them to say so."""
    counts = Counter(use.fingerprint for use in uses)
    rare = {fingerprint for fingerprint, count in counts.items() if count <= max(1, _RARE_SHARE * len(uses))}
    return rare if len(rare) >= FILLINGS_OF_A_VARIABLE else set()


def _grouped(uses: Iterable[Use], key: Callable[[Use], K]) -> dict[K, list[Use]]:
    groups = defaultdict(list)
    for use in uses:
        groups[key(use)].append(use)
    return groups
