#!/usr/bin/env bash
# Cross-compiles the package for aarch64 Linux, and runs the tests on that system's Python under QEMU.
# The arguments go to pytest.
source "$(dirname "$0")/common.sh"

root=$PWD/build/conda/aarch64
micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$root" \
  --platform linux-aarch64 --no-pyc python=3.12 pip
# Python takes this script for sys.executable, so the processes that it starts are emulated too.
python=$root/bin/emulated-python
cat >"$python" <<SCRIPT
#!/bin/sh
exec qemu-aarch64-static -cpu neoverse-n1 -0 "$python" "$root/bin/python" "\$@"
SCRIPT
chmod +x "$python"

enter aarch64-tools cmake ninja python=3.12
export QEMU_LD_PREFIX=/usr/aarch64-linux-gnu CC=aarch64-linux-gnu-gcc CXX=aarch64-linux-gnu-g++
"$python" -m pip install --quiet --no-compile --group test scikit-build-core pybind11
"$python" -m pip install --quiet --no-build-isolation . "$ARCHIVES" -Cbuild-dir=build/aarch64-python \
  -Ccmake.define.CMAKE_SYSTEM_NAME=Linux -Ccmake.define.CMAKE_SYSTEM_PROCESSOR=aarch64
# Bytecode is the same on every CPU, and compiling it under the emulator makes each import slow.
python -m compileall -qq -j 0 "$root/lib/python3.12" || true
"$python" -m pytest --quiet --numprocesses=auto "$@"
