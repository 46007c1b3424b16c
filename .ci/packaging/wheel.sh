#!/usr/bin/env bash
# Builds an sdist, and from it a manylinux_2_28 wheel for each of VERSIONS, into dist/. Each version
# also gets a wheel for Windows.
source "$(dirname "$0")/common.sh"

machine=$(uname -m)
subdir=linux-${machine/x86_64/64}
for version in ${VERSIONS:-3.11 3.12 3.13 3.14}; do
  (
    enter "wheel-$version" "python=$version" pip "gcc_$subdir=14" "gxx_$subdir=14" \
      "sysroot_$subdir=2.28" patchelf
    python -m pip install --quiet build auditwheel
    # The C++ runtime of such old systems is too old, and conda's flags point into the environment.
    unset CFLAGS CXXFLAGS CPPFLAGS CMAKE_ARGS
    # libgcc stays shared: Python ends daemon threads by unwinding through the system's.
    export LDFLAGS=-static-libstdc++
    rm -rf build/wheel
    python -m build --outdir build/wheel "$ARCHIVES"
    auditwheel repair --plat "manylinux_2_28_$machine" --wheel-dir dist build/wheel/*.whl
    cp build/wheel/*.tar.gz dist
    python -m pip install --quiet --group build --group zig
    env -u LDFLAGS -u CC -u CXX .ci/packaging/windows-wheel.sh
  )
done
