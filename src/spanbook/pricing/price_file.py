"""The user's own prices."""

from hashlib import blake2b
from typing import Annotated, Any, TypeVar

import msgspec

from spanbook.errors import SpanbookError
from spanbook.settings import explain_invalid, read_toml

T = TypeVar("T")
Dollars = Annotated[float, msgspec.Meta(ge=0, le=50_000)]


class ModelPrices(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """One model's prices, in US dollars per million tokens."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None
    cache_write_1h: Dollars | None = None
    context_window: Annotated[int, msgspec.Meta(gt=0, lt=2**40)] | None = None


class PriceFile(msgspec.Struct, frozen=True):
    version: str
    models: dict[str, ModelPrices] = {}
    # US dollars per attempt of a tool or retrieval, by name; "*" is any other.
    tools: dict[str, float] = {}


class _Sections(msgspec.Struct, forbid_unknown_fields=True):
    version: Any = None
    models: dict[str, Any] = {}
    tools: dict[str, Any] = {}


def read_price_file(path: str) -> PriceFile:
    sections = _convert(read_toml(path), _Sections, path)
    models = {
        name.strip().lower(): _convert(entry, ModelPrices, f'{path}, model "{name}"')
        for name, entry in sections.models.items()
    }
    tools: dict[str, float] = {
        name: _convert(fee, Dollars, f'{path}, tool "{name}"') for name, fee in sections.tools.items()
    }
    if not models and not tools and sections.version is None:
        raise SpanbookError(f'{path} holds no prices; add a [models."name"] table with input and output')
    unnamed = blake2b(msgspec.json.encode((models, tools), order="sorted"), digest_size=4).hexdigest()
    return PriceFile(unnamed if sections.version is None else str(sections.version), models, tools)


def _convert(value: Any, shape: type[T], place: str) -> T:
    try:
        return msgspec.convert(value, shape, strict=False)
    except msgspec.ValidationError as error:
        dotted = isinstance(value, dict) and shape is not _Sections and any(isinstance(v, dict) for v in value.values())
        hint = "; put a name that has a dot in quotes" if dotted else ""
        raise SpanbookError(f"wrong price file {place}: {explain_invalid(error)}{hint}") from None
