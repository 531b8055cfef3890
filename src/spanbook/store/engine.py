"""What differs between the places in which a store's manifest and segments can be kept."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager

from spanbook.settings import Settings
from spanbook.store.manifest import Manifest
from spanbook.store.snapshot import Snapshot
from spanbook.store.tombstones import Tombstones


class Engine(ABC):
    @abstractmethod
    def exists(self) -> bool:
        """Whether anything has been committed."""

    @abstractmethod
    def manifest(self) -> Manifest: ...

    def has_news(self, manifest: Manifest) -> bool:
        """Whether something besides the journals waits for a fold."""
        return False

    @abstractmethod
    def reading(self) -> AbstractContextManager[Snapshot]: ...

    @abstractmethod
    def writing(self) -> AbstractContextManager[Snapshot]:
        """Wait until no other process writes. The block may commit once."""

    @abstractmethod
    def commit(self, snapshot: Snapshot, tombstones: Tombstones) -> None:
        """Make the snapshot's manifest the store's, in one step."""

    @abstractmethod
    def remove_replaced(self) -> bool:
        """Try to delete every segment that the manifest no longer lists. Returns whether all are gone."""

    @abstractmethod
    def explained(self) -> AbstractContextManager[None]:
        """Turn the engine's own failures into errors that name them."""


def open_engine(settings: Settings) -> Engine:
    from spanbook.store.embedded.engine import EmbeddedEngine

    return EmbeddedEngine(settings.home)
