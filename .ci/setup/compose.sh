# Only to read compose.yaml, which needs no Docker engine.
compose="${XDG_CACHE_HOME:-$HOME/.cache}/spanbook-ci/compose"
export TEST_COMPOSE="$compose/bin/docker-compose"
[ -x "$TEST_COMPOSE" ] || micromamba create --quiet --yes --prefix "$compose" --channel conda-forge docker-compose
