"""Beside other libraries, old ones, and none."""

from importlib.metadata import version

import pytest
from support.programs import run_program, without_sanitizers

import fastchunk


def test_an_older_zarr_can_import_the_entry_point(tmp_path):
    program = """
        import sys, zarr
        sys.modules["zarr.codecs.numcodecs"] = None  # it came with zarr 3.1.3
        zarr.__version__ = "3.1.2"
        import fastchunk.zarr
        print(zarr.create_array({}, shape=(2,), dtype="i1")[...].tolist(), end=" ")
        try:
            fastchunk.zarr.enable()
        except ImportError as error:
            print("3.1.6" in str(error))
    """
    assert run_program(program, tmp_path, prelude="") == "[0, 0] True"


@pytest.mark.parametrize(
    ("missing", "use", "extra"),
    [
        ("zarr", "fastchunk.read('a.zarr')", "zarr"),
        ("zarr", "fastchunk.zarr", "zarr"),
        ("xarray", "fastchunk.xarray", "xarray"),
        ("netCDF4", "fastchunk.xarray.Engine().open_dataset('a.nc', backend='netcdf4')", "xarray"),
        ("h5py", "import fastchunk._cli.advise as a; a.advise('program.py')", "hdf5"),
    ],
)
def test_a_missing_extra_is_named(tmp_path, missing, use, extra):
    program = f"""
        sys.modules["{missing}"] = None
        try:
            {use}
        except ImportError as error:
            print(error)
    """
    assert f"'fastchunk[{extra}]'" in run_program(program, tmp_path)


@without_sanitizers
def test_a_fork_during_another_threads_first_read(tmp_path):
    program = """
        import copy, signal, zarr
        array = zarr.create_array("array", data=np.arange(9))
        importing = threading.Event()

        class Slow:
            def find_spec(self, name, *_):
                if name.startswith("fastchunk.") and not importing.is_set():
                    importing.set()
                    class Loader:
                        def create_module(self, spec):
                            time.sleep(0.3)
                        def exec_module(self, module):
                            real.loader.exec_module(module)
                    real = next(filter(None, (f.find_spec(name, *_) for f in sys.meta_path[1:])))
                    spec = copy.copy(real)
                    spec.loader = Loader()
                    return spec

        sys.meta_path.insert(0, Slow())
        threading.Thread(target=fastchunk.read, args=[array]).start()
        importing.wait()
        time.sleep(0.05)
        if (child := os.fork()) == 0:
            signal.alarm(10)
            os._exit(int(fastchunk.read(array).sum() != 36))
        print(os.waitpid(child, 0)[1])
    """
    assert run_program(program, tmp_path) == "0"


def test_the_version_is_the_distributions():
    assert fastchunk.__version__ == version("fastchunk")
