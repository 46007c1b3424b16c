"""Turns the URL of a local file into its path."""

import os
import re

# On Windows, the slash in `file:///C:/data` is no part of the path.
_SCHEME = re.compile("^(file|local)://" + ("(/(?=[A-Za-z]:))?" if os.name == "nt" else ""))


def without_file_scheme(location: str) -> str:
    return _SCHEME.sub("", location)
