"""Lists and removes local folders."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress


def files_under(folder: str) -> Iterator[str]:
    """Yields the path of every file from the folder on, with slashes between the names.

    It follows links and raises errors, because a chunk that is not listed is taken to be absent.
    """

    def fail(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            raise error

    for within, _, names in os.walk(folder, onerror=fail, followlinks=True):
        start = os.path.relpath(within, folder).replace(os.sep, "/")
        yield from names if start == "." else (f"{start}/{name}" for name in names)


def remove_file(path: str) -> None:
    try:
        os.remove(path)
    except PermissionError:
        if os.name != "nt":
            raise
        os.chmod(path, stat.S_IWRITE)  # Windows does not remove a file that is read-only.
        os.remove(path)


def remove_folder(folder: str) -> None:
    """Removes the folder if it exists. After one Ctrl-C it still finishes, and only then raises."""

    def try_again(failed: object, path: str, _: object) -> None:
        if failed is os.unlink and os.name == "nt":
            with suppress(OSError):
                remove_file(path)

    try:
        shutil.rmtree(folder, onerror=try_again)
    except KeyboardInterrupt:
        shutil.rmtree(folder, onerror=try_again)
        raise
