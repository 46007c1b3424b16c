"""h5py's calls and ours, mixed on one file, against a twin file that only h5py touches."""

import tempfile
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule
from support.arrays import assert_same
from support.meanwhile import MAY_FORK, delays, interrupted, side_by_side
from support.switch import gate_open

import fastchunk

LENGTH, WIDTH = 24, 512
LAYOUTS = [
    {"compression": "gzip", "shuffle": True},
    {"compression": "lzf", "fletcher32": True},
    {"compression": "lzf"},
    dict(hdf5plugin.Blosc()),
    dict(hdf5plugin.Bitshuffle()),
    dict(hdf5plugin.Zstd()),
    {"scaleoffset": 0},
    {},
    {"chunks": None, "maxshape": None},
]
WAYS = {
    "read-only": {"mode": "r"},
    "writable": {"mode": "r+"},
    "no chunk cache": {"mode": "r+", "rdcc_nbytes": 0},
    "page buffer": {"mode": "r+", "page_buf_size": 2**20},
    "read-only page buffer": {"mode": "r", "page_buf_size": 2**20},
    "no locking": {"mode": "r+", "locking": False},
    "SWMR reader": {"mode": "r", "swmr": True},
    "SWMR writer": {"mode": "r+", "libver": "latest"},
    "file object": {"mode": "r+"},
    "read-only file object": {"mode": "r"},
}
THROUGH_H5PY = ["h5py", "switch", "open switch"]
names = st.sampled_from("ab")
spans = st.tuples(st.floats(0, 1), st.floats(0, 1), st.sampled_from([1, 1, 1, 3])) | st.none()
flags = st.booleans()


@contextmanager
def switched(way):
    with ExitStack() as stack:
        if "switch" in way:
            stack.enter_context(fastchunk.h5py.enable())
        if "open" in way:
            stack.enter_context(gate_open())
        yield


def key_in(shape, rows, columns):
    def cut(length, span):
        first, last, step = span or (0, 1, 1)
        return slice(*sorted((int(first * length), int(last * length))), step)

    return cut(shape[0], rows), cut(shape[1], columns)


class Twins(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder, self.stack, self.way = tempfile.TemporaryDirectory(), ExitStack(), "writable"
        self.paths = [Path(self.folder.name, name) for name in ("ours.h5", "twin.h5")]

    @initialize(layouts=st.lists(st.sampled_from(LAYOUTS), min_size=2, max_size=2))
    def create_files(self, layouts):
        for path in self.paths:
            h5py.File(path, "w", libver="latest", fs_strategy="page").close()
        self.reopen("writable")
        for name, layout in zip("ab", layouts, strict=True):
            self.create(name, layout, (4, WIDTH))

    def teardown(self):
        self.stack.close()
        with self.folder, h5py.File(self.paths[0]) as ours, h5py.File(self.paths[1]) as twin:
            for name in twin:
                assert_same(ours[name][...], twin[name][...])

    def is_writable(self):
        return WAYS[self.way]["mode"] == "r+"

    @rule(way=st.sampled_from(list(WAYS)))
    def reopen(self, way):
        self.stack.close()
        self.way, self.files, self.kept, self.opened = way, [], {}, {}
        for path in self.paths:
            if "file object" in way:
                path = self.stack.enter_context(path.open(WAYS[way]["mode"] + "b"))
            self.files.append(file := self.stack.enter_context(h5py.File(path, **WAYS[way])))
            if way == "SWMR writer":
                file.swmr_mode = True

    @precondition(lambda self: self.is_writable() and self.way != "SWMR writer")
    @rule(
        name=names,
        layout=st.sampled_from(LAYOUTS),
        chunks=st.sampled_from([(4, WIDTH), (1, WIDTH), (7, 200)]),
    )
    def create(self, name, layout, chunks):
        """A dataset that is deleted and made again often gets the same address."""
        self.kept.pop(name, None), self.opened.pop(name, None)
        options = {"chunks": chunks, "maxshape": (None, WIDTH), "fillvalue": 5, **layout}
        for file in self.files:
            file.pop(name, None)
            file.create_dataset(name, (LENGTH, WIDTH), "u2", **options)

    def handles(self, name, is_kept):
        if is_kept and name not in self.kept:
            self.kept[name] = [file[name] for file in self.files]
        return self.kept[name] if is_kept else [file[name] for file in self.files]

    @precondition(is_writable)
    @rule(name=names, length=st.integers(1, 2 * LENGTH), is_kept=flags)
    def resize(self, name, length, is_kept):
        for dataset in self.handles(name, is_kept):
            if dataset.chunks and (self.way != "SWMR writer" or length > len(dataset)):
                dataset.resize(length, 0)

    @precondition(is_writable)
    @rule(
        name=names,
        place=st.tuples(spans, spans),
        spread=st.sampled_from([1, 4, 2**16]),  # No filter can shrink the widest.
        way=st.sampled_from([*THROUGH_H5PY, "usual", "strict", "assigned"]),
        is_kept=flags,
        seed=st.integers(0, 99),
    )
    def write(self, name, place, spread, way, is_kept, seed):
        ours, twin = self.handles(name, is_kept)
        key = key_in(twin.shape, *place)
        shape = np.broadcast_to(0, twin.shape)[key].shape
        twin[key] = values = np.random.default_rng(seed).integers(0, spread, shape, "u2")
        if way in THROUGH_H5PY:
            with switched(way):
                ours[key] = values
        elif way == "assigned":
            (self.opened[name][seed % 2] if name in self.opened else fastchunk.open(ours))[key] = (
                values
            )
        else:
            is_native = ours.chunks and ours.scaleoffset is None and ours.compression != "lzf"
            fastchunk.write(ours, values, key, strict=way == "strict" and bool(is_native))

    @precondition(is_writable)
    @rule(name=names, value=st.integers(6, 99), is_switched=flags)
    def write_beside_threads_that_read(self, name, value, is_switched):
        ours, twin = self.handles(name, is_kept=True)
        old, new = twin[...], np.full(twin.shape, value, "u2")
        twin[...] = new
        with switched("open switch" if is_switched else "h5py"):
            reads = [partial(fastchunk.read, ours), fastchunk.open(ours).read, lambda: ours[...]]
            *found, _ = side_by_side([*reads, partial(fastchunk.write, ours, new)])
        assert all(np.array_equal(one, old) or np.array_equal(one, new) for one in found)

    # A buffered file object runs signal handlers in the middle of HDF5's call, under h5py too.
    @precondition(lambda self: self.is_writable() and self.way != "file object")
    @rule(name=names, delay=delays, seed=st.integers(0, 99))
    def press_ctrl_c_during_a_write(self, name, delay, seed):
        ours, twin = self.handles(name, is_kept=True)
        new = np.random.default_rng(seed).integers(0, 4, twin.shape, "u2")
        is_interrupted = interrupted(delay, partial(fastchunk.write, ours, new))
        if not is_interrupted or np.array_equal(ours[...], new):
            twin[...] = new
        assert_same(ours[...], twin[...])

    @precondition(lambda self: MAY_FORK and self.way == "read-only")
    @rule(name=names, delay=delays)
    def read_in_threads_and_processes(self, name, delay):
        ours, twin = self.handles(name, is_kept=True)
        opened, expected = fastchunk.open(ours), twin[...]
        interrupted(delay, opened.read)
        checks = [lambda: assert_same(opened[...], expected)] * 2
        side_by_side(checks, checks)

    @precondition(is_writable)
    @rule()
    def flush(self):
        for file in self.files:
            file.flush()

    @rule(
        name=names,
        place=st.tuples(spans, spans),
        ways=st.permutations([*THROUGH_H5PY, "usual", "strict", "opened", "cached"]),
        is_kept=flags,
        has_out=flags,
    )
    def read(self, name, place, ways, is_kept, has_out):
        ours, twin = self.handles(name, is_kept)
        expected = twin[key := key_in(twin.shape, *place)]
        if name not in self.opened:
            self.opened[name] = fastchunk.open(ours), fastchunk.open(ours, cache=20_000)
        for way in ways[:3]:
            out = np.full_like(expected, 77) if has_out else None
            if way in THROUGH_H5PY:
                with switched(way):
                    found = ours[key]
            elif way in ("opened", "cached"):
                found = self.opened[name][way == "cached"].read(key, out=out)
            else:
                strict = way == "strict" and ours.scaleoffset is None
                found = fastchunk.read(ours, key, out=out, strict=strict)
            assert_same(found, expected)


TestTwins = Twins.TestCase
TestTwins.settings = settings(max_examples=settings().max_examples // 5, stateful_step_count=40)
