"""Runs zarr's own tests through the pipeline, unpacking its source into the given folder."""

import os
import subprocess
import sys
import tarfile
from pathlib import Path

import zarr

TESTS = ["test_indexing.py", "test_v2.py", "test_codecs", "test_array.py", "test_api.py"]
LEFT_OUT = [
    # It asserts the name of the default pipeline.
    "test_config_codec_pipeline_class",
    # It breaks a private method of zarr's own index parser, and asserts that the data is then lost.
    "test_sharding_partial_shard_read__index_chunk_slice_fails",
]


def main(folder):
    source = folder / f"zarr-{zarr.__version__}"
    if not source.exists():
        download = ["download", "--quiet", "--no-deps", "--no-binary=zarr", f"--dest={folder}"]
        subprocess.run(
            [sys.executable, "-m", "pip", *download, f"zarr=={zarr.__version__}"], check=True
        )
        with tarfile.open(f"{source}.tar.gz") as archive:
            archive.extractall(folder, filter="data")
    here = Path(__file__).resolve().parent
    environment = {
        **os.environ,
        "ZARR_CODEC_PIPELINE__PATH": "fastchunk.zarr.Pipeline",
        "PYTHONPATH": os.pathsep.join([str(here), str(here.parent)]),
    }
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--benchmark-disable",
        "-p",
        "count_calls",
        "-k",
        f"not ({' or '.join(LEFT_OUT)})",
    ]
    command += [f"tests/{name}" for name in TESTS]
    sys.exit(subprocess.run(command, cwd=source, env=environment).returncode)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
