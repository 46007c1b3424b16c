#!/usr/bin/env bash
# Runs the tests under Wine, with Windows' own Python and libraries. The arguments are pytest's.
source "$(dirname "$0")/windows-wheel.sh"

packages=$windows/python/Lib/site-packages
install=(python -m pip install --quiet --no-compile --platform win_amd64 --only-binary=:all: --target "$packages")
# pip works out for Linux what each package needs, so the last two must be named.
[ -d "$packages/moto" ] || "${install[@]}" --group test tqdm colorama tzdata
"${install[@]}" --upgrade --no-deps "$(ls -t dist/*win_amd64.whl | head -n 1)"

# NumPy needs Microsoft's C runtime, and this module calls a function that Wine lacks.
export WINEDLLOVERRIDES="ucrtbase=n;mscoree=;mshtml="
rm -f "$windows/python/DLLs/_wmi.pyd"
python -m ziglang cc -target x86_64-windows-gnu -O2 -shared -o "$windows/python/bcryptprimitives.dll" \
  .ci/packaging/process_prng.c
export WINEPREFIX=$windows/prefix WINEDEBUG=-all WINEPATH="Z:$windows/python;Z:$windows/python/Library/bin"
[ -d "$WINEPREFIX" ] || wine winecfg -v win10
wine "$windows/python/python.exe" -m pytest --numprocesses=auto "$@" </dev/null 2>&1 | cat
