#!/usr/bin/env bash
# Builds a wheel for Windows x86-64 into dist/, on Linux, for the version of the Python on the path.
source "$(dirname "$0")/common.sh"

version=$(python -c "import sys; print('%d.%d' % sys.version_info[:2])")
windows=$PWD/build/windows-$version
[ -d "$windows/python" ] || micromamba create --yes --quiet --override-channels --channel conda-forge \
  --platform win-64 --prefix "$windows/python" "python=$version"

MAKEFLAGS= _PYTHON_HOST_PLATFORM=win-amd64 python -m pip wheel --quiet --no-deps --no-build-isolation \
  --wheel-dir dist . "$ARCHIVES" -Cbuild-dir="$windows/core" -Cinstall.strip=false \
  -Ccmake.args="--toolchain=$PWD/.ci/packaging/windows.cmake" \
  -Ccmake.define.Python_INCLUDE_DIR="$windows/python/include" \
  -Ccmake.define.Python_LIBRARY="$windows/python/libs/python${version/./}.lib"
