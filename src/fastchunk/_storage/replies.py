"""Requests bytes through fsspec together with their version, which its own methods drop."""

from email.utils import mktime_tz, parsedate_tz
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

# These are the modules of the file systems that can be asked in this way.
HTTP, S3 = "fsspec.implementations.http", "s3fs.core"
# HTTP counts a time of modification as proof of a version once it is this old.
_SECONDS_TO_SETTLE = 60


class Tagged(NamedTuple):
    """Fetched bytes, and what the server said about the blob that they came from."""

    data: Bytes
    tag: str | None = None  # Equal tags prove that two replies come from one version of a blob.
    weak_tag: str | None = None  # Different weak tags prove that they do not.
    size: int | None = None  # of the whole blob
    # This is the time of the last change, if that is so long ago that no later change can share it.
    settled_at: str | None = None


def range_header(start: int, stop: int | None) -> str:
    """A negative `start` asks for that many bytes at the end."""
    return f"bytes={start}" if start < 0 else f"bytes={start}-{'' if stop is None else stop - 1}"


def strong(etag: str | None) -> str | None:
    return None if not etag or etag.startswith("W/") else etag


async def get_over_http(fs: Any, url: str, byte_range: str, options: dict[str, Any]) -> Tagged:
    """`options` are aiohttp's, such as headers."""
    headers = {**options.get("headers", {}), "Range": byte_range}
    session = await fs.set_session()
    async with session.get(fs.encode_url(url), **options | {"headers": headers}) as reply:
        if reply.status == 404:
            raise FileNotFoundError(url)
        if reply.status == 416:  # The range lies beyond the end.
            return _tagged(b"", None, None, reply.headers.get("Content-Range"))
        reply.raise_for_status()
        said = map(reply.headers.get, ("ETag", "Last-Modified", "Content-Range"))
        modified, now = reply.headers.get("Last-Modified"), reply.headers.get("Date")
        is_settled = seconds_between(modified, now) >= _SECONDS_TO_SETTLE
        return _tagged(await reply.read(), *said)._replace(
            settled_at=modified if is_settled else None
        )


def seconds_between(earlier: str | None, later: str | None) -> float:
    """Takes two of HTTP's dates, and returns 0 unless both are valid."""
    first, second = parsedate_tz(earlier or ""), parsedate_tz(later or "")
    return mktime_tz(second) - mktime_tz(first) if first and second else 0


async def get_from_s3(fs: Any, path: str, byte_range: str | None, version: str | None) -> Tagged:
    bucket, key, named_version = fs.split_path(path)
    options = {"Range": byte_range, "VersionId": version or named_version, **fs.req_kw}
    given = {name: value for name, value in options.items() if value}
    try:
        reply = await fs._call_s3("get_object", Bucket=bucket, Key=key, **given)
    except OSError as error:
        if "not satisfiable" in str(error):
            return _tagged(b"", None, None, None)
        raise
    try:
        data = await reply["Body"].read()
    finally:
        reply["Body"].close()
    return _tagged(data, reply.get("ETag"), None, reply.get("ContentRange"))


def _tagged(data: bytes, etag: str | None, modified: str | None, span: str | None) -> Tagged:
    size = (span or "").rpartition("/")[2]
    return Tagged(
        np.frombuffer(data, np.uint8),
        strong(etag),
        etag or modified,
        int(size) if size.isdecimal() else None,
    )
