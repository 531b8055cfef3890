"""Find out what kind of ClickHouse a URL names, and send it the statements that every server must run."""

from functools import cached_property
from typing import Literal

from msgspec import Struct, structs

from spanbook.errors import SpanbookError
from spanbook.storage.clickhouse.servers import Server
from spanbook.storage.clickhouse.translation.values import constant

# A load balancer that takes servers in turn shows itself within this many requests.
_PROBES = 4
_FIRST_REPLICA: dict[str, int | str] = {
    "load_balancing": "in_order",
    "prefer_localhost_replica": 0,
    # Otherwise each server would pass over a replica that was slow, or that it alone has lately seen fail.
    "use_hedged_requests": 0,
    "distributed_replica_max_ignored_errors": 1000,
}
_QUORUM: dict[str, int | str] = {
    "insert_quorum": "auto",
    "insert_quorum_parallel": 1,
    "insert_quorum_timeout": 20_000,
    # By default an insert waits minutes for Keeper, and with it any read that has journals to ingest.
    "insert_keeper_max_retries": 4,
    # With parallel quorums it does not work, and without them two collectors could not insert at once.
    "select_sequential_consistency": 0,
    "max_replica_delay_for_distributed_queries": 1,
    "fallback_to_stale_replicas_for_distributed_queries": 0,
    "distributed_insert_skip_read_only_replicas": 1,
}


class Topology(Struct, frozen=True):
    """How a store's tables are spread over servers. It is fixed when the store is made."""

    # How a definition or a deletion reaches every server: by itself, by ON CLUSTER, or by a connection to each.
    reach: Literal["itself", "on_cluster", "each"] = "itself"
    # That of the Distributed tables, if there are any.
    cluster: str = ""
    shards: int = 1
    # What keeps the copies: nothing, inserts into each, ReplicatedMergeTree, a Replicated database, or Cloud.
    replication: Literal["", "inserts", "tables", "database", "cloud"] = ""

    @property
    def settings(self) -> dict[str, int | str]:
        """Give the settings under which a statement sees all that an earlier one wrote, whichever server gets it."""
        if self.replication == "cloud":
            return {"select_sequential_consistency": 1}
        # A profile may otherwise hide that a definition or a deletion failed on some server.
        settings: dict[str, int | str] = {"distributed_ddl_output_mode": "throw"} if self.cluster else {}
        if self.replication:
            settings |= _FIRST_REPLICA
        return settings | _QUORUM if self.replication in ("tables", "database") else settings

    def engine(self, name: str, arguments: list[str]) -> str:
        """Write the ENGINE clause for one of the MergeTree family."""
        if self.replication == "tables":
            arguments = ["'/clickhouse/tables/{shard}/{database}/{table}'", "'{replica}'", *arguments]
        prefix = "Replicated" if self.replication in ("tables", "database") else ""
        return f"{prefix}{name}({', '.join(arguments)})"


def detect(server: Server) -> Topology:
    """Choose the topology of a new store, from what the server says of itself."""
    address = server.address
    [(is_cloud, has_keeper, database_engine)] = server.rows(
        f"""SELECT getSetting('cloud_mode'), zookeeperSessionUptime() > 0,
        (SELECT any(engine) FROM system.databases WHERE name = {constant(address.database)})"""
    )
    if is_cloud:
        return Topology(replication="cloud")
    is_replicated_database = database_engine == "Replicated"
    cluster = address.cluster or (address.database if is_replicated_database else "")
    if not cluster:
        if len({server.rows("SELECT hostName(), tcpPort()")[0] for _ in range(_PROBES)}) > 1:
            raise SpanbookError(f"several servers answer at {address}; name their cluster with ?cluster=NAME")
        return Topology()
    shards = server.rows(
        f"""SELECT count() > 1, min(internal_replication) FROM system.clusters WHERE cluster = {constant(cluster)}
        GROUP BY shard_num"""
    )
    if not shards:
        raise SpanbookError(f"the server of {address} knows no cluster {cluster!r}; see its system.clusters")
    # For the shards that have replicas, whether an insert goes to only one of them.
    to_one = {bool(is_internal) for has_replicas, is_internal in shards if has_replicas}
    if False in to_one and (is_replicated_database or True in to_one):
        raise SpanbookError(f"{address} needs internal_replication on every shard of the cluster {cluster!r}")
    if is_replicated_database:
        return Topology("itself", cluster, len(shards), "database")
    if True in to_one and not has_keeper:
        raise SpanbookError(f"the cluster {cluster!r} has internal_replication, but {address} has no Keeper")
    if has_keeper and False not in to_one and any(is_internal for _, is_internal in shards):
        return Topology("on_cluster", cluster, len(shards), "tables")
    return Topology("on_cluster" if has_keeper else "each", cluster, len(shards), "inserts" if to_one else "")


class Deployment:
    def __init__(self, server: Server, topology: Topology) -> None:
        self.server = server
        self.topology = topology
        # What follows a table's name in a statement for `everywhere`.
        self.on_cluster = f" ON CLUSTER {constant(topology.cluster)}" if topology.reach == "on_cluster" else ""

    def everywhere(self, statement: str) -> None:
        for server in self.servers:
            server.run(statement)

    def local(self, table: str) -> str:
        """Name the table that has one server's rows. `Server.table` has those of all."""
        return f"{self.server.database}.local_{table}" if self.topology.cluster else self.server.table(table)

    @cached_property
    def servers(self) -> list[Server]:
        """Connect to the servers that must each be told, in the same order from anywhere."""
        known = self.server
        if self.topology.reach != "each":
            return [known]
        # The cluster lists only native ports, so each server is asked for its HTTP one.
        port, cluster = constant("https_port" if known.address.secure else "http_port"), constant(self.topology.cluster)
        members = known.rows(
            f"""SELECT shard_num, replica_num, host_name, getServerPort({port})
            FROM clusterAllReplicas({cluster}, system.clusters) WHERE cluster = {cluster} AND is_local"""
        )
        return [Server(structs.replace(known.address, host=host, port=port)) for *_, host, port in sorted(members)]
