"""Connections to the shards, and what their failures mean to a user."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import clickhouse_connect
from clickhouse_connect.driver.exceptions import ClickHouseError, OperationalError
from clickhouse_connect.driver.summary import QuerySummary
from msgspec import structs
from urllib3.exceptions import HTTPError

from spanbook.errors import SpanbookError, Unavailable
from spanbook.store.address import Address
from spanbook.store.translation import SETTINGS
from spanbook.store.translation.values import constant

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
    # The query log would keep the ids and pseudonyms of what is forgotten.
    "log_queries": 0,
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
_UNREACHED = re.compile(r"\b(ALL_CONNECTION_TRIES_FAILED|NETWORK_ERROR|SOCKET_TIMEOUT|ATTEMPT_TO_READ_AFTER_EOF)\b")
_PEER = re.compile(r"[\w.\[\]-]+:\d+(?=, local address)")

# Each failure is raised too, and said once by whoever catches it.
for _name in ("clickhouse_connect", "urllib3"):
    logging.getLogger(_name).addHandler(logging.NullHandler())
logging.getLogger("clickhouse_connect").propagate = False
logging.getLogger("urllib3.connectionpool").setLevel(logging.ERROR)


class Server:
    """Threads may share one."""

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
        """Returns how many rows it wrote. The client's own inserts are retried, which could write a row twice."""
        result = self.client.command(statement, data=data)
        return result.written_rows if isinstance(result, QuerySummary) else 0

    def tables(self) -> set[str]:
        return {name for (name,) in self.rows(f"SELECT name FROM system.tables WHERE {self.is_ours}")}

    @cached_property
    def is_ours(self) -> str:
        """The condition on a system table."""
        return f"database = {constant(self.address.database)}"


def find_shards(known: Server, cluster: str) -> list[Server]:
    """In the cluster's order. Its description has only their native ports, so each is asked for its HTTP one."""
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


@contextmanager
def explained(address: Address) -> Iterator[None]:
    try:
        yield
    except (ClickHouseError, HTTPError) as error:
        text = str(error)
        if "AUTHENTICATION_FAILED" in text or "REQUIRED_PASSWORD" in text:
            raise SpanbookError(f"{address} refused the user {address.user!r} or its password") from None
        cause = text.rpartition("DB::Exception: ")[2]
        cause = " ".join((cause.replace(address.password, "***") if address.password else cause).split())[:300]
        if _UNREACHED.search(text):
            peer = _PEER.search(text)
            raise Unavailable(
                f"a shard of {address}{f', at {peer[0]},' if peer else ''} does not answer; nothing was lost"
            ) from None
        if isinstance(error, OperationalError | HTTPError) and "DB::Exception" not in text:
            raise Unavailable(f"cannot reach {address}; nothing was lost: {_root_of(error) or cause}") from None
        raise SpanbookError(f"cannot use the store {address}: {cause}") from None


def _root_of(error: BaseException) -> str:
    """What the system said, such as that the connection was refused, without the client's wrappings."""
    while not isinstance(error, OSError) and (cause := error.__cause__ or error.__context__) is not None:
        error = cause
    return str(error) if isinstance(error, OSError) else ""
