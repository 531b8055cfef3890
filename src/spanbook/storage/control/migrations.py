"""The tables of the control database, as numbered migrations in the SQL that SQLite and PostgreSQL share."""

# A database's version is how many of these it has had. One that is released never changes: add another.
MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        """CREATE TABLE keys (
            hash TEXT PRIMARY KEY, workspace TEXT NOT NULL, name TEXT NOT NULL, role TEXT NOT NULL,
            origins TEXT NOT NULL, rate BIGINT NOT NULL, created_ns BIGINT NOT NULL, created_by TEXT,
            expires_ns BIGINT NOT NULL, revoked_ns BIGINT, revoked_by TEXT
        )""",
        "CREATE TABLE sessions (hash TEXT PRIMARY KEY, caller TEXT NOT NULL, expires_ns BIGINT NOT NULL)",
        "CREATE TABLE leases (job TEXT PRIMARY KEY, holder TEXT NOT NULL, expires_ns BIGINT NOT NULL)",
        "CREATE TABLE paces (job TEXT PRIMARY KEY, next_call_ns BIGINT NOT NULL)",
        "CREATE TABLE spending (job TEXT, day TEXT, nanos BIGINT NOT NULL, PRIMARY KEY (job, day))",
        """CREATE TABLE cursors (
            job TEXT, hour BIGINT, checksum TEXT NOT NULL, older_runs TEXT NOT NULL, PRIMARY KEY (job, hour)
        )""",
        """CREATE TABLE dataset_versions (
            dataset TEXT, version BIGINT, time_ns BIGINT NOT NULL, change TEXT NOT NULL, PRIMARY KEY (dataset, version)
        )""",
        """CREATE TABLE cases (
            dataset TEXT, id TEXT, since_version BIGINT, until_version BIGINT NOT NULL, place BIGINT NOT NULL,
            body TEXT NOT NULL, run TEXT, run_user TEXT, run_session TEXT, PRIMARY KEY (dataset, id, since_version)
        )""",
        "CREATE INDEX cases_in_order ON cases (dataset, place, since_version, until_version)",
        "CREATE INDEX cases_by_run ON cases (run, run_user, run_session)",
        "CREATE TABLE experiments (dataset TEXT, release TEXT, setup TEXT NOT NULL, PRIMARY KEY (dataset, release))",
        """CREATE TABLE attempts (
            dataset TEXT, release TEXT, trial TEXT, repeat BIGINT NOT NULL, run TEXT NOT NULL, nanos BIGINT NOT NULL,
            PRIMARY KEY (dataset, release, trial)
        )""",
        """CREATE TABLE alerts (
            rule TEXT, subject TEXT, id TEXT NOT NULL, body TEXT NOT NULL, seen_ns BIGINT NOT NULL,
            PRIMARY KEY (rule, subject)
        )""",
        """CREATE TABLE deliveries (
            alert TEXT, status TEXT, receiver TEXT, rule TEXT NOT NULL, subject TEXT NOT NULL, body TEXT NOT NULL,
            queued_ns BIGINT NOT NULL, due_ns BIGINT NOT NULL, state TEXT NOT NULL, attempts BIGINT NOT NULL,
            cause TEXT NOT NULL, PRIMARY KEY (alert, status, receiver)
        )""",
        "CREATE TABLE alert_checks (rule TEXT PRIMARY KEY, time_ns BIGINT NOT NULL, problem TEXT NOT NULL)",
    ),
)
