#!/usr/bin/env bash
# Tests the wheels in dist/ on the oldest and the newest Python and NumPy.
source "$(dirname "$0")/common.sh"

for pair in "3.11 numpy==2.0.*" "3.14 numpy"; do
  (
    read -r version numpy <<<"$pair"
    enter "clean-$version" "python=$version" pip
    python -m pip install --quiet "$numpy" dist/*-cp"${version/./}"-cp"${version/./}"-manylinux*.whl \
      "${FEW_LIBRARIES[@]}"
    (cd / && python -m fastchunk)
    python -m pytest --quiet --numprocesses=auto "${FEW_TESTS[@]}"
  )
done
