"""The tables of the control database, as numbered migrations in the SQL that SQLite and PostgreSQL share."""

# A database's version is how many of these it has had. One that is released never changes: add another.
MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        "CREATE TABLE leases (job TEXT PRIMARY KEY, holder TEXT NOT NULL, expires_ns BIGINT NOT NULL)",
        "CREATE TABLE paces (job TEXT PRIMARY KEY, next_call_ns BIGINT NOT NULL)",
        "CREATE TABLE spending (job TEXT, day TEXT, nanos BIGINT NOT NULL, PRIMARY KEY (job, day))",
        """CREATE TABLE cursors (
            job TEXT, hour BIGINT, checksum TEXT NOT NULL, older_runs TEXT NOT NULL, PRIMARY KEY (job, hour)
        )""",
    ),
)
