"""A write is seen by every cache of the same array, and leaves other arrays' caches alone."""

from unittest import mock

import numpy as np
import pytest
import zarr
from support.links import make_link
from support.pipeline import piped
from support.routes import ROUTES, opened_by
from zarr.storage import LocalStore, MemoryStore, WrapperStore

import fastchunk

VALUES = np.arange(24).reshape(4, 6)


def assign(array, values, selection):
    piped(array)[selection] = values


writers = pytest.mark.parametrize("write", [fastchunk.write, assign])


@writers
@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_cached_array_is_changed_under_another_name(tmp_path, write, route, zarr_format):
    folder = tmp_path / "c/0"
    plain = zarr.create_array(folder, data=VALUES, chunks=(2, 3), zarr_format=zarr_format)
    cached = fastchunk.open(opened_by("wrapped parent", folder), cache=2**20)
    cached[...]
    write(opened_by(route, folder), -1, 1)
    assert cached[1].tolist() == plain[1].tolist() == [-1] * 6


@writers
def test_two_stores_of_one_dict(write):
    array = zarr.create_array(chunks := {}, data=VALUES)
    cached = fastchunk.open(array, cache=2**20)
    cached[...]
    write(zarr.open_array(WrapperStore(MemoryStore(chunks))), -1, 1)
    assert cached[1].tolist() == [-1] * 6


@writers
@pytest.mark.parametrize("in_one_store", [True, False])
def test_a_write_to_one_array_keeps_the_cache_of_another(bucket, write, in_one_store):
    asked = []

    class Counting(WrapperStore):
        async def get(self, key, prototype, byte_range=None):
            asked.append(key)
            return await super().get(key, prototype, byte_range)

    kept = zarr.create_array(
        Counting(zarr.storage.FsspecStore.from_url(bucket)), name="a", data=VALUES
    )
    store, name = (kept.store, "ab") if in_one_store else ({}, "a")
    other = zarr.create_array(store, name=name, data=VALUES)
    cached = fastchunk.open(kept, cache=2**20)
    cached[...]
    write(other, -1, 1)
    asked.clear()
    assert (cached[...] == VALUES).all()
    assert asked == []
    write(kept, -1, 1)
    assert (cached[1] == -1).all()


def test_a_link_that_comes_to_lead_to_another_array(tmp_path):
    first, second = (zarr.create_array(tmp_path / name, data=VALUES) for name in "ab")
    make_link(link := tmp_path / "link", "a")
    cached = fastchunk.open(zarr.open_array(WrapperStore(LocalStore(link))), cache=2**20)
    assert (cached[...] == first[...]).all()
    link.unlink()
    make_link(link, "b")
    fastchunk.write(second, -1)
    assert (cached[...] == second[...]).all()


def test_a_path_that_goes_up_from_a_link(tmp_path):
    zarr.create_array(tmp_path / "far/array", data=VALUES)
    (tmp_path / "far/folder").mkdir()
    make_link(tmp_path / "link", "far/folder")
    path = f"{tmp_path}/link/../array"
    assert fastchunk.read(path).tolist() == zarr.open_array(path)[...].tolist()


def test_a_proxy_that_claims_the_class_of_its_store(tmp_path):
    store = zarr.storage.LocalStore(tmp_path)
    proxy = mock.AsyncMock(wraps=store, spec=type(store), read_only=False)
    array = zarr.create_array(zarr.storage.StorePath(proxy), shape=(4,), chunks=(2,), dtype="i4")
    fastchunk.write(array, 3)
    assert zarr.open_array(store)[...].tolist() == [3] * 4
