"""Arguments, errors, memory, interrupts and clusters."""

import os

import h5py
import numpy as np
import pytest
import zarr
from distributed import Client, LocalCluster
from support.programs import on_linux, run_program, without_sanitizers
from support.server import remote_store

import fastchunk

VALUES = np.arange(40 * 30, dtype="i2").reshape(40, 30) % 97


@pytest.fixture
def array(tmp_path):
    return zarr.create_array(tmp_path / "a", data=VALUES, chunks=(2, 7))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"how": "median"}, "how must be one of"),
        ({"how": []}, "at least one"),
        ({"axis": 2}, "out of bounds"),
        ({"axis": 1, "selection": 3}, "out of bounds"),
        ({"axis": (0, 0)}, "repeated"),
        ({"axis": "time"}, "axis must be"),
        ({"axis": 1, "groups": [0] * 40}, "length of 30"),
        ({"axis": 0, "groups": [0.5] * 40}, "must be integers"),
        ({"axis": 0, "groups": [-2] * 40}, "from 0 up"),
        ({"how": "max", "axis": 0, "groups": [1] * 40}, "group 0 is empty"),
        ({"how": "min", "selection": np.s_[:0]}, "zero-size"),
        ({"weights": [1, 2]}, "do not broadcast"),
        ({"weights": "a"}, "weights must be"),
        ({"how": "max", "weights": 1}, "not for max"),
        ({"how": "std", "weights": -1}, "negative"),
    ],
)
def test_mistakes_are_found_before_anything_is_read(tmp_path, array, arguments, cause):
    (tmp_path / "a/c/0/0").write_bytes(b"damaged")
    with pytest.raises((ValueError, TypeError), match=cause):
        fastchunk.reduce(array, **{"how": "sum"} | arguments)


@pytest.mark.parametrize("dtype", ["c8", "S3", "M8[s]"])
def test_only_real_numbers(dtype):
    with pytest.raises(TypeError, match="can be reduced"):
        fastchunk.reduce(zarr.create_array({}, shape=(3,), dtype=dtype), "sum")


def test_a_damaged_chunk_is_named(tmp_path, array):
    (tmp_path / "a/c/13/2").write_bytes(b"damaged")
    with pytest.raises(fastchunk.DecodeError, match="c/13/2"):
        fastchunk.reduce(array, "sum")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("v", data=VALUES, chunks=(2, 7), compression=1).id.write_direct_chunk(
            (6, 7), b"damaged"
        )
    with (
        h5py.File(tmp_path / "a.h5") as file,
        pytest.raises(fastchunk.DecodeError, match=r"\(3, 1\)"),
    ):
        fastchunk.reduce(file["v"], "sum")


def test_empty_groups_and_weights_of_nothing():
    array = zarr.create_array({}, data=np.array([1.0, 5, 3]))
    found = fastchunk.reduce(array, ["sum", "count", "mean", "max"], groups=[2, -1, 2])
    np.testing.assert_array_equal(
        found, [[0, 0, 4], [0, 0, 2], [np.nan, np.nan, 2], [np.nan, np.nan, 3]]
    )
    assert np.isnan(fastchunk.reduce(array, "mean", weights=[1, -1, 0]))


def test_an_opened_array_has_numpys_methods(array, monkeypatch):
    opened = fastchunk.open(array)
    for options in {"where": VALUES > 5}, {"dtype": "i1"}, {"out": np.zeros((), int)}:
        assert np.sum(opened, **options) == np.sum(VALUES, **options)
    monkeypatch.setattr(fastchunk.Array, "read", None)
    for how in np.sum, np.mean, np.min, np.max, np.std, np.var:
        for options in {}, {"axis": -1, "keepdims": True}:
            np.testing.assert_allclose(how(opened, **options), how(VALUES, **options), strict=True)
    assert opened.std(0, ddof=1) == pytest.approx(VALUES.std(0, ddof=1))
    assert fastchunk.reduce(opened, " SUM ") == VALUES.sum()


def test_paths_urls_scalars_and_strict(tmp_path, array, server):
    remote = zarr.open_array(remote_store("fsspec", server.url), path="a", mode="r")
    for source in tmp_path / "a", f"{server.url}/a", remote:
        assert fastchunk.reduce(source, "sum", strict=True) == VALUES.sum()
    assert fastchunk.reduce(zarr.create_array(tmp_path / "b", data=np.array(2.5)), "mean") == 2.5
    slow = zarr.create_array({}, data=VALUES, zarr_format=2, compressors={"id": "bz2"})
    with pytest.raises(NotImplementedError):
        fastchunk.reduce(slow, "sum", strict=True)


@on_linux
@without_sanitizers
@pytest.mark.parametrize(
    "call",
    [
        "'std', 0, threads=128",
        "['mean', 'var'], 0, groups=np.arange(3000) // 1000",
        "'mean', (0, 1), groups=np.arange(3000)",
    ],
)
def test_memory_is_the_result_and_a_bound(tmp_path, call):
    program = f"""
        import zarr
        array = zarr.create_array("a", shape=(3000, 500, 1000), chunks=(10, 500, 1000), dtype="u1")
        before = status("VmRSS")
        results = fastchunk.reduce(array, {call})
        print(status("VmHWM") - before - np.asarray(results).nbytes // 1024)
    """
    assert int(run_program(program, tmp_path)) < 256 * 1024


def test_ctrl_c_stops_it(tmp_path):
    program = """
        import signal, zarr
        array = zarr.create_array("a", shape=(10**9, 10**4), chunks=(100, 10**4), dtype="f4")
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.3, press_ctrl_c).start()
        try:
            fastchunk.reduce(array, "mean", progress=True)
        except KeyboardInterrupt:
            print("stopped")
    """
    assert run_program(program, tmp_path) == "stopped"


@without_sanitizers
@pytest.mark.filterwarnings("ignore")
def test_a_cluster_that_loses_a_worker(tmp_path, array):
    def die_in_the_third_task(mark):
        from fastchunk._reduce import running

        def filled(*arguments, usual=running.filled_tile, calls=[]):  # noqa: B006
            calls.append(None)
            if len(calls) == 3 and not os.path.exists(mark):
                open(mark, "w").close()
                os.kill(os.getpid(), 9)
            return usual(*arguments)

        running.filled_tile = filled

    options = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        client.run(die_in_the_third_task, str(tmp_path / "killed"))
        hows = ["sum", "std", "min", "count"]
        for asked in {}, {"axis": 1}, {"axis": 0, "groups": np.arange(40) % 3}:
            found = fastchunk.reduce(array, hows, **asked, client=client)
            np.testing.assert_allclose(found, fastchunk.reduce(VALUES, hows, **asked), rtol=1e-13)
    assert (tmp_path / "killed").exists()


@pytest.mark.parametrize("chunks", [(200, 40), (7, 40), (64, 3)])
@pytest.mark.parametrize("growth", ["gate", "slow", "sudden"])
def test_an_outlier_of_little_weight_does_not_spoil_a_spread(tmp_path, chunks, growth):
    values = 100 + np.random.default_rng(0).standard_normal((200, 40))
    values[0] = 1e12
    steps = np.arange(200.0)[:, None]
    weights = {
        "gate": np.exp(-(((steps - 100) / 7) ** 2)),
        "slow": 1.5 ** (steps - 200),
        "sudden": np.where(steps, 1, 1e-40),
    }[growth] * np.ones(40)
    for name, order, along in [("a", (0, 1), 0), ("b", (1, 0), 1)]:
        x, w = values.transpose(order), weights.transpose(order)
        array = zarr.create_array(tmp_path / name, data=x, chunks=[chunks[n] for n in order])
        for axis in along, None:
            mean = np.average(x, axis, w, keepdims=True)
            expected = np.average((x - mean) ** 2, axis, w)
            for given in w, w.take([0], 1 - along):
                found = fastchunk.reduce(array, "var", axis, weights=given)
                np.testing.assert_allclose(found, expected, rtol=1e-9)


def test_masked_weights_do_not_count(array):
    weights = np.ma.masked_greater(np.arange(30.0), 20)
    assert fastchunk.reduce(array, "sum", weights=weights) == (VALUES * weights).sum()


def test_weights_that_fit_two_axes_are_refused(array):
    with pytest.raises(ValueError, match="fit both"):
        fastchunk.reduce(array, "mean", 0, selection=np.s_[:30], weights=np.arange(30))
