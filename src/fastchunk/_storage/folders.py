"""Lists and removes local folders."""

import os
import shutil
from collections.abc import Iterator


def files_under(folder: str) -> Iterator[str]:
    """Yields the path of every file from the folder on, with slashes between the names."""
    for within, _, names in os.walk(folder):
        start = os.path.relpath(within, folder).replace(os.sep, "/")
        yield from names if start == "." else (f"{start}/{name}" for name in names)


def remove_folder(folder: str) -> None:
    """Removes the folder if it exists. After one Ctrl-C it still finishes, and only then raises."""
    try:
        shutil.rmtree(folder, ignore_errors=True)
    except KeyboardInterrupt:
        shutil.rmtree(folder, ignore_errors=True)
        raise
