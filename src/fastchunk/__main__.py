"""python -m fastchunk [PATH]: shows what fastchunk gains, on sample data or on your own."""

import argparse
import sys

from fastchunk._cli.advise import advise
from fastchunk._cli.demo import demo


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m fastchunk",
        description="Times fastchunk on sample data, or on yours beside its usual library.",
    )
    parser.add_argument(
        "path", nargs="?", help="a Zarr array, group or zip, or an HDF5 or netCDF-4 file"
    )
    path = parser.parse_args().path
    try:
        demo() if path is None else advise(path)
    except (ValueError, OSError, ImportError) as error:
        sys.exit(f"fastchunk: {error}")


if __name__ == "__main__":
    main()
