"""zarr's calls and ours, mixed on one array, against a twin that only zarr touches."""

import shutil
import tempfile
from functools import partial
from pathlib import Path

import numcodecs
import numpy as np
import zarr
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from support.arrays import assert_same, orthogonal, selections
from support.meanwhile import MAY_FORK, delays, interrupted, side_by_side
from support.pipeline import piped
from support.routes import ROUTES, opened_by
from support.writes import values_for

import fastchunk

LAYOUTS = [
    {"shards": (8, 6)},
    {"shards": {"shape": (4, 12), "index_location": "start"}, "compressors": None},
    {"compressors": zarr.codecs.BloscCodec()},
    {"zarr_format": 2, "compressors": numcodecs.LZ4(), "order": "F"},
    {"zarr_format": 2, "chunk_key_encoding": {"name": "v2", "separator": "/"}},
    {"zarr_format": 2, "filters": [numcodecs.Delta("i4")]},  # Only zarr writes this one,
    {"zarr_format": 2, "compressors": numcodecs.BZ2()},  # and only zarr reads this one.
]
CACHES = [0, 700, 2**20]  # none, about two chunks, and plenty
shapes = st.tuples(st.integers(1, 13), st.integers(1, 10))
handles = st.integers(0, 1)


class Handle:
    """One route to the array, with every kind of object that can be opened on it."""

    def __init__(self, route, folder):
        self.route = route
        self.stock = opened_by(route, folder)
        self.piped = piped(self.stock)
        self.opened = [fastchunk.open(self.stock, cache=cache) for cache in CACHES]


class ZarrTwin(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.folder = self.root / "c/0"  # This path looks like the key of a chunk.

    def teardown(self):
        shutil.rmtree(self.root)

    @initialize(
        shape=shapes,
        layout=st.sampled_from(LAYOUTS),
        fill=st.integers(0, 1),
        routes=st.tuples(st.sampled_from(ROUTES), st.sampled_from(ROUTES)),
    )
    def create(self, shape, layout, fill, routes):
        options = {"shape": shape, "chunks": (4, 3), "dtype": "i4", "fill_value": fill, **layout}
        zarr.create_array(self.folder, **options)
        self.twin = zarr.create_array({}, **options)
        self.expected = self.twin[...]
        self.handles = [Handle(route, self.folder) for route in routes]

    def draw_write(self, data):
        """Writes to the twin, and returns the selection and the values."""
        selection = data.draw(selections(self.expected.shape, backwards=False))
        if self.twin.shards and zarr.__version__.startswith("3.1."):
            # That zarr cannot write to a shard by a list or a mask, so the twin would fail.
            selection = tuple(slice(None) if np.ndim(item) else item for item in selection)
        values = data.draw(values_for(self.expected, selection, may_broadcast=False))
        self.twin.oindex[selection] = values
        self.expected = self.twin[...]
        return selection, values

    @rule(data=st.data(), nth=handles, threads=st.sampled_from([None, 1]))
    def write(self, data, nth, threads):
        selection, values = self.draw_write(data)
        fastchunk.write(self.handles[nth].stock, values, selection, threads=threads)

    @rule(data=st.data(), nth=handles)
    def write_through_the_pipeline(self, data, nth):
        selection, values = self.draw_write(data)
        self.handles[nth].piped.oindex[selection] = values

    @rule(data=st.data(), nth=handles)
    def write_with_zarr(self, data, nth):
        selection, values = self.draw_write(data)
        self.handles[nth].stock.oindex[selection] = values

    @rule(first=st.integers(2, 99))
    def write_rows_from_threads_and_processes(self, first):
        def write_every_fourth(start, array):
            for row in range(start, len(self.expected), 4):
                fastchunk.write(array, first + row, row)

        def write_in_child(start):
            write_every_fourth(start, opened_by(["plain", "wrapped"][start % 2], self.folder))

        in_children = [partial(write_in_child, start) for start in (2, 3)]
        on_threads = [partial(write_every_fourth, n, self.handles[n].stock) for n in (0, 1)]
        side_by_side(*[on_threads, in_children] if MAY_FORK else [on_threads + in_children])
        for row in range(len(self.expected)):  # A whole write would drop what lies beyond the edge.
            self.twin[row] = self.expected[row] = first + row

    @rule(nth=handles, delay=delays, value=st.integers(100, 199))
    def press_ctrl_c_during_a_write(self, nth, delay, value):
        """Every value is then old or new, and no lock is left."""
        array = self.handles[nth].stock
        interrupted(delay, partial(fastchunk.write, array, value, np.s_[::2]))
        found = fastchunk.read(array)
        assert ((found == self.expected) | (found == value)).all()
        fastchunk.write(array, value, np.s_[::2])
        self.twin[::2] = self.expected[::2] = value

    @rule(nth=handles, shape=shapes)
    def resize(self, nth, shape):
        """zarr's other handles must read the metadata again. Opened arrays do so themselves."""
        resized = self.handles[nth].stock
        for array in (resized, self.twin):
            array.resize(shape)
        # What lay beyond the edge is unspecified: zarr keeps or drops it, depending on the key.
        kept, found = tuple(map(slice, map(min, shape, self.expected.shape))), resized[...]
        assert_same(found[kept], self.expected[kept])
        self.twin[...] = self.expected = found
        for handle in self.handles:
            handle.stock = opened_by(handle.route, self.folder)
            handle.piped = piped(handle.stock)
        self.handles[nth].stock = resized

    @rule(nth=handles, route=st.sampled_from(ROUTES))
    def reopen(self, nth, route):
        self.handles[nth] = Handle(route, self.folder)

    @rule(data=st.data(), nth=handles)
    def read_a_part(self, data, nth):
        handle = self.handles[nth]
        selection = data.draw(selections(self.expected.shape, backwards=False))
        expected = orthogonal(self.expected, selection)
        assert_same(fastchunk.read(handle.stock, selection), expected)
        assert_same(handle.piped.oindex[selection], expected)
        for array in handle.opened:
            out = np.full(expected.shape, -7, "i4")
            assert_same(array.read(selection, out=out), expected)

    @invariant()
    def zarr_and_every_full_cache_agree_with_the_twin(self):
        assert_same(self.handles[0].stock[...], self.expected)
        assert_same(fastchunk.read(self.folder), self.expected)
        for handle in self.handles:
            assert_same(handle.opened[-1][...], self.expected)


# An example here costs about as much as twenty of an ordinary property test.
ZarrTwin.TestCase.settings = settings(
    max_examples=settings().max_examples // 20, stateful_step_count=15
)
TestZarrTwin = ZarrTwin.TestCase
