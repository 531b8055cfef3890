"""Open a store's servers, and agree on its key."""

import os

from spanbook.errors import SpanbookError
from spanbook.privacy.keys import Hasher, has_secret, load_secret
from spanbook.settings import Settings
from spanbook.storage.address import Address
from spanbook.storage.clickhouse.layout import create, partitions, read_layout
from spanbook.storage.clickhouse.lease import Lease
from spanbook.storage.clickhouse.manifests import Manifests
from spanbook.storage.clickhouse.servers import Server, find_shards
from spanbook.storage.clickhouse.tombstones import SharedTombstones
from spanbook.storage.clickhouse.translation.values import constant
from spanbook.storage.manifest import manifest_path


class Cluster:
    """One server counts as a cluster of one shard. The first shard also has the manifest."""

    def __init__(self, address: Address, settings: Settings) -> None:
        named = Server(address)
        layout = read_layout(named)
        if layout is not None and address.cluster not in ("", layout.cluster):
            made_for = f"the cluster {layout.cluster!r}" if layout.cluster else "one server"
            raise SpanbookError(f"the store {address} was made for {made_for}; take `cluster` out of its URL")
        self.name = address.cluster if layout is None else layout.cluster
        self.shards = find_shards(named, self.name)
        self.first = self.shards[0]
        self.lease, self.manifests = Lease(self.first), Manifests(self.shards)
        self.tombstones = SharedTombstones(self.first, settings.home)
        self._settings = settings
        self._size = len(self.shards) if layout is None else layout.shards
        self._exists = False
        self.check_size()

    def exists(self) -> bool:
        """Whether the store exists. If so, this home is given its key."""
        if self._exists:
            return True
        if "key" not in self.first.tables():
            if not any(map(partitions, self.shards)):
                return False
            # Unless it was made just now. A new store here would sweep the other shards clean.
            if "key" not in self.first.tables():
                raise SpanbookError(f"{self.first.address} has rows but no manifest; restore it from a backup")
        self._agree_on_key()
        self._exists = True
        return True

    def create(self) -> None:
        """Choose a new store's key. One that the user set is not stored; any other is, for homes that have none."""
        if not self.exists():
            secret = load_secret(self._settings) if has_secret(self._settings) else os.urandom(32).hex()
            create(self.shards, self.name, _check_of(secret), "" if self._settings.key else secret)
            self.exists()

    def check_size(self) -> None:
        """Refuse a cluster whose shards have changed, since a missing one would silently be left out of each answer."""
        if self.name:
            [(size,)] = self.first.rows(f"SELECT count() FROM system.clusters WHERE cluster = {constant(self.name)}")
            if size != self._size:
                raise SpanbookError(
                    f"the store {self.first.address} has {self._size} shards, but the cluster {self.name!r} now has "
                    f"{size} servers; put it back as it was"
                )

    def _agree_on_key(self) -> None:
        [(check, secret)] = self.first.rows(f"SELECT key_check, secret FROM {self.first.database}.key")
        settings = self._settings
        if (secret or has_secret(settings)) and _check_of(load_secret(settings, secret)) == check:
            return
        if not secret:
            mend = "set SPANBOOK_KEY to the key that it was made with"
        elif settings.key:
            mend = "unset SPANBOOK_KEY, and the store's is fetched"
        elif os.path.exists(manifest_path(settings.home)):
            mend = "use a new SPANBOOK_HOME, since this one's embedded store needs its own"
        else:
            mend = f"delete {os.path.join(settings.home, 'key')}, and the store's is fetched"
        raise SpanbookError(
            f"the store {self.first.address} has another key, so users and fingerprints would not match; {mend}"
        )


def _check_of(secret: str) -> str:
    return Hasher(secret).fingerprint("the key of a store")
