"""python run.py PROJECT FOLDER: runs that project's own tests, with fastchunk switched on.

The source of the installed version is unpacked into FOLDER.
"""

import os
import subprocess
import sys
import tarfile
from importlib.metadata import version
from pathlib import Path

ZARR_TESTS = ["test_indexing.py", "test_v2.py", "test_codecs", "test_array.py", "test_api.py"]
ZARR_LEFT_OUT = [
    # It asserts the name of the default pipeline.
    "test_config_codec_pipeline_class",
    # It breaks a private method of zarr's own index parser, and asserts that the data is then lost.
    "test_sharding_partial_shard_read__index_chunk_slice_fails",
    # It asserts the fill value for a shard that vanishes in mid-read, which fastchunk reads again.
    "test_sharding_partial_shard_read__chunk_load_fails",
    # They count on one read of a shard's index. Where a store gives no version, fastchunk reads it
    # again afterwards, to see that the shard has not been replaced.
    "test_sharding_multiple_chunks_partial_shard_read",
    "test_sharding_duplicate_read_indexes",
]
if version("zarr").startswith("3.1."):  # it counts on reading a shard that is wholly overwritten
    ZARR_LEFT_OUT.append("test_create_array_with_data_num_gets")
XARRAY_TESTS = [
    "test_netCDF4.py::TestNetCDF4Data",
    "test_netCDF4.py::TestNetCDF4ViaDaskData",
    "test_netCDF4.py::TestNetCDF4ClassicViaNetCDF4Data",
    "test_h5netcdf.py::TestH5NetCDFData",
    "test_zarr.py::TestZarrDictStore",
    "test_zarr.py::TestZarrDirectoryStore",
    "test_datatree.py::TestNetCDF4DatatreeIO",
    "test_datatree.py::TestZarrDatatreeIO",
]
ANNDATA_TESTS = [
    "test_readwrite.py",
    "test_io_elementwise.py",
    "test_backed_sparse.py",
]
HDF5_LEFT_OUT = [
    "test_read_compressed_offsets",  # It expects zlib's very bytes, and we deflate with libdeflate.
    "test_unregister_filter",  # It starts a pytest that would find this project's settings.
    "test_append_permissions",  # It fails for root, who may write to any file.
    "test_is_classic",  # It needs ncdump.
    "zarr",
]
UNDER_SWITCH = ["-p", "under_switch", "-rf", "-k", f"not ({' or '.join(HDF5_LEFT_OUT)})"]
ARGUMENTS = {
    "zarr": [
        *(
            "-p",
            "count_calls",
            "--benchmark-disable",
            "-rf",
            "-k",
            f"not ({' or '.join(ZARR_LEFT_OUT)})",
        ),
        *("-W", "ignore:The 'generic' unit:DeprecationWarning"),  # zarr 3.1 beside NumPy 2.5
        *(f"tests/{name}" for name in ZARR_TESTS),
    ],
    "xarray": [
        *("-p", "through_engine", "-o", "addopts=", "-rf"),
        *(f"xarray/tests/backends/{name}" for name in XARRAY_TESTS),
    ],
    "h5py": [*UNDER_SWITCH, "--pyargs", "h5py"],
    "h5netcdf": [*UNDER_SWITCH, "h5netcdf/tests"],
    "anndata": [*UNDER_SWITCH, *(f"tests/{name}" for name in ANNDATA_TESTS)],
}
SETTINGS = {"zarr": {"ZARR_CODEC_PIPELINE__PATH": "fastchunk.zarr.Pipeline"}}


def unpacked(project, folder):
    if project == "h5py":  # Its tests are installed with it.
        (empty := folder / project).mkdir(parents=True, exist_ok=True)
        (empty / "pytest.ini").write_text("[pytest]\n")
        return empty
    source = folder / f"{project}-{version(project)}"
    if not source.exists():
        download = [
            "download",
            "--quiet",
            "--no-deps",
            f"--no-binary={project}",
            f"--dest={folder}",
        ]
        wanted = f"{project}=={version(project)}"
        subprocess.run([sys.executable, "-m", "pip", *download, wanted], check=True)
        with tarfile.open(f"{source}.tar.gz") as archive:
            archive.extractall(folder, filter="data")
    return source


def main(project, folder, *more):
    here = Path(__file__).resolve().parent
    paths = [str(here), str(here.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = {**os.environ, **SETTINGS.get(project, {}), "PYTHONPATH": os.pathsep.join(paths)}
    command = [sys.executable, "-m", "pytest", "-q", *ARGUMENTS[project], *more]
    source = unpacked(project, Path(folder))
    sys.exit(subprocess.run(command, cwd=source, env=environment).returncode)


if __name__ == "__main__":
    main(*sys.argv[1:])
