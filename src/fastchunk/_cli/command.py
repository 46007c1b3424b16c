"""The `fastchunk` command."""

import argparse
import os
import re
import signal
import sys
import time
from typing import Any, NoReturn

from fastchunk._plan.sizes import in_words
from fastchunk._storage.forks import imported

_EXAMPLE = """example:
  fastchunk convert 'era5/*.nc' era5.zarr --chunks time=-1,lat=16,lon=16 --memory 2GB

To see what fastchunk gains on your own files, run: python -m fastchunk PATH"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"fastchunk: {message} (see {self.prog} --help)\n")


def main() -> None:
    options = vars(_parser().parse_args())
    # Treat SIGTERM and SIGHUP like Ctrl-C, so that the unfinished target and the scratch space are
    # removed.
    for request in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(request) != signal.SIG_IGN:  # It is ignored under nohup.
            signal.signal(request, signal.default_int_handler)
    try:
        _convert(**options)
    except KeyboardInterrupt:
        print("fastchunk: interrupted", file=sys.stderr)
        sys.exit(130)
    except Exception as error:
        sys.exit(f"fastchunk: {' '.join(str(error).split()) or type(error).__name__}")


def _parser() -> argparse.ArgumentParser:
    style: dict[str, Any] = {
        "epilog": _EXAMPLE,
        "formatter_class": argparse.RawDescriptionHelpFormatter,
    }
    parser = _Parser(prog="fastchunk", **style)
    purpose = "join, rechunk and convert netCDF files and Zarr stores, in bounded memory"
    convert = parser.add_subparsers(required=True, metavar="convert").add_parser(
        "convert", help=purpose, description=purpose, **style
    )
    add = convert.add_argument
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
    add("--memory", metavar="SIZE", help="such as 2GB; by default, a quarter of the machine's")
    add("--threads", metavar="N", type=int, help="by default, one for each core")
    add("--scratch", metavar="FOLDER", help="for temporary storage; by default, beside the target")
    add("--overwrite", action="store_true", help="replace the target, once the new one is complete")
    add("--dry-run", action="store_true", help="print the plan, and write nothing")
    return parser


def _convert(*, dry_run: bool, **options: Any) -> None:
    start = time.monotonic()
    _require_target_given(options["sources"], options["target"])
    job = imported("fastchunk._convert.job", "xarray").Job(**options)
    if dry_run:
        print(*job.describe(), sep="\n")
        return
    job.run(progress=True)
    seconds = time.monotonic() - start
    before, after = sum(map(_size_at, job.sources)), _size_at(job.target.location)
    print(f"{options['target']}: {in_words(after)}, from {in_words(before)}, in {seconds:.1f} s")


def _require_target_given(sources: list[str], target: str) -> None:
    """Raises ValueError if the target exists and looks like one of several sources.

    If the user forgets the target, the last file of a shell pattern would be taken for it.
    """
    names = [*sources, target]
    # The shell sorts a pattern's files, with or without regard to case.
    sorts_last = target in (max(names), max(names, key=str.lower))
    *of_sources, of_target = (re.sub(r"\d+", "0", name) for name in names)
    if len(set(of_sources)) == 1:  # The sources differ only in their numbers.
        has_fewer_digits = len(target) < min(map(len, sources))  # as a year has, beside its months
        is_like_them = of_target in of_sources and (sorts_last or not has_fewer_digits)
    else:
        kinds = {(os.path.dirname(name), os.path.splitext(name)[1]) for name in names}
        is_like_them = len(kinds) == 1 and sorts_last
    if len(sources) > 1 and is_like_them and os.path.exists(target):
        raise ValueError(
            f"{target} is named like the sources, so it is not replaced; give a target after it, "
            "or delete it first if it is the target"
        )


def _size_at(location: str) -> int:
    if "://" in location:
        system, path = imported("fsspec.core").url_to_fs(location)
        return int(
            system.size(path) if location.lower().endswith((".nc", ".nc4")) else system.du(path)
        )
    files = (os.path.join(folder, name) for folder, _, names in os.walk(location) for name in names)
    return sum(map(os.path.getsize, files if os.path.isdir(location) else [location]))
