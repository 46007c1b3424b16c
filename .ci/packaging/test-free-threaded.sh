#!/usr/bin/env bash
# Runs the tests of threads on a Python without the GIL.
source "$(dirname "$0")/common.sh"

enter free-threaded python-freethreading=3.14 pip
python -m pip install --quiet "$ARCHIVES" -Cbuild-dir=build/free-threaded . "${FEW_LIBRARIES[@]}"
python -W error -c 'import sys, fastchunk; assert not sys._is_gil_enabled()'
# Some libraries that make the tests' data would turn the GIL on, or warn that they are not compiled.
PYTHON_GIL=0 PYTHONWARNINGS=ignore python -m pytest --quiet -o filterwarnings= \
  -k "thread or caller or fork" tests/safety/test_processes.py tests/opened/test_cache.py \
  tests/writing/test_nothing_is_lost.py \
  --deselect tests/opened/test_cache.py::test_forking_while_threads_fill_the_cache
