"""What fastchunk will use on this machine."""

from dataclasses import dataclass

from fastchunk import _core


@dataclass(frozen=True)
class Info:
    isa: str
    isas: tuple[str, ...]
    threads: int
    zstd: str
    libdeflate: str
    blosclz: str


def info() -> Info:
    """Describes what fastchunk uses on this machine.

    The result has the instruction set in use, all those that the CPU supports, the number of
    threads, and the versions of the codec libraries.
    """
    return Info(**_core.describe())
