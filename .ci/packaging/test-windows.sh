#!/usr/bin/env bash
# Runs the tests under Wine, with Windows' own Python and libraries. The arguments are pytest's.
source "$(dirname "$0")/windows-wheel.sh"

packages=$windows/python/Lib/site-packages
install=(python -m pip install --quiet --no-compile --platform win_amd64 --only-binary=:all: --target "$packages")
# pip works out for Linux what each package needs, so the last two must be named.
[ -d "$packages/moto" ] || "${install[@]}" --group test pip tqdm colorama tzdata

export WINEPREFIX=$windows/prefix WINEDEBUG=-all WINEDLLOVERRIDES="mscoree=;mshtml="
[ -d "$WINEPREFIX" ] || wine winecfg -v win10
# NumPy needs Microsoft's C runtime, and this module calls a function that Wine lacks.
WINEDLLOVERRIDES+=";ucrtbase=n,b"
rm -f "$windows/python/DLLs/_wmi.pyd"
# These plugins of netCDF need libraries that its wheel lacks. Each try to load them leaks under Wine,
# until the process dies.
rm -f "$packages"/netCDF4/plugins/__nc{h5blosc,h5szip,h5zstd,zhdf5filters,zstdfilters}.dll
# dask's clock for Windows waits for ever for the coarse ticks that Wine does not have.
sed -i 's/^if WINDOWS/if False/' "$packages/distributed/metrics.py"
cp .ci/packaging/wine_wake_ups.py "$packages/sitecustomize.py"
python -m ziglang cc -target x86_64-windows-gnu -O2 -shared -o "$windows/python/bcryptprimitives.dll" \
  .ci/packaging/process_prng.c
export WINEPATH="Z:$windows/python;Z:$windows/python/Library/bin"
run() { wine "$windows/python/python.exe" -m "$@" </dev/null 2>&1 | cat; }
# Only Windows' own pip can make the command's .exe.
run pip install --quiet --no-index --no-deps --force-reinstall --no-warn-script-location \
  "$(ls -t dist/*-cp"${version/./}"-win_amd64.whl | head -n 1)"
run pytest --numprocesses=auto "$@"
