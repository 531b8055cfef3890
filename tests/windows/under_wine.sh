#!/usr/bin/env bash
# Runs trials.py in conda-forge's Python for Windows, under Wine. It needs `wine`, `micromamba` and GNU `ld`, on x86-64.
# Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/../.."
pip=("${PYTHON:-python3}" -m pip --quiet)
place="${XDG_CACHE_HOME:-$HOME/.cache}/spanbook-wine"
export WINEPREFIX="$place/prefix" WINEDEBUG=-all PYTHONDONTWRITEBYTECODE=
# Wine's own C library lacks functions that NumPy calls, so the one that comes with Python is used.
export WINEDLLOVERRIDES="ucrtbase=n,b;mscoree,mshtml,winemenubuilder.exe,winedbg.exe="

# Under Wine, Python starts only if its standard streams are pipes.
windows() { : | wine "$@" 2>&1 | cat; }

[ -d "$place/python" ] || micromamba create -yq -p "$place/python" --platform win-64 -c conda-forge python=3.11
# pip picks dependencies for the system that it runs on, so those that only Windows needs are named.
"${pip[@]}" download --dest "$place/wheels" --platform win_amd64 --python-version 3.11 --only-binary :all: \
    . openai pytest colorama tzdata
"${pip[@]}" wheel --no-deps --wheel-dir "$place/wheels" .

python="$place/venv/Scripts/python.exe"
if [ ! -f "$python" ]; then
    windows winecfg -v win10
    # Wine 8 lacks the library that extensions in Rust, such as pydantic's, take random bytes from.
    library="$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll"
    echo "LIBRARY bcryptprimitives.dll EXPORTS ProcessPrng = advapi32.SystemFunction036" > "$place/random.def"
    [ -f "$library" ] || ld -m i386pep --shared --entry 0 -o "$library" "$place/random.def"
    windows "$place/python/python.exe" -m venv "Z:$place/venv"
fi
install=("$python" -m pip --isolated --quiet install --no-index --no-compile --find-links "Z:$place/wheels")
windows "${install[@]}" --force-reinstall --no-deps spanbook
windows "${install[@]}" spanbook openai pytest
windows "$python" -m pytest --noconftest -p no:cacheprovider tests/windows/trials.py "$@"
