"""The xarray engine on a netCDF file at a URL."""

import pickle

import numpy as np
import pytest
import xarray
from support.arrays import assert_same
from support.programs import run_program

VALUES = np.random.default_rng(0).random((100, 100, 100))


def write(path, values=VALUES):
    variables = {"t": (("z", "y", "x"), values), "names": ("z", np.array(["a"] * 100, object))}
    xarray.Dataset(variables).to_netcdf(path, encoding={"t": {"chunksizes": (1, 100, 100)}})


@pytest.mark.parametrize("status", [400, 403, 404])
def test_a_url_without_a_suffix(tmp_path, server, status):
    write(tmp_path / "data")
    server.status_of_missing = status
    with xarray.open_dataset(f"{server.url}/data", engine="fastchunk", strict=True) as dataset:
        assert_same(dataset.t.values, VALUES)


def test_a_pickled_dataset_keeps_to_the_version_that_was_opened(tmp_path, server):
    write(tmp_path / "a.nc")
    with xarray.open_dataset(f"{server.url}/a.nc", engine="fastchunk") as dataset:
        pickled = pickle.dumps(dataset)
        with pickle.loads(pickled) as twin:
            assert_same(twin.t.values, VALUES)
        write(tmp_path / "a.nc", -VALUES)
        for load in dataset.load, lambda: pickle.loads(pickled):
            with pytest.raises(OSError, match="has been replaced"):
                load()


def test_unclosed_datasets_in_reference_cycles(tmp_path, server):
    """The program collects on fsspec's thread, as Python does by chance about every 13 opens."""
    write(tmp_path / "a.nc")
    program = """
        import faulthandler, gc, xarray
        from fsspec.implementations.http import HTTPFileSystem
        faulthandler.dump_traceback_later(60, exit=True)
        gc.collect(), gc.freeze()
        encode_url, requests = HTTPFileSystem.encode_url, []

        def collect_and_encode(*arguments):
            requests.append(None)
            if len(requests) > 1 + nth % 4:
                gc.collect()
            return encode_url(*arguments)

        HTTPFileSystem.encode_url = collect_and_encode
        for nth in range(8):
            requests.clear()
            dataset = xarray.open_dataset(sys.argv[1], engine="fastchunk")
            dataset.encoding["cycle"] = dataset
            assert dataset.names[3] == "a" and dataset.t[nth].shape == (100, 100)
            del dataset
        print("done")
    """
    assert run_program(program, tmp_path, f"{server.url}/a.nc") == "done"
