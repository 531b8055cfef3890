make .venv/installed-browser
command -v chromium >/dev/null || { apt-get update -qq && apt-get install -y -qq --no-install-recommends chromium fonts-dejavu-core; }
command -v npm >/dev/null || { apt-get update -qq && apt-get install -y -qq --no-install-recommends npm; }

axe="${XDG_CACHE_HOME:-$HOME/.cache}/spanbook-ci/axe"
export TEST_AXE="$axe/node_modules/axe-core/axe.min.js"
[ -f "$TEST_AXE" ] || npm install --silent --prefix "$axe" axe-core@4.14
