"""Whatever fails while a target is replaced, a whole one remains, and nothing else is touched."""

import os
import re
import shutil
import uuid
from itertools import count
from types import SimpleNamespace

import fsspec
import numpy as np
import pytest
import s3fs
import xarray
import zarr

import fastchunk
from fastchunk import _core
from fastchunk._copy.running import Copier

OLD, NEW = [1.0, 2.0, 3.0, 4.0], [5.0, 6.0, np.nan, np.nan]


@pytest.fixture
def sources(tmp_path):
    for name, values in {"old": OLD, "new": NEW}.items():
        xarray.Dataset({"v": ("x", values)}).to_netcdf(tmp_path / f"{name}.nc")
    return tmp_path / "old.nc", tmp_path / "new.nc"


@pytest.fixture
def bucket(bucket, s3_server, monkeypatch):
    monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": s3_server})
    monkeypatch.setattr("fastchunk._convert.publishing.at_url.time", SimpleNamespace(sleep=id))
    return bucket


def values_at(location, folder=None):
    """Returns None unless xarray can open it."""
    try:
        if "://" in (location := str(location)):
            system, path = fsspec.core.url_to_fs(location, skip_instance_cache=True)
            copy = folder / uuid.uuid4().hex / os.path.basename(path)
            for key in system.find(path):
                (file := copy / key[len(path) + 1 :]).parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(system.cat_file(key))
            location = copy
        engine = "zarr" if os.path.isdir(location) else "netcdf4"
        return repr(xarray.load_dataset(location, engine=engine).v.values.tolist())
    except (OSError, ValueError, RuntimeWarning):
        return None


class Faults:
    """Fails the call with a given number, and with `lasts`, all calls after it."""

    def __init__(self, lasts=False):
        self.lasts, self.left, self.has_struck = lasts, None, False

    def arm(self, nth):
        self.left, self.has_struck = nth, False

    def strike(self):
        if self.left is not None:
            self.left -= 1
            if self.left == -1 or (self.lasts and self.left < 0):
                self.has_struck = True
                raise OSError(5, "simulated")

    def before(self, function):
        def failing(*arguments, **options):
            self.strike()
            return function(*arguments, **options)

        return failing


@pytest.mark.parametrize("lasts", [False, True])
@pytest.mark.parametrize("can_exchange", [True, False])
@pytest.mark.parametrize("name", ["a.zarr", "a.nc"])
def test_each_operation_on_a_disk_fails_in_turn(
    tmp_path, sources, monkeypatch, name, can_exchange, lasts
):
    faults, target = Faults(lasts), tmp_path / name
    if not can_exchange:
        monkeypatch.setattr(_core, "rename_atomically", lambda *_, **__: False)
    for owner, calls in (
        (_core, "rename_atomically sync_path"),
        (os, "rename replace mkdir remove unlink rmdir chmod"),
    ):
        for call in calls.split():
            monkeypatch.setattr(owner, call, faults.before(getattr(owner, call)))
    for nth in count():
        fastchunk.convert(sources[0], target, chunks="x=2", overwrite=True)
        faults.arm(nth)
        try:
            fastchunk.convert(sources[1], target, chunks="x=2", overwrite=True)
            allowed = [repr(NEW)]
        except OSError:
            allowed = [repr(OLD), repr(NEW)]
        faults.left = None
        if not target.exists():
            assert (lasts, can_exchange and os.name != "nt") == (True, False)
            with pytest.raises(FileExistsError):  # The next conversion puts the old one back.
                fastchunk.convert(sources[1], target)
        assert values_at(target) in allowed
        if not faults.has_struck:
            break
    assert nth > 4


@pytest.mark.parametrize("name", ["a.zarr", "a.nc"])
def test_everything_is_on_the_disk_before_the_swap_and_the_old_goes_last(
    tmp_path, sources, monkeypatch, name
):
    def noting(owner, call):
        usual = getattr(owner, call)

        def noted(*arguments, **options):
            steps.append((call, os.fsdecode(arguments[0])))
            return usual(*arguments, **options)

        monkeypatch.setattr(owner, call, noted)

    fastchunk.convert(sources[0], target := tmp_path / name)
    steps = []
    noting(_core, "sync_path"), noting(_core, "rename_atomically"), noting(os, "remove")
    fastchunk.convert(sources[1], target, overwrite=True)
    (swap,) = (nth for nth, (call, _) in enumerate(steps) if call == "rename_atomically")
    synced = {path.replace(steps[swap][1], str(target)) for _, path in steps[:swap]}
    assert synced == set(map(str, [target, *(target.rglob("*") if target.is_dir() else ())]))
    assert steps[swap + 1] == ("sync_path", str(tmp_path))
    if name == "a.zarr" or os.name != "nt":  # Windows renames a file over the old one.
        assert steps[swap + 2][0] == "remove"


@pytest.mark.parametrize(("name", "lasts"), [("a.zarr", True), ("a.nc", True), ("a.zarr", False)])
def test_each_request_to_s3_fails_in_turn(tmp_path, sources, bucket, monkeypatch, name, lasts):
    async def failing(self, method, *arguments, usual=s3fs.S3FileSystem._call_s3, **options):
        if not method.startswith(("get", "head", "list")):
            faults.strike()
        return await usual(self, method, *arguments, **options)

    faults, target = Faults(lasts), f"{bucket}/{name}"
    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", failing)
    for nth in count(step=5 if os.name == "nt" else 1):  # The server is slow under Wine.
        fastchunk.convert(sources[0], target, chunks="x=2", overwrite=True)
        faults.arm(nth)
        place, allowed = target, [repr(NEW)]
        try:
            fastchunk.convert(sources[1], target, chunks="x=2", overwrite=True)
        except OSError as error:
            named = re.search(r"is whole at (\S+)", str(error))
            place, allowed = (named[1], allowed) if named else (target, [repr(OLD), repr(NEW)])
        faults.left = None
        assert values_at(place, tmp_path) in allowed
        assert values_at(target, tmp_path) in (None, repr(OLD), repr(NEW))
        if not faults.has_struck:
            break
    assert nth > 3


def test_a_key_that_s3_does_not_delete_is_noticed(tmp_path, sources, bucket, monkeypatch):
    async def forgetful(self, method, *arguments, usual=s3fs.S3FileSystem._call_s3, **options):
        is_ignored = method == "delete_object" and options["Key"] == "a.zarr/v/c/1"
        return {} if is_ignored else await usual(self, method, *arguments, **options)

    fastchunk.convert(sources[0], target := f"{bucket}/a.zarr", chunks="x=2")
    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", forgetful)
    with pytest.raises(OSError, match=r"is whole at .*v/c/1 cannot be removed"):
        fastchunk.convert(sources[1], target, chunks="x=2", overwrite=True)


def test_names_at_a_url_are_literal(tmp_path, sources, bucket):
    for name in "run1.zarr", "run[1].zarr":
        fastchunk.convert(sources[0], f"{bucket}/{name}", chunks="x=2")
    fastchunk.convert(sources[1], f"{bucket}/run[1].zarr", chunks="x=2", overwrite=True)
    assert values_at(f"{bucket}/run1.zarr", tmp_path) == repr(OLD)
    assert values_at(f"{bucket}/run[1].zarr", tmp_path) == repr(NEW)


def test_zarr_sees_a_target_that_it_had_listed_before(sources, bucket):
    fastchunk.convert(sources[1], target := f"{bucket}/a.zarr", chunks="x=2")
    assert zarr.open_array(f"{target}/v", mode="r").nchunks_initialized == 1
    fastchunk.convert(sources[0], target, chunks="x=2", overwrite=True)
    assert zarr.open_array(f"{target}/v", mode="r")[...].tolist() == OLD


def test_a_source_under_another_spelling_is_not_replaced(tmp_path, sources, bucket):
    fastchunk.convert(sources[0], remote := f"{bucket}/a.zarr")
    fastchunk.convert(sources[0], local := tmp_path / "a.zarr")
    inner = shutil.copy(sources[0], local / "inner.nc")
    for source, target in [
        (remote, remote.replace("s3:", "s3a:") + "/"),
        (f"simplecache::{remote}", remote),
        (local, f"local://{local}"),
        (inner, f"file://{local}"),
    ]:
        with pytest.raises(ValueError, match="overlaps the source"):
            fastchunk.convert(source, target, overwrite=True)


@pytest.mark.parametrize("is_local", [True, False])
def test_only_an_old_target_is_replaced(tmp_path, sources, is_local):
    root = str(tmp_path) if is_local else f"memory://{tmp_path.name}"
    fastchunk.convert(sources[0], f"{root}/a.zarr")
    for key, cause in {
        "a.zarr/notes.txt": "no part of",
        "b.zarr/0": "not a Zarr",
        "c.nc": "not netCDF",
    }.items():
        with fsspec.open(f"{root}/{key}", "w") as file:
            file.write("precious")
        with pytest.raises(FileExistsError, match=cause):
            fastchunk.convert(sources[1], f"{root}/{key.partition('/')[0]}", overwrite=True)


@pytest.mark.parametrize("name", ["a.zarr", "a.nc"])
@pytest.mark.parametrize("is_local", [True, False])
def test_of_two_conversions_to_one_target_the_second_is_refused(
    tmp_path, sources, request, monkeypatch, name, is_local
):
    def meanwhile(*arguments, usual=Copier.run):
        with pytest.raises(FileExistsError, match="another conversion"):
            fastchunk.convert(sources[1], target, overwrite=True)
        return usual(*arguments)

    target = f"{tmp_path if is_local else request.getfixturevalue('bucket')}/{name}"
    monkeypatch.setattr(Copier, "run", meanwhile)
    fastchunk.convert(sources[0], target)
    assert values_at(target, tmp_path) == repr(OLD)


def test_the_claim_of_another_machine_holds_until_it_lapses(tmp_path, sources, bucket, monkeypatch):
    claim = b'{"host": "elsewhere", "process": 1, "token": "a", "renewed": 1000}'
    left = {f"{bucket}/a.zarr/.fastchunk.claim": claim, f"{bucket}/a.zarr/v/c/1": b"left"}
    fsspec.filesystem("s3").pipe(left)
    with monkeypatch.context() as patch:
        patch.setattr("fastchunk._convert.publishing.claims.SECONDS_TO_LAPSE", 10**10)
        with pytest.raises(FileExistsError, match="another conversion"):
            fastchunk.convert(sources[1], f"{bucket}/a.zarr", overwrite=True)
    fastchunk.convert(sources[1], f"{bucket}/a.zarr", chunks="x=2")
    assert values_at(f"{bucket}/a.zarr", tmp_path) == repr(NEW)


def test_a_target_that_appears_meanwhile_is_kept(tmp_path, sources, monkeypatch):
    def meanwhile(*arguments, usual=Copier.run):
        shutil.copy(sources[0], tmp_path / "a.nc")
        return usual(*arguments)

    monkeypatch.setattr(Copier, "run", meanwhile)
    with pytest.raises(FileExistsError):
        fastchunk.convert(sources[1], tmp_path / "a.nc", overwrite=True)
    assert values_at(tmp_path / "a.nc") == repr(OLD)
    assert len(os.listdir(tmp_path)) == 3


def test_a_long_name_that_is_not_ascii(tmp_path, sources):
    fastchunk.convert(sources[0], target := tmp_path / f"{'気温' * 41}.zarr")
    assert values_at(target) == repr(OLD)
