"""fastchunk inside zarr-python 3: `enable()` makes every array that is opened read with it."""

from fastchunk.zarr._codecs import BloscCodec, LZ4Codec
from fastchunk.zarr._pipeline import Pipeline, enable

__all__ = ["BloscCodec", "LZ4Codec", "Pipeline", "enable"]
