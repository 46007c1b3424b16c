"""The arrays that the benchmarks read. All values are synthetic and seeded."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache

import numcodecs
import numpy as np
import zarr
from support.encoders import encode_grid

BLOSC = numcodecs.Blosc("lz4", 5, numcodecs.Blosc.SHUFFLE)  # zarr 2's default
LZ4 = numcodecs.LZ4()


def waves(shape, *periods):
    """A smooth pattern between -1 and 1."""
    total = np.float32(1)
    for axis, period in zip(np.ogrid[tuple(map(slice, shape))], periods, strict=True):
        total = total * np.cos(axis * (2 * np.pi / period)).astype("f4")
    return total


def zeros(shape):
    return np.zeros(shape, "i2")


def image(shape):
    """8 bits, grainy in the shadows and clipped in the highlights."""
    grain = np.random.default_rng(1).integers(0, 24, shape, "u1")
    return np.minimum(170 + 110 * waves(shape, 1700, 900) + grain, 255).astype("u1")


def field(shape):
    """Air temperatures in float32, rounded to 1/64 of a kelvin."""
    noise = np.random.default_rng(2).standard_normal(shape, "f4") / 16
    return np.round((283 + 22 * waves(shape, 200, 800, 500) + noise) * 64) / 64


def volume(shape):
    """Photon counts in uint16: bright spots on a dim background."""
    spots = np.maximum(waves(shape, 70, 100, 90) - 0.6, 0) * 1500
    return (spots + 200).astype("u2") + np.random.default_rng(3).poisson(4, shape).astype("u2")


def labels(shape):
    """A segmentation in uint32: warped boxes of one label each."""
    z, y, x = (axis.astype("i4") for axis in np.ogrid[tuple(map(slice, shape))])
    warp = (12 * waves(shape, 60, 110, 170)).astype("i4")
    return (z // 20 * 4096 + (y + warp + 12) // 36 * 64 + (x - warp + 12) // 45).astype("u4")


def frames(shape):
    """A counting detector in uint32: mostly zeros and ones, with brighter rings."""
    y, x = np.ogrid[: shape[1], : shape[2]]
    rate = 0.3 + 6 * np.cos(np.hypot(y - shape[1] / 2, x - shape[2] / 2) / 40) ** 40
    return np.random.default_rng(4).poisson(rate, shape).astype("u4")


@lru_cache(maxsize=4)
def values_of(make, shape):
    return make(shape)


@dataclass(frozen=True, eq=False)
class Workload:
    make: Callable
    shape: tuple
    chunk_shape: tuple
    codec: object
    shards: tuple | None = None

    @property
    def values(self):
        return values_of(self.make, self.shape)

    @property
    def is_v3(self):
        return isinstance(self.codec, zarr.abc.codec.Codec)

    def chunks(self):
        """A dict from grid position to stored bytes."""
        encode = self.codec.encode if self.codec else np.ndarray.tobytes
        return encode_grid(self.values, self.chunk_shape, encode)

    def create(self, path, shape):
        return zarr.create_array(
            path,
            shape=shape,
            dtype=self.values.dtype,
            chunks=self.chunk_shape,
            shards=self.shards,
            compressors=self.codec,
            zarr_format=3 if self.is_v3 else 2,
            config={"write_empty_chunks": True},
        )


@cache
def stored(folder, name):
    """The path of a workload, as zarr writes it."""
    work = WORKLOADS[name]
    work.create(folder / name, work.shape)[...] = work.values
    return folder / name


IMAGE, FIELD, VOLUME = (10000, 20000), (48, 720, 1440), (128, 768, 1024)
WORKLOADS = {
    "slow_memcpy": Workload(zeros, (5000, 70000), (5000, 1000), BLOSC),
    "image_large": Workload(image, IMAGE, (5000, 1000), BLOSC),
    "image_small": Workload(image, IMAGE, (500, 100), BLOSC),
    "raw_large": Workload(image, IMAGE, (5000, 1000), None),
    "raw_small": Workload(image, IMAGE, (500, 100), None),
    "field_blosc": Workload(field, FIELD, (24, 180, 180), BLOSC),
    "field_lz4": Workload(field, FIELD, (24, 180, 180), LZ4),
    "field_zstd": Workload(field, FIELD, (24, 180, 180), zarr.codecs.ZstdCodec()),
    "volume_blosc": Workload(volume, VOLUME, (64, 64, 64), BLOSC),
    "volume_lz4": Workload(volume, VOLUME, (64, 64, 64), LZ4),
    "volume_sharded": Workload(
        volume,
        VOLUME,
        (32, 32, 32),
        zarr.codecs.BloscCodec(cname="lz4", shuffle="bitshuffle"),
        (128, 256, 256),
    ),
    "labels_lz4": Workload(labels, (64, 768, 1024), (64, 128, 128), LZ4),
}
IN_MEMORY = [name for name, work in WORKLOADS.items() if not work.is_v3]
