"""Files that xarray closes to make room for others, and opens again."""

import numpy as np
import pytest
import xarray
from support.arrays import assert_same

import fastchunk

COUNTS = np.arange(600 * 1000).reshape(600, 1000) % 999


def write(path, values, scale, units="days since 2000-01-01", **options):
    packed = {"dtype": "i2", "scale_factor": scale, "_FillValue": -1}
    variables = {
        "t": (("y", "x")[: values.ndim], values * scale),
        "when": ("z", [1, 2], {"units": units}),
    }
    xarray.Dataset(variables).to_netcdf(
        new := path.with_suffix(".new"), encoding={"t": packed}, **options
    )
    new.replace(path)


@pytest.mark.parametrize(
    "values", [COUNTS, COUNTS[:3, :4], COUNTS[0, 5]], ids=["large", "small", "scalar"]
)
@pytest.mark.parametrize("backend", ["netcdf4", "h5netcdf", "scipy"])
def test_values_are_never_decoded_by_the_attributes_of_another_file(tmp_path, backend, values):
    write(path := tmp_path / "a.nc", values, 0.5, engine=backend)
    write(other := tmp_path / "other.nc", COUNTS[0], 1.0)
    with (
        xarray.set_options(file_cache_maxsize=1),
        xarray.open_dataset(path, engine="fastchunk", backend=backend, cache=False) as dataset,
    ):
        assert_same(dataset.t.values, np.asarray(values * 0.5))
        xarray.load_dataset(other)
        write(path, values + 1, 0.5, engine=backend)
        assert_same(dataset.t.values, np.asarray(values * 0.5 + 0.5))
        xarray.load_dataset(other)
        write(path, values, 2.0, "days since 2020-01-01", engine=backend)
        for name in "t", "when":
            with pytest.raises(OSError, match=rf"{name} in .*a\.nc has been replaced"):
                dataset[name].load()


def test_h5netcdf_on_threads_with_more_files_than_xarray_keeps_open(tmp_path):
    for n in range(6):
        encoding = {"t": {"zlib": True, "chunksizes": (10, 1000)}}
        dataset = xarray.Dataset({"t": (("y", "x"), COUNTS + n)})
        dataset.to_netcdf(tmp_path / f"{n}.nc", encoding=encoding)
    options = {"engine": "fastchunk", "backend": "h5netcdf", "strict": True, "chunks": {"y": 100}}
    paths = sorted(tmp_path.iterdir())
    with (
        xarray.set_options(file_cache_maxsize=2),
        xarray.open_mfdataset(paths, combine="nested", concat_dim="n", **options) as joined,
    ):
        assert fastchunk.explain(joined.t).native
        for _ in range(5):
            found = joined.t.sum("n").compute(num_workers=8)
            assert_same(found.values, 6 * COUNTS + 15)
