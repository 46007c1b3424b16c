"""Slow storage, simulated: see slow_open.c and slow_http.py."""

import os
import subprocess
import sys
from pathlib import Path

import obstore
import pytest
import zarr
from contenders import in_tensorstore, in_turns, with_pipeline
from workloads import WORKLOADS, stored

import fastchunk

AT_ONCE = 32  # requests, for every reader
OPENS_AT_ONCE = 96


@pytest.fixture(scope="module")
def url(folder):
    command = [sys.executable, Path(__file__).with_name("slow_http.py"), folder]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as server:
        yield server.stdout.readline().strip()


@in_turns(["field_blosc", "volume_blosc", "image_small"], ["fastchunk", "tensorstore"])
def test_slow_opens(measure, folder, case, contender, turn):
    if "slow_open" not in os.environ.get("LD_PRELOAD", ""):
        pytest.skip("needs the library that `make bench` preloads")
    stored(folder, case)
    if not (link := folder / "slow-to-open").exists():
        link.symlink_to(folder)
    array = zarr.open_array(link / case)
    store = in_tensorstore(link / case, file_io_concurrency={"limit": OPENS_AT_ONCE})
    run = (
        (lambda: fastchunk.read(array))
        if contender == "fastchunk"
        else lambda: store.read().result()
    )
    measure(run, WORKLOADS[case].values, job=f"2 ms for each open, {case}", group="storage")


@in_turns(["field_blosc", "volume_sharded"], ["fastchunk", "tensorstore", "zarr fused"])
def test_http(measure, folder, url, case, contender, turn):
    path = stored(folder, case)
    remote = obstore.store.HTTPStore(f"{url}/{case}", client_options={"allow_http": True})
    with zarr.config.set({"async.concurrency": AT_ONCE}), with_pipeline("zarr fused"):
        array = zarr.open_array(zarr.storage.ObjectStore(remote, read_only=True), mode="r")
        store = in_tensorstore(path, f"{url}/{case}/", http_request_concurrency={"limit": AT_ONCE})
        runs = {
            "fastchunk": lambda: fastchunk.read(array),
            "tensorstore": lambda: store.read().result(),
            "zarr fused": lambda: array[...],
        }
        job = f"HTTP, {case}"
        measure(runs[contender], WORKLOADS[case].values, job=job, group="storage", rounds=2)
