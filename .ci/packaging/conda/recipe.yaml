context:
  version: "0.3.0"

package:
  name: fastchunk
  version: ${{ version }}

source:
  path: ../../..

build:
  number: 0
  skip: win
  python:
    entry_points:
      - fastchunk = fastchunk._cli.command:main
  script: >-
    python -m pip install . --no-deps --no-build-isolation
    -Ccmake.define.FASTCHUNK_SYSTEM_LIBRARIES=ON

requirements:
  build:
    - ${{ compiler('c') }}
    - ${{ compiler('cxx') }}
    - ${{ stdlib('c') }}
    - cmake
    - ninja
    - pkg-config
  host:
    - python
    - pip
    - scikit-build-core >=0.11
    - pybind11 >=3
    - blosc
    - libdeflate
    - lz4-c
    - xxhash
    - zstd
  run:
    - python
    - numpy >=2
    - numcodecs >=0.13
    - tqdm
  run_constraints:
    - h5py >=3.10

tests:
  - python:
      imports: [fastchunk]
  - script: python -m fastchunk

about:
  summary: Read and write Zarr, HDF5 and netCDF-4 on every core, straight to and from NumPy
  license: MIT
  license_file: LICENSE
