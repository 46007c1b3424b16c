"""An HDF5 file and a Zarr shard on a server, which are replaced between reads and during them."""

import gc
import itertools
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import fsspec
import h5py
import numpy as np
import pytest
import xarray
import zarr
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule
from support.meanwhile import MAY_FORK, delays, interrupted, side_by_side
from support.server import remote_store, serving

import fastchunk

VALUES = np.random.default_rng(0).integers(1, 2**20, (64, 4096), "i4")
keys = st.sampled_from([np.s_[...], np.s_[3], np.s_[60], np.s_[::9, 7], np.s_[20:24]])


def version_in(found, key):
    """Version n holds `VALUES + n`. This fails unless all values are of one version."""
    (version,) = np.unique(found - VALUES[key])
    return version


@contextmanager
def unless_replaced():
    try:
        yield
    except OSError as error:
        if "has been replaced" not in str(error):
            raise


# Ctrl-C may arrive between the making of a coroutine and its start, and Python then warns.
pytestmark = pytest.mark.filterwarnings("ignore:coroutine .* was never awaited:RuntimeWarning")


class Replaced(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.stack, self.version, self.files = ExitStack(), 0, []
        gc.disable()  # The reason is given in the fixture `server`.
        self.stack.callback(gc.enable)
        self.folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        self.server = self.stack.enter_context(serving(self.folder))
        self.stack.enter_context(fastchunk.h5py.enable())
        self.prepare()
        (self.folder / "new/zarr.json").rename(self.folder / "zarr.json")
        (self.folder / "c/0").mkdir(parents=True)
        self.publish()

    def teardown(self):
        self.stack.close()

    def prepare(self):
        self.version += 1
        values = VALUES + self.version
        options = {"chunks": (1, 4096), "shards": values.shape, "overwrite": True}
        zarr.create_array(self.folder / "new", data=values, **options)
        with h5py.File(self.folder / "new/a.h5", "w") as file:
            file.create_dataset("v", data=values, chunks=(1, 2048))

    def publish(self):
        for name in "a.h5", "c/0/0":
            with suppress(FileNotFoundError):
                (self.folder / "new" / name).replace(self.folder / name)

    @rule(requests=st.none() | st.integers(0, 4))
    def replace(self, requests):
        """The files are replaced now, or after so many more requests."""
        self.server.before_reply = lambda *_: None
        self.prepare()
        count = itertools.count()
        if requests is None:
            self.publish()
        else:
            self.server.before_reply = lambda *_: next(count) == requests and self.publish()

    @rule(
        way=st.sampled_from(["switch", "read", "open", "engine"]),
        cache=st.sampled_from(["bytes", "blockcache"]),
    )
    def open_file(self, way, cache):
        url = f"{self.server.url}/a.h5"
        if way == "engine":
            options = {"engine": "fastchunk", "phony_dims": "sort", "cache": False}
            with unless_replaced():
                variable = self.stack.enter_context(xarray.open_dataset(url, **options)).v
                self.files.append((lambda key: variable[key].values, set()))
            return
        stream = fsspec.filesystem("http").open(url, block_size=2**16, cache_type=cache)
        dataset = self.stack.enter_context(h5py.File(stream))["v"]
        reads = {"switch": dataset.__getitem__, "read": partial(fastchunk.read, dataset)}
        self.files.append((reads.get(way) or fastchunk.open(dataset).read, set()))

    def check_file(self, nth, key):
        """All reads of one open file give one version, until they raise an error."""
        read, versions = self.files[nth % len(self.files)]
        with unless_replaced():
            versions.add(version_in(read(key), key))
        assert len(versions) <= 1

    @precondition(lambda self: self.files)
    @rule(nth=st.integers(0, 9), key=keys, delay=st.none() | delays)
    def read_file(self, nth, key, delay):
        if delay is not None:
            interrupted(delay, partial(self.check_file, nth, key))
        self.check_file(nth, key)

    @precondition(lambda self: self.files)
    @rule(nth=st.integers(0, 9), chosen=st.lists(keys, min_size=2, max_size=3))
    def read_file_from_threads_and_a_process(self, nth, chosen):
        checks = [partial(self.check_file, nth, key) for key in chosen]
        side_by_side(checks, checks[:1] if MAY_FORK else [])

    @rule(
        client=st.sampled_from(["fsspec", "obstore"]),
        rows=st.lists(st.integers(0, 63), min_size=1, max_size=3),
    )
    def read_shard(self, client, rows):
        array = fastchunk.open(zarr.open_array(remote_store(client, self.server.url), mode="r"))
        for row in rows:
            assert version_in(array[row], row) <= self.version


TestReplaced = Replaced.TestCase
TestReplaced.settings = settings(max_examples=settings().max_examples // 30, stateful_step_count=25)
