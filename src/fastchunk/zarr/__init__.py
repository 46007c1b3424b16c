"""fastchunk inside zarr-python 3: `enable()` makes every array that is opened read with it."""

try:
    from fastchunk.zarr._codecs import BloscCodec, LZ4Codec
    from fastchunk.zarr._pipeline import Pipeline, enable
except ImportError as error:
    raise ImportError(
        "this needs zarr 3.1.6 or later; with zarr 2, use fastchunk.numcodecs.register()"
    ) from error

__all__ = ["BloscCodec", "LZ4Codec", "Pipeline", "enable"]
