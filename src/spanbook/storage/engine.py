"""The interface that the Parquet and ClickHouse engines implement. Only storage/ uses it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from spanbook.errors import SpanbookError, Unwritable
from spanbook.settings import Settings
from spanbook.storage.manifest import Manifest

if TYPE_CHECKING:
    from spanbook.storage.snapshot import Snapshot


class Engine(ABC):
    @abstractmethod
    def exists(self) -> bool:
        """Whether anything has been committed."""

    def settle_key(self) -> None:  # noqa: B027
        """Make sure that `load_secret` gives the store's key."""

    @abstractmethod
    def manifest(self) -> Manifest: ...

    @abstractmethod
    def is_outdated(self) -> bool:
        """Whether the next commit would migrate the store."""

    def has_news(self) -> bool:
        """Whether something besides the journals waits to be ingested."""
        return False

    @abstractmethod
    def reading(self) -> AbstractContextManager["Snapshot"]: ...

    @abstractmethod
    def writing(self) -> AbstractContextManager["Snapshot"]:
        """Wait until no other process writes. The block may commit once."""

    @abstractmethod
    def commit(self, snapshot: "Snapshot", tombstones: Mapping[str, int]) -> None:
        """Make the snapshot's manifest the store's, in one step. `tombstones` are new, and in this home's file."""

    @abstractmethod
    def remove_replaced(self) -> bool:
        """Try to delete every segment that the manifest no longer lists. Returns whether all are gone."""

    @abstractmethod
    def explained(self) -> AbstractContextManager[None]:
        """Turn the engine's own failures into errors that name them."""


def unwritable(home: str, reason: str) -> Unwritable:
    return Unwritable(f"cannot use the store {home}: {reason}; nothing in it was lost")


def open_engine(settings: Settings) -> Engine:
    if settings.store is not None:
        try:
            from spanbook.storage.clickhouse.engine import ClickHouseEngine
        except ModuleNotFoundError as error:
            raise SpanbookError(f"SPANBOOK_STORE needs the `clickhouse` extra: {error.name} is not installed") from None
        return ClickHouseEngine(settings.store, settings)
    from spanbook.storage.parquet.engine import EmbeddedEngine

    return EmbeddedEngine(settings.home)
