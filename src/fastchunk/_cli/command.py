"""The `fastchunk` command."""

import argparse
import io
import signal
import sys
import time
from typing import Any, NoReturn

from fastchunk._cli.advise import advise
from fastchunk._cli.demo import demo
from fastchunk._cli.scaling import scaling
from fastchunk._plan.sizes import in_words
from fastchunk._progress import progress_bar
from fastchunk._storage.forks import imported

_EXAMPLES = """examples:
  fastchunk convert "era5/*.nc" era5.zarr --chunks time=-1,lat=16,lon=16 --memory 2GB
  fastchunk convert "era5/*.nc" europe.zarr --select time=2020-01..2020-06,lat=30..60
  fastchunk convert 2026-12.nc era5.zarr --append"""


class _Parser(argparse.ArgumentParser):
    def __init__(self, name: str, description: str) -> None:
        style = argparse.RawDescriptionHelpFormatter
        super().__init__(name, description=description, epilog=_EXAMPLES, formatter_class=style)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"fastchunk: {message} (see {self.prog} --help)\n")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may lie outside the output's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if sys.argv[1:2] == ["convert"]:
            _convert(**vars(_parser_of_convert().parse_intermixed_args(sys.argv[2:])))
        else:
            _time(**vars(_parser().parse_args()))
    except KeyboardInterrupt as interrupt:
        print(
            "fastchunk: interrupted",
            *getattr(interrupt, "__notes__", ()),
            sep="; ",
            file=sys.stderr,
        )
        sys.exit(130)
    except Exception as error:
        sys.exit(f"fastchunk: {' '.join(str(error).split()) or type(error).__name__}")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        "fastchunk",
        "Times fastchunk on sample data, or on yours beside its usual library.\n"
        "To join, rechunk and convert files, see: fastchunk convert --help",
    )
    add = parser.add_mutually_exclusive_group().add_argument
    add("path", nargs="?", help="a Zarr array, group or zip, or an HDF5 or netCDF-4 file")
    add(
        "--scaling",
        dest="scales",
        action="store_true",
        help="time a read and a write at 1, 2, 4 ... threads",
    )
    add("--version", action="version", version=f"fastchunk {sys.modules['fastchunk'].__version__}")
    return parser


def _time(path: str | None, scales: bool) -> None:
    if scales:
        scaling()
    elif path is None:
        demo()
    else:
        advise(path)


def _parser_of_convert() -> argparse.ArgumentParser:
    purpose = "Joins, rechunks and converts netCDF files and Zarr stores, in bounded memory."
    parser = _Parser("fastchunk convert", purpose)
    add = parser.add_argument
    add(
        "sources",
        nargs="+",
        help="paths or URLs in order, or a quoted pattern, which is ordered by coordinates",
    )
    add("target", help="a name that ends in .zarr or .nc")
    add("--chunks", metavar="DIM=N,...", help="-1 is the whole dimension; others keep the source's")
    add("--shards", metavar="DIM=N,...", help="the same, for a Zarr target")
    add(
        "--compression", metavar="NAME[:LEVEL]", help="zstd, deflate, blosc-lz4, blosc-zstd or none"
    )
    add("--variables", metavar="NAME,...", help="convert only these, and their coordinates")
    add("--along", metavar="DIM", help="the dimension along which the sources are joined")
    add("--select", metavar="DIM=A..B,...", help="convert only these labels, both ends included")
    add("--append", action="store_true", help="add to a Zarr target, beyond its last label")
    add("--memory", metavar="SIZE", help="such as 2GB; by default, a quarter of the machine's")
    add("--threads", metavar="N", type=int, help="by default, one for each core")
    add("--scratch", metavar="FOLDER", help="for temporary storage; by default, beside the target")
    add("--overwrite", action="store_true", help="replace the target, once the new one is complete")
    add("--dry-run", action="store_true", help="print the plan, and write nothing")
    return parser


def _convert(*, dry_run: bool, **options: Any) -> None:
    # SIGTERM and SIGHUP act like Ctrl-C, so that the unfinished target and the scratch are removed.
    for request in filter(None, (signal.SIGTERM, getattr(signal, "SIGHUP", None))):
        if signal.getsignal(request) != signal.SIG_IGN:  # It is ignored under nohup.
            signal.signal(request, signal.default_int_handler)
    start = time.monotonic()
    with progress_bar(is_wanted=not dry_run) as bar:
        bar.stage = "starting"
        jobs = imported("fastchunk._convert.job", "xarray")
        job = jobs.Job(jobs.Request(**options, is_typed=True), bar)
        plan = job.run(is_dry=dry_run)
    if dry_run:
        print(*plan, sep="\n")
        return
    seconds, size_at = time.monotonic() - start, imported("fastchunk._convert.sparse").size_at
    before, after = list(map(size_at, job.sources)), size_at(job.publisher.location) or 0
    origin = "" if None in before else f", from {in_words(sum(before))}"
    print(f"{options['target']}: {in_words(after)}{origin}, in {seconds:.1f} s")
