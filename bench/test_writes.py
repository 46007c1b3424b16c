"""Writes to a folder in memory, so that no disk sets the pace. Another library reads them back."""

import h5py
import hdf5plugin
import numpy as np
import zarr
from contenders import in_tensorstore, in_turns, with_pipeline
from workloads import WORKLOADS, frames, values_of

import fastchunk


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


@in_turns(
    ["field_blosc", "field_zstd", "volume_sharded", "image_small"],
    ["fastchunk", "zarrs", "tensorstore"],
)
def test_zarr_writes(measure, benchmark, scratch, case, contender, turn):
    values = WORKLOADS[case].values
    values = values[: len(values) // 2]
    WORKLOADS[case].create(scratch, values.shape)
    with with_pipeline("zarrs" if contender == "zarrs" else "fastchunk pipeline"):
        array, store = zarr.open_array(scratch), in_tensorstore(scratch, file_io_sync=False)

    def run():
        if contender == "tensorstore":
            store.write(values).result()
        else:
            array[...] = values

    def is_right(_):
        return np.array_equal(in_tensorstore(scratch).read().result(), values)

    measure(run, is_right, nbytes=values.nbytes, job=f"Zarr, {case}", group="writing", rounds=2)
    benchmark.extra_info["stored"] = size_of(scratch)


HDF5 = {
    "HDF5, bitshuffle-LZ4": hdf5plugin.Bitshuffle(),
    "HDF5, shuffle and deflate": {"shuffle": True, "compression": 4},
}


@in_turns(HDF5, ["fastchunk", "h5py"])
def test_hdf5_writes(measure, benchmark, scratch, case, contender, turn):
    values = values_of(frames, (8, 1024, 1024))

    def run():
        with h5py.File(scratch / "a.h5", "w") as file:
            dataset = file.create_dataset(
                "v", values.shape, "u4", chunks=(1, 512, 1024), **HDF5[case]
            )
            if contender == "h5py":
                dataset.write_direct(values)
            else:
                fastchunk.write(dataset, values, strict=True)

    def is_right(_):
        with h5py.File(scratch / "a.h5") as file:
            return np.array_equal(file["v"][...], values)

    measure(run, is_right, nbytes=values.nbytes, group="writing", rounds=2)
    benchmark.extra_info["stored"] = size_of(scratch)


ON_DISK = {"field_blosc": np.s_[:48], "image_small": np.s_[:2000]}


@in_turns(ON_DISK, ["fastchunk", "tensorstore", "zarrs"])
def test_overwrites_on_disk(measure, tmp_path, case, contender, turn):
    values = WORKLOADS[case].values[ON_DISK[case]]
    WORKLOADS[case].create(tmp_path, values.shape)
    with with_pipeline("zarrs" if contender == "zarrs" else "fastchunk pipeline"):
        array, store = zarr.open_array(tmp_path), in_tensorstore(tmp_path)

    def run():
        if contender == "tensorstore":
            store.write(values).result()
        else:
            array[...] = values

    def is_right(_):
        return np.array_equal(store.read().result(), values)

    measure(run, is_right, nbytes=values.nbytes, rounds=2)
