"""Arrays that travel: by pickle, by fork, and to dask's workers."""

import pickle

import numpy as np
import pytest
import xarray
import zarr
from support.pipeline import counting_calls, piped
from support.programs import run_program

import fastchunk.zarr

VALUES = np.arange(64 * 48, dtype="i4").reshape(64, 48)


@pytest.mark.parametrize("in_memory", [False, True])
def test_a_pickled_array_keeps_the_pipeline(tmp_path, in_memory):
    store = {} if in_memory else tmp_path / "array"
    array = piped(zarr.create_array(store, data=VALUES, chunks=(8, 8), shards=(32, 24)))
    array[...]
    (tmp_path / "pickle").write_bytes(pickle.dumps(array))
    program = """
        import pickle
        array = pickle.load(open("pickle", "rb"))
        print(type(array.async_array.codec_pipeline).__module__, array[...].sum())
    """
    assert run_program(program, tmp_path, prelude="") == f"fastchunk.zarr {VALUES.sum()}"


def test_selected_by_environment_and_used_after_a_fork(tmp_path, monkeypatch):
    zarr.create_array(tmp_path / "array", data=VALUES, chunks=(8, 8))
    monkeypatch.setenv("ZARR_CODEC_PIPELINE__PATH", "fastchunk.zarr.Pipeline")
    program = """
        import os, zarr
        array = zarr.open_array("array")
        total = array[...].sum()
        if (child := os.fork()) == 0:
            os._exit(int(array[...].sum() != total))
        print(type(array.async_array.codec_pipeline).__module__, total, os.waitpid(child, 0)[1])
    """
    assert run_program(program, tmp_path, prelude="") == f"fastchunk.zarr {VALUES.sum()} 0"


@pytest.fixture
def dataset(tmp_path):
    variables = xarray.Dataset({"t": (("y", "x"), VALUES)})
    variables.to_zarr(tmp_path / "data", encoding={"t": {"chunks": (16, 24)}}, consolidated=False)
    return tmp_path / "data"


def test_xarray_with_threads(dataset):
    with fastchunk.zarr.enable(), counting_calls() as counts:
        assert xarray.open_zarr(dataset, consolidated=False).t.sum().compute() == VALUES.sum()
    assert counts == {"native": 8}


def test_xarray_on_a_cluster_of_processes(tmp_path, dataset):
    program = """
        import logging, xarray
        from distributed import Client
        import fastchunk.zarr

        def count_native_reads():
            real = fastchunk.zarr.Pipeline._read_natively
            def counted(*arguments):
                results = real(*arguments)
                with open("reads", "a") as log:
                    print(os.getpid(), file=log)
                return results
            fastchunk.zarr.Pipeline._read_natively = counted

        if __name__ == "__main__":
            fastchunk.zarr.enable()
            options = dict(host="127.0.0.1", dashboard_address=None, silence_logs=logging.CRITICAL)
            with Client(n_workers=2, threads_per_worker=1, **options) as client:
                client.run(count_native_reads)
                total = xarray.open_zarr("data", consolidated=False).t.sum().compute().item()
                workers = set(client.run(os.getpid).values())
            readers = list(map(int, open("reads")))
            print(total, len(readers), set(readers) <= workers, os.getpid() in workers)
    """
    # A cluster warns when another one has its usual port.
    assert run_program(program, tmp_path, silent=False) == f"{VALUES.sum()} 8 True False"
