"""`convert` stores an xarray dataset, whether that is lazy, loaded or in dask."""

import dask.array
import numpy as np
import pytest
import xarray
from xarray.testing import assert_identical

import fastchunk

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*[Cc]onsolidated metadata"),
    pytest.mark.parametrize("name", ["b.zarr", "b.nc"]),
]


@pytest.mark.parametrize("chunks", [None, {"time": (2, 1)}])
def test_every_kind_of_variable(tmp_path, name, chunks):
    variables = {
        "v": (("time", "x"), np.arange(6.0).reshape(3, 2), {"units": "K", "list": [1, 2], "n": 1}),
        "flag": ("x", [True, False]),
        "words": ("x", ["été", "b"]),
        "objects": ("x", np.array(["a", "bc"], object)),
        "bytes": ("x", [b"abc", b"d"]),
        "when": ("x", np.array(["2020-01-01T01", "NaT"], "M8[ns]")),
        "long": ("x", np.array([1, 90], "m8[s]")),
        "scalar": 3,
    }
    times = xarray.date_range("2000-02-28", periods=3, calendar="noleap")
    dataset = xarray.Dataset(variables, {"time": times, "height": ("x", [2.0, 10])}, {"title": "a"})
    fastchunk.convert(dataset.chunk(chunks) if chunks else dataset, tmp_path / name)
    assert_identical(xarray.load_dataset(tmp_path / name), dataset)


@pytest.mark.parametrize("options", [{}, {"chunks": {}}, {"engine": "fastchunk"}])
def test_packing_is_kept_only_where_it_loses_nothing(tmp_path, months, name, options):
    with xarray.open_dataset(months(1)[0], **options) as dataset:
        for nth, change in enumerate([0, 1e-5, 100]):
            dataset["u"] = dataset.t + change
            dataset.u.encoding = dataset.t.encoding
            fastchunk.convert(dataset, tmp_path / name, overwrite=True)
            assert_identical(found := xarray.load_dataset(tmp_path / name), dataset.compute())
            assert [found[v].encoding["dtype"] for v in "tu"] == ["i2", "f8" if nth else "i2"]
        with pytest.raises(ValueError, match="overlaps the source"):
            fastchunk.convert(dataset, dataset.encoding["source"], overwrite=True)


@pytest.mark.parametrize(
    "options", [{}, {"chunks": "t=-1,x=20", "memory": "400kB"}, {"select": "t=3..50"}]
)
def test_each_task_of_dask_runs_once(tmp_path, name, options):
    def counted(block):
        calls.append(block.size)
        return block

    calls, values = [], np.random.default_rng(0).random((60, 900))
    lazy = dask.array.from_array(values, ((7, 8, 15, 15, 15), 900)).map_blocks(
        counted, meta=values[:0]
    )
    dataset = xarray.Dataset({"v": (("t", "x"), lazy - lazy.mean(0))})
    fastchunk.convert(dataset, tmp_path / name, **options)
    assert sum(calls) == values.size
    expected = dataset.isel(t=slice(3, 51)) if "select" in options else dataset
    assert_identical(xarray.load_dataset(tmp_path / name), expected.compute())
