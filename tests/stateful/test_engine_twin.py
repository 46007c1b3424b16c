"""More netCDF files than xarray keeps open, replaced meanwhile, against the netcdf4 engine."""

import shutil
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import xarray
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule
from support.meanwhile import side_by_side
from support.programs import renames_open_files

FILES, KEPT_OPEN = 5, 3
numbers = st.integers(0, FILES - 1)


class Twins(RuleBasedStateMachine):
    """Each version of each file has a copy that never changes, which only netcdf4 reads."""

    def __init__(self):
        super().__init__()
        self.stack = ExitStack()
        self.folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        self.stack.enter_context(xarray.set_options(file_cache_maxsize=KEPT_OPEN))
        self.stack.enter_context(mock.patch("fastchunk.xarray._values.SMALL_VARIABLE", 0))
        self.versions = [[] for _ in range(FILES)]
        self.opened = []

    def teardown(self):
        self.stack.close()

    @rule(number=numbers, scale=st.sampled_from([0.5, 2.0]), rows=st.sampled_from([2, 5]))
    def replace(self, number, scale, rows):
        counts = np.random.default_rng([number, len(self.versions[number])]).integers(
            0, 99, (9, 40)
        )
        encoding = {"dtype": "i2", "scale_factor": scale, "_FillValue": 7, "zlib": True}
        xarray.Dataset({"t": (("y", "x"), counts * scale)}).to_netcdf(
            twin := self.folder / "twin.nc", encoding={"t": encoding | {"chunksizes": (rows, 40)}}
        )
        self.versions[number].append(xarray.load_dataset(twin, engine="netcdf4").t)
        shutil.move(twin, self.folder / f"{number}.nc")

    @rule(
        number=numbers,
        chunk_cache=st.sampled_from([None, None, 0, 1000]),
        backend=st.sampled_from(["netcdf4", "h5netcdf"]),
    )
    def open(self, number, chunk_cache, backend):
        if not self.versions[number]:
            self.replace(number, 0.5, 2)
        options = {"engine": "fastchunk", "cache": False, "chunk_cache": chunk_cache}
        options |= {"backend": backend}
        dataset = xarray.open_dataset(self.folder / f"{number}.nc", **options)
        self.opened.append((number, self.stack.enter_context(dataset)))

    @precondition(lambda self: self.opened)
    @rule(data=st.data())
    def close(self, data):
        """xarray opens the file again when it is next read."""
        self.opened[data.draw(st.integers(0, len(self.opened) - 1))][1].close()

    @precondition(lambda self: self.opened)
    @rule(data=st.data(), key=st.sampled_from([np.s_[:], np.s_[3], np.s_[:, 5], np.s_[[8, 1]]]))
    def read(self, data, key):
        self.check(*self.opened[data.draw(st.integers(0, len(self.opened) - 1))], key)

    @precondition(lambda self: self.opened)
    @rule()
    def read_all_on_threads(self):
        side_by_side([partial(self.check, *opened, np.s_[:]) for opened in self.opened])

    def check(self, number, dataset, key):
        scale, versions = dataset.t.encoding["scale_factor"], self.versions[number]
        try:
            found = dataset.t[key].load()
        except OSError:
            assert any(version.encoding["scale_factor"] != scale for version in versions)
        else:
            assert any(found.equals(version[key]) for version in versions)


TestTwins = renames_open_files(Twins.TestCase)
TestTwins.settings = settings(max_examples=settings().max_examples // 15, stateful_step_count=40)
