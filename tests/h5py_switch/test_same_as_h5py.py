"""Under the switch, h5py gives the values, types and errors that it gives without."""

import pickle
import threading

import anndata
import h5py
import hdf5plugin
import numpy as np
import pytest
import scipy.sparse
import xarray
from support.arrays import assert_same, sample
from support.programs import run_program
from support.switch import counting_native_calls, gate_open
from tblib import pickling_support

import fastchunk

SHAPE = (12, 20, 30)
LAYOUTS = {
    "deflate": {"chunks": (5, 8, 30), "compression": 1, "shuffle": True},
    "bitshuffle": {"chunks": (1, 20, 30), **hdf5plugin.Bitshuffle()},
    "contiguous": {},
}
KEYS = [
    *(..., (), 3, -1, np.int8(2), np.s_[1, 2, 3], np.s_[1, 2, 3, ...], np.s_[2:9:3, ..., 4:]),
    *(np.s_[[1, 5, 6]], np.s_[2, :, np.array([0, 29])], np.s_[np.arange(12) % 5 == 0], [[]]),
    *(np.s_[[-3, -1]], [True] * 12, np.ones(SHAPE, bool), h5py.MultiBlockSlice(0, 4, 2, 3)),
    *(np.s_[5:2], np.s_[:99], np.s_[::-1], np.s_[3:2:-1], np.s_[::0], [5, 1], [1, 1], [1, 12], 12),
    *(np.s_[[1, 2], [3, 4]], np.s_[..., ...], np.s_[0, 0, 0, 0], None, "field", 1.5, np.s_[:1.5]),
    *(True, (1, 2), ((1, 2),), np.array(3), np.array([[1]]), np.array([2, 1], "u1"), range(3)),
    np.ma.array([1, 2], mask=[0, 1]),
]


def outcome(call, *arguments):
    try:
        result = call(*arguments)
    except Exception as error:
        return type(error), str(error)
    values = np.asarray(result)
    return type(result), values.shape, values.dtype, values.dtype.metadata, values.tolist()


def read_direct(dataset, dtype, *keys, shape=SHAPE):
    dataset.read_direct(out := np.full(shape, 7, dtype), *keys)
    return out


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["i4", ">u2", "f2", "?", h5py.enum_dtype({"a": 0}, "u1"), "S3"])
@pytest.mark.parametrize("mode", ["r", "r+"])
def test_reads(tmp_path, layout, dtype, mode):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("d", data=(sample(SHAPE, "u2") % 999).astype(dtype), **LAYOUTS[layout])
    calls = [
        *(lambda d, key=key: d[key] for key in KEYS),
        *(lambda d, to=to: d.astype(to)[1:] for to in ("i1", "f8", "S5", "c8")),
        *(lambda d, to=to: np.asarray(d, to) for to in (None, "u1", "f4")),
        lambda d: np.asarray(d.astype("f4")),
        lambda d: d.__array__(None, False),
        list,
        lambda d: read_direct(d, d.dtype),
        lambda d: read_direct(d, "i1", np.s_[2:4], np.s_[6:10:2]),
        lambda d: read_direct(d, "f8", np.s_[2], None),
        lambda d: read_direct(d, "f8", np.s_[[2, 3]], None, shape=(2, 20, 30)),
        lambda d: read_direct(d, "f8", None, np.s_[::-1]),
        lambda d: d.read_direct(np.empty(SHAPE, order="F")),
    ]
    with h5py.File(tmp_path / "a.h5", mode) as file:
        expected = [outcome(call, file["d"]) for call in calls]
        with gate_open(), fastchunk.h5py.enable(), counting_native_calls() as counts:
            dataset = file["d"]
            for _ in range(2):
                for call, wanted in zip(calls, expected, strict=True):
                    assert outcome(call, dataset) == wanted
    assert counts["native read"] > 20


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("given", ["i2", "f8", ">i4"])
def test_writes(tmp_path, layout, given):
    values = sample(SHAPE, "i4").astype(given)
    calls = [
        *(lambda d, key=key: d.__setitem__(key, values[0, 0]) for key in KEYS),
        *(lambda d, key=key: d.__setitem__(key, values[key]) for key in KEYS),
        lambda d: d.__setitem__(0, values[None, :1]),
        lambda d: d.__setitem__(..., values[:, :1]),
        lambda d: d.__setitem__(..., values.T),
        lambda d: d.__setitem__(..., np.ma.masked_less(values, 0)),
        lambda d: d.write_direct(values),
        lambda d: d.write_direct(values, np.s_[:2], np.s_[5:7]),
        lambda d: d.write_direct(values, np.s_[3]),
        lambda d: d.write_direct(np.asfortranarray(values)),
    ]
    with h5py.File(tmp_path / "a.h5", "w") as file, counting_native_calls() as counts:
        ours, twin = (file.create_dataset(name, SHAPE, "i2", **LAYOUTS[layout]) for name in "ab")
        for call in calls:
            ours[...] = twin[...] = 0
            with gate_open(), fastchunk.h5py.enable():
                found = outcome(call, ours)
            assert found == outcome(call, twin)
            assert_same(ours[...], twin[...])
    assert (counts["native write"] > 15) == (layout != "contiguous")


@pytest.mark.parametrize(
    ("options", "is_native"),
    [
        ({}, True),
        ({"dtype": "i1", "shape": (300, 400), "maxshape": (None, 400), "fillvalue": 3}, True),
        ({"dtype": "f2"}, False),
        ({"shape": (400, 300)}, False),
        ({"compression": "lzf"}, False),
        ({"compression": None}, False),
    ],
)
def test_creating_a_dataset_with_its_values(tmp_path, options, is_native):
    options = {"data": sample((400, 300), "i4").T, "compression": "gzip", **options}
    with h5py.File(tmp_path / "a.h5", "w") as file, np.errstate(over="ignore"):
        twin = file.create_dataset("twin", **options)
        with fastchunk.h5py.enable(), counting_native_calls() as counts:
            ours = file.create_dataset("a/b", **options)
        assert counts["native write"] == is_native
        for name in ("chunks", "maxshape", "fillvalue", "compression"):
            assert getattr(ours, name) == getattr(twin, name)
        assert_same(ours[...], twin[...])


def test_only_small_calls_on_a_writable_file_are_h5pys(tmp_path):
    values = sample((40, 200, 300), "i4")
    with fastchunk.h5py.enable(), counting_native_calls() as counts:
        with h5py.File(tmp_path / "a.h5", "w") as file:
            file.create_dataset("small", data=values[0, :10], compression=1)[...]
            file.create_dataset("d", values.shape, "i4", chunks=(4, 20, 30), compression=1)
            file["d"][0, 0] = file["d"][0, 1]
            assert not counts
            file["d"][...] = values
        with h5py.File(tmp_path / "a.h5") as file:
            assert file["d"][1, 2, 3] == values[1, 2, 3]
            assert_same(np.array(list(file["d"])), values)
    assert counts == {"native write": 1, "native read": 41}


def test_a_dataset_that_fits_in_hdf5s_cache_is_compressed_natively_only_once(tmp_path):
    values = sample((400, 500), "i4")
    with fastchunk.h5py.enable(), counting_native_calls() as counts:
        with h5py.File(tmp_path / "a.h5", "w") as file:
            dataset = file.create_dataset("d", values.shape, "i4", chunks=(100, 500), compression=1)
            dataset[...] = values
            for _ in range(3):
                dataset[...] = dataset[...] + 1
        assert counts == {"native write": 1}
    with h5py.File(tmp_path / "a.h5") as file:
        assert_same(file["d"][...], values + 3)


def test_small_and_large_reads_see_the_same_version_of_a_part(tmp_path):
    shape, part = (4, 200, 200), tmp_path / "part.h5"
    layout = h5py.VirtualLayout(shape, "i4")
    layout[:] = h5py.VirtualSource(str(part), "d", shape)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_virtual_dataset("d", layout)
    with fastchunk.h5py.enable(), h5py.File(tmp_path / "a.h5") as file:
        dataset = file["d"]
        for value in 1, 2:
            with h5py.File(tmp_path / "new.h5", "w") as new:
                new.create_dataset("d", data=np.full(shape, value, "i4"), compression="lzf")
            (tmp_path / "new.h5").replace(part)
            assert dataset[0, 0, 0] == dataset[...].max() == dataset[0, 0, 0] == value


@pytest.mark.parametrize("key", [..., np.s_[100, 0]])
def test_damage_is_an_error_of_both_kinds(tmp_path, key):
    with h5py.File(tmp_path / "a.h5", "w") as file, fastchunk.h5py.enable():
        dataset = file.create_dataset(
            "d", data=np.ones((300, 400)), chunks=(10, 400), compression=1
        )
        dataset.id.write_direct_chunk((100, 0), b"junk")
        with pytest.raises(OSError, match=r"chunk \(10, 0\) of /d") as raised:
            dataset[key]
    pickling_support.install(raised.value)  # as dask does
    copy = pickle.loads(pickle.dumps(raised.value))
    assert str(copy) == str(raised.value)
    assert (isinstance(copy, fastchunk.DecodeError), copy.chunk) == (True, (10, 0))


def test_a_closed_file_and_one_that_has_changed_since(tmp_path):
    for value in (1, 2):
        with h5py.File(tmp_path / "a.h5", "w") as file:
            file.create_dataset(
                "d", data=np.full((300, 400), value), chunks=(99, 400), compression=1
            )
        with fastchunk.h5py.enable():
            with h5py.File(tmp_path / "a.h5") as file:
                dataset = file["d"]
                assert [file["d"][row].max() for row in (0, 1)] == [dataset[2].min(), value]
            with pytest.raises(OSError, match="identifier"):
                dataset[0]


@pytest.mark.parametrize(
    "change",
    [
        {"fillvalue": 4},
        {"dtype": ">i4"},
        {"chunks": (50, 400)},
        {"compression": 1, "shuffle": True},
    ],
)
def test_a_dataset_that_is_deleted_and_made_again_at_the_same_address(tmp_path, change):
    options = {"shape": (300, 400), "dtype": "i4", "chunks": (100, 400), "compression": 1}
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for now in (options, options | change):
            file.pop("d", None)
            file.create_dataset("d", **now)
            with fastchunk.h5py.enable():
                file["d"][:200] = values = sample((200, 400), "i4")
                found = file["d"][...]
            assert_same(found, file["d"][...])
            assert (found[:200] == values).all()


def test_a_filter_that_h5py_lacks_is_still_an_error(tmp_path, monkeypatch):
    monkeypatch.setenv("HDF5_PLUGIN_PATH", str(tmp_path))  # netCDF4 points it to its own plugins.
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("d", data=np.ones((300, 400)), **hdf5plugin.Zstd())
    program = """
        import h5py
        fastchunk.h5py.enable()
        try:
            h5py.File("a.h5")["d"][...]
        except OSError as error:
            print(type(error).__name__)
    """
    assert run_program(program, tmp_path) == "OSError"


def test_leaving_restores_h5py_in_any_order():
    def methods():
        return dict(vars(h5py.Dataset)), dict(vars(h5py.Group))

    before = methods()
    first, second = fastchunk.h5py.enable(), fastchunk.h5py.enable()
    during = methods()
    for _ in range(2):
        first.__exit__()
        assert methods() == during != before
    second.__exit__()
    assert methods() == before


def test_switching_while_other_threads_read_and_write(tmp_path):
    failures = []

    def work(dataset):
        for value in range(40):
            dataset[...] = np.full(dataset.shape, value)
            failures.extend(np.unique(dataset[...])[1:])  # h5py does each call in one step.

    with h5py.File(tmp_path / "a.h5", "w") as file:
        dataset = file.create_dataset("d", (300, 400), "i8", chunks=(50, 400), compression=1)
        threads = [threading.Thread(target=work, args=[dataset]) for _ in range(3)]
        for thread in threads:
            thread.start()
        while any(thread.is_alive() for thread in threads):
            with fastchunk.h5py.enable():
                threads[0].join(0.003)
        assert (failures, dataset[0, 0]) == ([], 39)


def test_libraries_on_top_of_h5py(tmp_path):
    counts = scipy.sparse.random(400, 2000, density=0.1, format="csr", dtype="f4", rng=0)
    weather = xarray.Dataset({"t": (("y", "x"), sample((300, 400), "i4"))})
    with fastchunk.h5py.enable(), counting_native_calls() as native:
        anndata.AnnData(counts).write_h5ad(tmp_path / "a.h5ad", compression="gzip")
        assert (counts != anndata.read_h5ad(tmp_path / "a.h5ad").X).nnz == 0
        weather.to_netcdf(tmp_path / "a.nc", engine="h5netcdf", encoding={"t": {"zlib": True}})
    assert native == {"native write": 3, "native read": 5}
    assert xarray.load_dataset(tmp_path / "a.nc", engine="netcdf4").identical(weather)


def test_a_closed_dataset_that_has_been_read_raises_as_in_h5py(tmp_path):
    def error_after_closing():
        with h5py.File(tmp_path / "a.h5") as file:
            (dataset := file["d"])[0]
        with pytest.raises((OSError, RuntimeError, ValueError)) as raised:
            dataset[0]
        return raised.type

    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["d"] = np.arange(9)
    expected = error_after_closing()
    with fastchunk.h5py.enable():
        assert error_after_closing() is expected
