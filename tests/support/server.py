"""A folder served over HTTP on loopback, with a record of what was asked for."""

import gzip
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import obstore
from zarr.storage import FsspecStore, ObjectStore


@contextmanager
def serving(folder):
    state = SimpleNamespace(
        requests=[],
        statuses={},
        honours_ranges=True,
        longest_range=None,
        sends_tags=True,
        mirrors=1,  # Each gives the same file another tag.
        last_modified=None,
        # These three habits apply only to chunks, so that opening an array shows none of them.
        gzips=False,
        omits_length=False,
        omits_total=False,
        bytes_sent=0,
        before_reply=lambda path, span: None,
        status_of_missing=404,
        required_headers={},
        most_at_once=1000,  # Beyond this, the server answers with `status_of_busy`.
        status_of_busy=429,
        retry_after=None,
        under_way=[],
    )

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.under_way.append(self)
            try:
                self.reply(is_busy=len(state.under_way) > state.most_at_once)
            finally:
                state.under_way.remove(self)

        def reply(self, is_busy):
            state.requests.append((self.path, span := self.headers["Range"]))
            state.before_reply(self.path, span)
            path = folder / self.path[1:]
            status = state.statuses.get(
                self.path, 200 if path.is_file() else state.status_of_missing
            )
            if any(self.headers[name] != value for name, value in state.required_headers.items()):
                status = 401
            status = state.status_of_busy if is_busy else status
            whole = body = path.read_bytes() if status == 200 else b"no"
            sent = None
            if status == 200 and span and state.honours_ranges:
                first, last = re.fullmatch(r"bytes=(\d*)-(\d*)", span).groups()
                wanted = slice(int(first), int(last) + 1) if first else slice(-int(last), None)
                status, body, sent = 206, whole[wanted], range(len(whole))[wanted]
                body, sent = body[: state.longest_range], sent[: state.longest_range]
                status = status if sent else 416
            is_chunk = self.path.startswith("/c/")
            self.send_response(status)
            if is_busy and state.retry_after:
                self.send_header("Retry-After", state.retry_after)
            if is_chunk and state.gzips and status == 200:
                body = gzip.compress(body)
                self.send_header("Content-Encoding", "gzip")
            if not (is_chunk and state.omits_length):
                self.send_header("Content-Length", len(body))
            if state.sends_tags and status < 400:
                self.send_header("ETag", f'"{hash(whole)}-{len(state.requests) % state.mirrors}"')
            if state.last_modified:
                self.send_header("Last-Modified", state.last_modified)
            if sent:
                total = "*" if is_chunk and state.omits_total else len(whole)
                self.send_header("Content-Range", f"bytes {sent.start}-{sent[-1]}/{total}")
            self.end_headers()
            if self.command == "GET":
                state.bytes_sent += len(body)
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

        def handle_error(self, *_):  # a client that gave up after an error
            pass

    with Server(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=[0.01]).start()
        state.url = f"http://127.0.0.1:{http.server_port}"
        try:
            yield state
        finally:
            http.shutdown()


def remote_store(client, url):
    if client == "fsspec":
        return FsspecStore.from_url(url, read_only=True)
    options = {"client_options": {"allow_http": True}, "retry_config": {"max_retries": 0}}
    return ObjectStore(obstore.store.HTTPStore(url, **options), read_only=True)
