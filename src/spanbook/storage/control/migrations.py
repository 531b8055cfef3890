"""The tables of the control database, as numbered migrations in the SQL that SQLite and PostgreSQL share."""

# A database's version is how many of these it has had. One that is released never changes: add another.
MIGRATIONS: tuple[tuple[str, ...], ...] = ((),)
