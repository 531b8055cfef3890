command -v npm >/dev/null || { apt-get update -qq && apt-get install -y -qq --no-install-recommends npm; }

# ClickHouse as a library, from chDB's makers. tests/support/clickhouse.py runs two shards with it.
chdb_version=26.7.3-stable.1
chdb="${XDG_CACHE_HOME:-$HOME/.cache}/spanbook-ci/chdb-$chdb_version"
export TEST_CLICKHOUSE_LIBRARY="$chdb/libchdb.so"
if [ ! -f "$TEST_CLICKHOUSE_LIBRARY" ]; then
    mkdir -p "$chdb/download"
    npm pack --silent --pack-destination "$chdb/download" "@chdb/lib-linux-x64-gnu@$chdb_version" >/dev/null
    tar -xzf "$chdb"/download/*.tgz -C "$chdb/download"
    mv "$chdb/download/package/libchdb.so" "$TEST_CLICKHOUSE_LIBRARY"
    rm -r "$chdb/download"
fi
