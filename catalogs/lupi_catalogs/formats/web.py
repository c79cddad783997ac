"""Reading from a web server.

fsspec's own HTTP drops a URL's token from the files below it, needs range requests, and reports
a refusal or a bad certificate as a missing file.
"""

import tempfile
from typing import Any

import requests
from fsspec.spec import AbstractBufferedFile, AbstractFileSystem

from lupi_catalogs.archives.retries import Retry, connection_failure, retried
from lupi_catalogs.urls import redact

_TIMEOUT_SECONDS = 60
_PASSING = (429, 500, 502, 503, 504)


class Web(AbstractFileSystem):
    """Files with no folder listings. Every request carries `query`, which no error repeats."""

    protocol = ("http", "https")

    def __init__(self, query: str) -> None:
        super().__init__()
        self._query, self._session = query and f"?{query}", requests.Session()
        self._session.headers["Accept-Encoding"] = "identity"

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return path

    def unstrip_protocol(self, name: str) -> str:
        return name + self._query

    def info(self, path: str) -> dict[str, Any]:
        # Not HEAD, which a signed URL does not allow.
        with self._get(path, "0-1", stream=True) as reply:
            about, has_ranges = reply.headers, reply.status_code == 206
            _ = has_ranges and reply.content  # A connection is reused only once it has been read.
        size = about["Content-Range"].split("/")[1] if has_ranges else about.get("Content-Length")
        is_page = size == "0" or "text/html" in about.get("Content-Type", "")
        return {
            "type": "directory" if is_page else "file",
            "size": int(size or 0),
            "has_ranges": has_ranges,
            "version": (size, about.get("ETag"), about.get("Last-Modified")),
        }

    def ukey(self, path: str) -> str:
        return str(self.info(path)["version"])

    def isfile(self, path: str) -> bool:
        try:
            return bool(self.info(path)["type"] == "file")
        except (FileNotFoundError, PermissionError):  # S3 answers 403 for what it lacks.
            return False

    exists = isfile

    def isdir(self, path: str) -> bool:
        return not self.isfile(path)

    def find(self, path: str) -> list[str]:
        self.info(path)
        raise OSError("it is a web page, and not a table, a HATS catalogue or one of lupi's")

    def cat_file(self, path: str, start: int = 0, end: int | None = None) -> bytes:
        reply = self._get(path, f"{start}-{end - 1}" if end else None)
        return bytes(reply.content if reply.status_code == 206 else reply.content[start:end])

    def open(self, path: str) -> Any:
        if (about := self.info(path))["has_ranges"]:
            return AbstractBufferedFile(self, path, cache_type="none", size=about["size"])
        copy = tempfile.TemporaryFile()  # noqa: SIM115
        with self._get(path, None, stream=True) as reply:
            copy.writelines(reply.iter_content(1 << 20))
        copy.seek(0)
        return copy

    def _get(self, path: str, span: str | None, stream: bool = False) -> requests.Response:
        url, headers = path + self._query, {"Range": f"bytes={span}"} if span else {}

        def once() -> requests.Response:
            try:
                reply = self._session.get(
                    url, headers=headers, stream=stream, timeout=_TIMEOUT_SECONDS
                )
            except requests.RequestException as error:
                raise connection_failure(error) from None
            if reply.ok:
                return reply
            reply.close()
            lasting = PermissionError if reply.status_code < 404 else FileNotFoundError
            failure = Retry if reply.status_code in _PASSING else lasting
            raise failure(f"the server answered {reply.status_code} {reply.reason}")

        return retried(once, redact(path), retries=2, wait=1.5)
