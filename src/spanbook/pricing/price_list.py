"""The bundled prices. Loading them takes longer than a small ingest, so a store keeps what it has looked up."""

import os
from contextlib import suppress
from functools import cached_property
from hashlib import blake2b
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from spanbook.pricing.rates import Rates
from spanbook.version import __version__

if TYPE_CHECKING:
    from spanbook.pricing.bundled import BundledModel

_KEPT_MODELS = 200
_KEPT_PERIODS = 32

# The provider, the model and the route.
Name = tuple[str | None, str, str | None]


class ListedModel(Struct):
    version: str
    context_window: int | None
    # How long a price is sure to hold.
    period_ns: int
    # Why a call may have cost something else.
    doubt: str | None
    # What a regional endpoint charges, against the listed price.
    regional_percent: int | None
    # By period, and then by service tier.
    tiers: dict[int, dict[str, list[tuple[int, Rates]]]] = {}


class _Excerpt(Struct):
    stamp: str
    # By a hash of the name, which could be that of a forgotten run. None for a model that is not listed.
    models: dict[str, ListedModel | None] = {}


class PriceList:
    """Looks up models and their rates. `kept` is what `news` returned in an earlier process."""

    def __init__(self, kept: bytes = b"") -> None:
        self._kept = kept
        self._found: dict[Name, ListedModel | None] = {}
        self._has_new_lookups = False

    def find(self, name: Name) -> ListedModel | None:
        if name not in self._found:
            key, models = blake2b(ascii(name).encode(), digest_size=12).hexdigest(), self._excerpt.models
            if key not in models:
                model = self._look_up(name)
                models[key] = None if model is None else _listed(model)
            self._found[name] = models[key]
        return self._found[name]

    def rates(self, name: Name, time_ns: int, service_tier: str | None, prompt: int) -> Rates | None:
        """The rates in force for one call. None also if the list says that it is free, which a hosted model is not."""
        if (model := self.find(name)) is None:
            return None
        by_service = model.tiers.setdefault(period := time_ns // model.period_ns, {})
        if (tiers := by_service.get(service_tier or "")) is None:
            bundled = self._look_up(name)
            tiers = by_service[service_tier or ""] = bundled.tiers(period, service_tier) if bundled else []
        for threshold, rates in tiers:
            if prompt > threshold:
                return rates if rates.input or rates.output else None
        return None

    def news(self) -> bytes | None:
        """The look-ups to cache for the next process, or None if there is no new one."""
        if not self._has_new_lookups:
            return None
        models = dict(list(self._excerpt.models.items())[-_KEPT_MODELS:])
        for model in filter(None, models.values()):
            model.tiers = {period: model.tiers[period] for period in sorted(model.tiers)[-_KEPT_PERIODS:]}
        return msgspec.json.encode(_Excerpt(self._excerpt.stamp, models))

    def _look_up(self, name: Name) -> "BundledModel | None":
        from spanbook.pricing.bundled import find_model

        self._has_new_lookups = True
        return find_model(*name)

    @cached_property
    def _excerpt(self) -> _Excerpt:
        stamp = _stamp()
        with suppress(ValueError):
            if (kept := msgspec.json.decode(self._kept, type=_Excerpt)).stamp == stamp:
                return kept
        return _Excerpt(stamp)


def _listed(model: "BundledModel") -> ListedModel:
    return ListedModel(model.version, model.context_window, model.period_ns, model.doubt, model.regional_percent)


def _stamp() -> str:
    """A version for the cached look-ups, which changes when the list or this package is reinstalled."""
    folders = [
        os.path.dirname(spec.origin) for spec in map(find_spec, ("genai_prices", __name__)) if spec and spec.origin
    ]
    files = [each.stat() for folder in folders for each in sorted(Path(folder).glob("*.py"))]
    return " ".join([__version__, *(f"{each.st_size} {each.st_mtime_ns}" for each in files)])
