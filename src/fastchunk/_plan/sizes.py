"""Parses and formats human-readable sizes of memory."""

import re

_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])\s*(i?))?\s*(?:b|bytes?)?\s*", re.IGNORECASE)


def bytes_in(argument: str, size: float | str) -> int:
    """Returns a size in bytes, given a number or text such as "2GB" or "512 MiB"."""
    if not isinstance(size, str):
        if not size >= 0:
            raise ValueError(f"{argument} must be a number of bytes, or 0")
        return int(min(size, 2**62))
    if (match := _SIZE.fullmatch(size)) is None:
        raise ValueError(f"{argument} must be a size such as '2GB' or '512 MiB', not {size!r}")
    number, prefix, is_binary = match.groups()
    power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
    return round(min(float(number) * int((1024 if is_binary else 1000) ** power), 2**62))


def in_words(size: int) -> str:
    """Formats a size as text like "1.5 GB". It rounds up, so that such a budget is large enough."""
    power = min(max(len(str(size)) - 1, 0) // 3, 4)
    if power == 0:
        return f"{size} bytes"
    return f"{-(-size * 10 // 1000**power) / 10:g} {'kMGT'[power - 1]}B"
