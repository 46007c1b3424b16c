"""python -m fastchunk [PATH]: shows what fastchunk gains, on sample data or on your own."""

import argparse
import sys

from fastchunk._cli.advise import advise
from fastchunk._cli.demo import demo
from fastchunk._cli.scaling import scaling


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m fastchunk",
        description="Times fastchunk on sample data, or on yours beside its usual library.",
    )
    subject = parser.add_mutually_exclusive_group()
    subject.add_argument(
        "path", nargs="?", help="a Zarr array, group or zip, or an HDF5 or netCDF-4 file"
    )
    subject.add_argument(
        "--scaling", action="store_true", help="time a read and a write at 1, 2, 4 ... threads"
    )
    arguments = parser.parse_args()
    try:
        if arguments.scaling:
            scaling()
        elif arguments.path is None:
            demo()
        else:
            advise(arguments.path)
    except (ValueError, OSError, ImportError) as error:
        sys.exit(f"fastchunk: {error}")


if __name__ == "__main__":
    main()
