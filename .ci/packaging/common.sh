# Sourced by the scripts beside it.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

# enter NAME PACKAGE...: makes build/conda/NAME from conda-forge, and activates it.
enter() {
  local prefix=$PWD/build/conda/$1
  shift
  micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$prefix" "$@"
  set +u
  eval "$(micromamba shell activate --shell bash --prefix "$prefix")"
  set -u
}

ARCHIVES=-Ccmake.define.FASTCHUNK_ARCHIVES=$PWD/build/archives
# The tests that need no more than these.
FEW_LIBRARIES=(pytest pytest-xdist hypothesis lz4 h5py hdf5plugin zarr)
FEW_TESTS=(tests/decode tests/hdf5/test_reads.py tests/opened/test_conversion.py
  tests/safety/test_processes.py tests/safety/test_results.py tests/writing/test_hdf5_writes.py
  tests/zarr_arrays/test_codecs.py -k "not netcdf4")
