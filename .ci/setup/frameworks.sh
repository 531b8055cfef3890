make .venv/installed-frameworks

# The frameworks that pin older versions of our test dependencies share an environment. It has no Spanbook of its own.
frameworks="${XDG_CACHE_HOME:-$HOME/.cache}/spanbook-ci/frameworks"
export TEST_FRAMEWORKS_PYTHON="$frameworks/bin/python"
.venv/bin/python -m pip install --quiet uv
.venv/bin/uv venv --quiet --allow-existing --python .venv/bin/python "$frameworks"
.venv/bin/uv pip install --quiet --compile-bytecode --python "$frameworks" --requirements tests/frameworks/requirements.txt
