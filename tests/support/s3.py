"""An S3 server on loopback, in a process of its own. Run as a program, this is that server."""

import subprocess
import sys
import threading
from contextlib import contextmanager

ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": "made-up",
    "AWS_SECRET_ACCESS_KEY": "made-up",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ALLOW_HTTP": "true",
}


@contextmanager
def serving_s3():
    """Yields the server's URL."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-P", __file__], text=True, **pipes) as server:
        yield f"http://127.0.0.1:{int(server.stdout.readline())}"


def main():
    from moto.server import DomainDispatcherApplication, create_backend_app
    from werkzeug.serving import make_server

    moto, turn = DomainDispatcherApplication(create_backend_app), threading.Lock()

    def one_at_a_time(environment, respond):
        """S3 checks a condition and stores the object in one step, whereas moto takes two."""
        with turn:
            return list(moto(environment, respond))

    server = make_server("127.0.0.1", 0, one_at_a_time, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_port, flush=True)
    sys.stdin.read()  # This returns when the tests end.


if __name__ == "__main__":
    main()
