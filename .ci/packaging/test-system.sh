#!/usr/bin/env bash
# Builds against conda-forge's libraries with no download, as the recipe does, and runs the tests.
source "$(dirname "$0")/common.sh"

enter system python=3.13 pip cxx-compiler cmake ninja pkg-config scikit-build-core "pybind11>=3" \
  zstd libdeflate lz4-c xxhash blosc numpy numcodecs tqdm "${FEW_LIBRARIES[@]}"
PIP_NO_INDEX=1 python -m pip install --quiet --no-deps --no-build-isolation . \
  -Cbuild-dir=build/system -Ccmake.define.FASTCHUNK_SYSTEM_LIBRARIES=ON
(cd / && python -m fastchunk)
python -m pytest --quiet --numprocesses=auto "${FEW_TESTS[@]}"
