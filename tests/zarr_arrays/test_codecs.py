"""The drop-in codecs decode with fastchunk, and what they write opens without it."""

from unittest import mock

import numcodecs
import numpy as np
import pytest
import zarr
from support.arrays import assert_same, sample
from support.programs import run_program

import fastchunk
import fastchunk.numcodecs
import fastchunk.zarr

VALUES = sample((40, 50), "i4", 2)
pairs = pytest.mark.parametrize(
    ("ours", "stock"),
    [
        (fastchunk.numcodecs.LZ4(3), numcodecs.LZ4(3)),
        (fastchunk.numcodecs.Blosc("zstd", 2, 2), numcodecs.Blosc("zstd", 2, 2)),
    ],
)


@pairs
def test_numcodecs_codecs_behave_like_the_stock_ones(ours, stock):
    chunk = ours.encode(VALUES)
    assert (chunk, ours.get_config()) == (stock.encode(VALUES), stock.get_config())
    assert ours.decode(chunk) == stock.decode(chunk)
    assert type(ours.decode(chunk)) is bytes
    for make_out in (
        lambda: np.zeros((50, 40), "i4", order="F"),
        lambda: bytearray(VALUES.nbytes + 5),
        lambda: np.zeros(1000, "M8[s]"),
    ):
        mine, theirs = make_out(), make_out()
        assert ours.decode(chunk, mine) is mine
        stock.decode(chunk, theirs)
        assert np.asarray(mine).tobytes() == np.asarray(theirs).tobytes()
    with pytest.raises(ValueError, match="8000 bytes, expected 10"):
        ours.decode(chunk, bytearray(10))
    for junk in (b"", b"junk" * 9, chunk[:-5]):
        with pytest.raises(fastchunk.DecodeError):
            ours.decode(junk)


@pytest.mark.parametrize(
    ("zarr_format", "ours", "stock"),
    [
        (2, fastchunk.numcodecs.LZ4(), numcodecs.LZ4()),
        (2, fastchunk.numcodecs.Blosc(), numcodecs.Blosc()),
        (3, fastchunk.zarr.LZ4Codec(), zarr.codecs.numcodecs.LZ4()),
        (3, fastchunk.zarr.BloscCodec(cname="lz4"), zarr.codecs.BloscCodec(cname="lz4")),
    ],
)
def test_what_they_write_opens_without_fastchunk(tmp_path, zarr_format, ours, stock):
    options = {"data": VALUES, "chunks": (20, 50), "zarr_format": zarr_format}
    array = zarr.create_array(tmp_path / "ours", compressors=ours, **options)
    reference = zarr.create_array(tmp_path / "stock", compressors=stock, **options)
    name = {2: ".zarray", 3: "zarr.json"}[zarr_format]
    assert (tmp_path / "ours" / name).read_text() == (tmp_path / "stock" / name).read_text()
    assert fastchunk.explain(array).native
    kind = fastchunk.numcodecs.Blosc if "Blosc" in type(ours).__name__ else fastchunk.numcodecs.LZ4
    with mock.patch.object(kind, "decode", autospec=True, side_effect=kind.decode) as decode:
        assert_same(array[...], reference[...])
    assert decode.call_count == 2

    program = """
        import importlib.metadata as metadata, sys, warnings
        warnings.filterwarnings("ignore", "Numcodecs codecs are not in the Zarr version 3")
        sys.modules["fastchunk"] = None  # as if it were not installed
        metadata.EntryPoints.select = lambda self, **_: metadata.EntryPoints()
        import zarr
        print(zarr.open_array("ours")[...].tolist())
    """
    assert run_program(program, tmp_path, prelude="") == str(VALUES.tolist())


def test_only_register_and_the_configuration_change_what_zarr_uses(tmp_path):
    program = """
        import warnings, zarr, fastchunk.numcodecs, fastchunk.zarr
        from zarr.registry import get_codec_class, get_pipeline_class
        def show():
            classes = [type(numcodecs.get_codec({"id": name})) for name in ("lz4", "blosc")]
            classes += [*map(get_codec_class, ["numcodecs.lz4", "blosc"]), get_pipeline_class()]
            print(*(cls.__module__.split(".")[0] for cls in classes))
        show()
        fastchunk.numcodecs.register()
        fastchunk.zarr.enable()
        ours = {"blosc": "fastchunk.zarr.BloscCodec", "numcodecs.lz4": "fastchunk.zarr.LZ4Codec"}
        zarr.config.set({"codecs": {**zarr.config.get("codecs"), **ours}})
        show()
    """
    before, after = run_program(program, tmp_path).splitlines()
    assert (before, after) == ("numcodecs numcodecs zarr zarr zarr", " ".join(["fastchunk"] * 5))


@pytest.mark.parametrize("codec", [fastchunk.numcodecs.LZ4(), fastchunk.numcodecs.Blosc()])
def test_damage_is_a_runtime_error_too_as_in_numcodecs(codec):
    for stored in (codec.encode(np.arange(999))[:-9], b"\xff" * 20):
        with pytest.raises(RuntimeError) as raised:
            codec.decode(stored)
        assert isinstance(raised.value, fastchunk.DecodeError)
