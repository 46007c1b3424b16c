"""Stands in for the build backends of the source archives while pip downloads them.

pip asks an archive's backend for its metadata, and zstandard's then needs Visual Studio on Windows.
The metadata is in the archive already, so none of the archive's own code has to run.
"""

import shutil
from pathlib import Path
from types import SimpleNamespace


def prepare_metadata_for_build_wheel(metadata_directory: str, *_: object) -> str:
    (folder := Path(metadata_directory, "archive.dist-info")).mkdir()
    shutil.copy("PKG-INFO", folder / "METADATA")
    return folder.name


# pip uses this for an archive that names no backend.
__legacy__ = SimpleNamespace(prepare_metadata_for_build_wheel=prepare_metadata_for_build_wheel)
