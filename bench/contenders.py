"""The other ways of doing the job, and the order in which everything is run."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numcodecs
import numpy as np
import pytest
import tensorstore
import zarr
from support.encoders import region_of

import fastchunk

TURNS = 3
CORES = len(os.sched_getaffinity(0))
POOL = ThreadPoolExecutor(CORES)
PIPELINES = {
    "fastchunk pipeline": "fastchunk.zarr.Pipeline",
    "zarr": "zarr.core.codec_pipeline.BatchedCodecPipeline",
    "zarr fused": "zarr.core.codec_pipeline.FusedCodecPipeline",
    "zarrs": "zarrs.ZarrsCodecPipeline",
}
READERS = ["fastchunk", *PIPELINES, "tensorstore", "zarrista", "z5py"]


def in_turns(cases, contenders):
    """Contenders take turns at each case, so that a noisy minute hits them all."""
    runs = [(case, name, turn) for case in cases for turn in range(TURNS) for name in contenders]
    return pytest.mark.parametrize(("case", "contender", "turn"), runs)


def with_pipeline(name):
    if name == "zarrs":
        pytest.importorskip("zarrs")
    if name == "zarr fused" and not hasattr(zarr.core.codec_pipeline, "FusedCodecPipeline"):
        pytest.skip("needs zarr 3.4")
    return zarr.config.set({"codec_pipeline.path": PIPELINES[name]})


def in_tensorstore(path, url=None, **context):
    driver = "zarr" if (path / ".zarray").exists() else "zarr3"
    spec = {"driver": driver, "kvstore": url or f"file://{path}/", "context": context}
    return tensorstore.open(spec, recheck_cached="open").result()


def in_z5py(path):
    """z5py finds arrays only inside a group, so this links the array into one."""
    z5py, version = pytest.importorskip("z5py"), zarr.open_array(path).metadata.zarr_format
    if not (group := path.with_name(f"{path.name} group")).exists():
        zarr.create_group(group, zarr_format=version)
        (group / "array").symlink_to(path)
    array = z5py.File(group, "r", use_zarr_format=True, zarr_format=version)["array"]
    array.n_threads = CORES
    return array


def reader(name, path):
    """A function from a selection to its values, with the array already open."""
    if name == "fastchunk":
        return partial(fastchunk.read, zarr.open_array(path, mode="r"), strict=True)
    if name in PIPELINES:
        with with_pipeline(name):
            return zarr.open_array(path, mode="r").__getitem__
    if isinstance(next(iter(zarr.open_array(path).compressors), None), numcodecs.LZ4):
        pytest.skip(f"{name} has no plain LZ4")
    if name == "tensorstore":
        store = in_tensorstore(path)
        return lambda selection: store[selection].read().result()
    if name == "z5py":
        return in_z5py(path).__getitem__
    zarrista, stores = map(pytest.importorskip, ("zarrista", "zarrista.store"))
    array = zarrista.Array.open(stores.FilesystemStore(path))
    return lambda selection: array[selection].to_numpy()


def decoder(name, chunks, chunk_shape, codec, **options):
    """A function that decodes a dict of chunks into the array that it is given."""
    stored = list(chunks.values())
    work = [(region_of(position, chunk_shape), chunk) for position, chunk in chunks.items()]

    def naive(out):
        for region, chunk in work:
            decoded = codec.decode(chunk) if codec else chunk
            out[region] = np.frombuffer(decoded, out.dtype).reshape(chunk_shape)
        return out

    def in_threads(out):
        """The loop at its best: for each core a run of chunks, and a buffer that is reused."""

        def run_of(nth):
            buffer = np.empty(chunk_shape, out.dtype)
            for region, chunk in work[len(work) * nth // CORES : len(work) * (nth + 1) // CORES]:
                decoded = codec.decode(chunk, buffer) if codec else np.frombuffer(chunk, out.dtype)
                out[region] = decoded.reshape(chunk_shape)

        list(POOL.map(run_of, range(CORES)))
        return out

    def ours(out):
        return fastchunk.decode_into(
            stored, out, chunk_shape=chunk_shape, codec=codec or "raw", **options
        )

    return {"naive": naive, "naive in threads": in_threads, "fastchunk": ours}[name]


def touched_like(values):
    return np.full_like(values, 77)
