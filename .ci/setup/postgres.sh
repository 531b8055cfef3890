# For the control database. tests/support/postgres.py starts it on loopback.
compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null ||
    { apt-get update -qq && apt-get install -y -qq --no-install-recommends postgresql; }
TEST_POSTGRES="$(printf '%s\n' /usr/lib/postgresql/*/bin | tail -1)"
export TEST_POSTGRES
