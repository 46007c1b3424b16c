"""If zarr renames a private name, fastchunk falls back and logs why."""

import re
from pathlib import Path

import pytest
import zarr
from support.programs import run_program

# Other packages' plugins are hidden, because a rename may break them too.
PRELUDE = """
import importlib.metadata, warnings
warnings.simplefilter("ignore")
importlib.metadata.entry_points = lambda **_: importlib.metadata.EntryPoints(
    [importlib.metadata.EntryPoint("fastchunk", "fastchunk.zarr:Pipeline", "zarr.codec_pipeline")]
)
"""
PROGRAM = """
    import logging, sys
    import numcodecs, numpy as np, zarr
    from zarr.storage import MemoryStore, WrapperStore

    assert zarr.__file__.startswith(sys.path[0])
    values = np.arange(12).reshape(3, 4)
    zarr.create_array({}, data=values)
    assert "fastchunk.zarr" in sys.modules  # zarr has imported it through the entry point.

    import fastchunk.zarr

    logging.basicConfig(stream=sys.stdout, level="INFO")
    fastchunk.zarr.enable()
    for options in (
        {"zarr_format": 2, "compressors": numcodecs.Zlib()},
        {"compressors": zarr.codecs.numcodecs.Zlib(), "shards": (2, 4)},
        {"compressors": [fastchunk.zarr.BloscCodec(), zarr.codecs.numcodecs.BZ2()]},
    ):
        store = WrapperStore(MemoryStore())
        array = zarr.create_array(store, data=values, chunks=(2, 2), **options)
        cached, model = fastchunk.open(array, cache=2**20), values.copy()
        assert (cached[...] == model).all()
        array[0] = model[0] = 5
        fastchunk.write(array, 7, 1)
        model[1] = 7
        for found in (array[...], fastchunk.read(array), cached[...]):
            assert (found == model).all()
"""


@pytest.mark.parametrize(
    "name",
    [
        "_data",
        "_codec",
        "_store",
        "_store_dict",
        "_stored_document",
        "_decode_limit",
        "V2Codec",
        "DefaultChunkKeyEncoding",
        "BatchedCodecPipeline",
    ],
)
def test_a_renamed_name_costs_speed_but_not_function(tmp_path, name):
    package, count = Path(zarr.__file__).parent, 0
    for path in package.rglob("*.py"):
        text, found = re.subn(rf"\b{name}\b", f"{name}_renamed", path.read_text("utf-8"))
        copy = tmp_path / path.relative_to(package.parent)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(text, "utf-8")
        count += found
    if not count:
        pytest.skip("this version of zarr does not have the name")
    log = run_program(PROGRAM, tmp_path, prelude=PRELUDE)
    assert re.search(rf"lacks the private name '[\w.]*{name}'", log)
