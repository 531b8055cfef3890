"""Connections to the shards."""

from functools import cached_property
from typing import Any

import clickhouse_connect
from clickhouse_connect.driver.summary import QuerySummary
from msgspec import structs

from spanbook.errors import SpanbookError
from spanbook.storage.address import Address
from spanbook.storage.clickhouse.translation import SETTINGS
from spanbook.storage.clickhouse.translation.values import constant

_CONNECT_SECONDS = 5
_LIMITS = ("read", "result", "set", "timeout", "group_by", "join", "sort", "distinct", "transfer")
# Those that are ClickHouse's defaults are here because a user's profile may change them.
_SETTINGS = SETTINGS | {
    # A part of an answer must never pass for the whole.
    "skip_unavailable_shards": 0,
    "wait_end_of_query": 1,
    "use_query_cache": 0,
    **{f"{limit}_overflow_mode": "throw" for limit in _LIMITS},
    **{f"{limit}_overflow_mode_leaf": "throw" for limit in ("read", "timeout")},
    # An insert is on its shards' disks when it returns.
    "async_insert": 0,
    "distributed_foreground_insert": 1,
    # The query log would keep the ids and pseudonyms of what is forgotten, as would the server's own log.
    "log_queries": 0,
    "log_queries_cut_to_length": 40,
    "log_processors_profiles": 0,
    "max_ast_elements": 10**7,
    "max_expanded_ast_elements": 10**7,
    "max_partition_size_to_drop": 0,
    "output_format_json_quote_64bit_integers": 0,
    "input_format_json_read_objects_as_strings": 1,
    "input_format_json_read_arrays_as_strings": 1,
    "input_format_skip_unknown_fields": 1,
    # It refuses long lines.
    "input_format_parallel_parsing": 0,
}


class Server:
    """A connection to one server, which threads may share."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self.database = f"`{address.database}`"
        self.client = clickhouse_connect.get_client(
            interface="https" if address.secure else "http",
            host=f"[{address.host}]" if ":" in address.host else address.host,
            port=address.port,
            username=address.user,
            password=address.password,
            ca_cert=address.ca_cert,
            connect_timeout=_CONNECT_SECONDS,
            autogenerate_session_id=False,
            settings=_SETTINGS,
        )

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return list(map(tuple, self.client.query(sql).result_rows))

    def run(self, statement: str, data: bytes | None = None) -> int:
        """Run a statement once, with no retry, and return how many rows it wrote."""
        result = self.client.command(statement, data=data)
        return result.written_rows if isinstance(result, QuerySummary) else 0

    def tables(self) -> set[str]:
        return {name for (name,) in self.rows(f"SELECT name FROM system.tables WHERE {self.is_ours}")}

    @cached_property
    def is_ours(self) -> str:
        """The condition on a system table."""
        return f"database = {constant(self.address.database)}"


def find_shards(known: Server, cluster: str) -> list[Server]:
    """Connect to the shards, in order. The cluster lists only native ports, so each is asked for its HTTP one."""
    if not cluster:
        return [known]
    address, name = known.address, constant(cluster)
    members = known.rows(f"SELECT shard_num, host_name, is_local FROM system.clusters WHERE cluster = {name}")
    if not members:
        raise SpanbookError(f"the server of {address} knows no cluster {cluster!r}; see its system.clusters")
    if len({number for number, _, _ in members}) < len(members):
        raise SpanbookError(f"the cluster {cluster!r} has replicas; Spanbook needs one with one server to a shard")
    port = constant("https_port" if address.secure else "http_port")
    ports = dict(known.rows(f"SELECT shardNum(), getServerPort({port}) FROM cluster({name}, system.one)"))
    return [
        known if is_local else Server(structs.replace(address, host=host, port=ports[number]))
        for number, host, is_local in sorted(members)
    ]
