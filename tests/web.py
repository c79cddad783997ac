"""A web server for a folder. It lists no folders, and wants a token."""

import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

TOKEN = "S3CRET"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, (path, _, query) = self.server, self.path.partition("?")
        file = server.folder / unquote(path[1:])
        if server.failures:
            return self.send_error(server.failures.pop())
        if f"token={TOKEN}" not in query:
            return self.send_error(403)
        if not file.is_file():
            return self.send_error(404)
        body = whole = file.read_bytes()
        span = server.ranges and re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        self.send_response(206 if span else 200)
        if span:
            body = whole[int(span[1]) : int(span[2]) + 1]
            self.send_header("Content-Range", f"bytes {span[1]}-{span[2]}/{len(whole)}")
        self.send_header("Content-Length", len(body))
        self.send_header("ETag", f'"{file.stat().st_mtime_ns}"')
        self.end_headers()
        server.sent.append((file.name, len(body)))
        with suppress(ConnectionError):
            self.wfile.write(body)
        return None

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(folder, ranges=True):
    """Yield a server, with `url(name)`, the name and bytes of each reply `sent`, and `failures`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.folder, server.ranges, server.sent, server.failures = folder, ranges, [], []
        host = f"me:{TOKEN}@127.0.0.1:{server.server_port}"
        server.url = lambda name: f"http://{host}/{name}?q=a b&token={TOKEN}"
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server
        finally:
            server.shutdown()
