"""A web server for one user's browser. It has the page, and the files that were named."""

import io
import itertools
import json
import os
import re
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socketserver import TCPServer
from typing import Any, BinaryIO
from urllib.parse import parse_qs, urlsplit

from .. import _native, remote
from ..datasets.formats.files import open_binary
from .arrays import Arrays, Json
from .peers import is_stranger

HOST = "127.0.0.1"
WEB = Path(_native.__file__).parent / "web"

_TEXT, _BYTES = "text/plain; charset=utf-8", "application/octet-stream"
_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css",
    ".js": "text/javascript",
    ".wasm": "application/wasm",
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'; "
    "img-src data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
# With any port, since a tunnel may have another.
_LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?", re.IGNORECASE)
_BLOCK_BYTES = 1 << 20
_OPEN_VISITS = 8  # older tabs must be reloaded


class Server(ThreadingHTTPServer):
    request_queue_size = 64
    allow_reuse_address = os.name != "nt"  # where it would share the port with another program

    def __init__(
        self,
        port: int,
        describe: Callable[[Arrays], Json],
        files: Mapping[str, str],
        explain: Callable[[Exception], str],
    ) -> None:
        """`files` has the location behind each URL. Port 0 is any that is free."""
        self._describe, self.files, self.explain = describe, files, explain
        self.visits: dict[int, Arrays] = {}
        self._numbers, self._lock = itertools.count(), threading.Lock()
        self._ready: Json | None = None
        self.page = {it.name: it for it in WEB.iterdir() if it.suffix in _TYPES}
        super().__init__((HOST, port), _Handler)

    def prepare(self, report: Callable[[Json], None]) -> None:
        """Begins the catalogue for the first loading of the page, while the browser starts."""

        def work() -> None:
            try:
                self._ready = self._visit()
                report(self._ready)
            finally:
                self._lock.release()

        self._lock.acquire()  # here, so that no request gets ahead of the thread
        threading.Thread(target=work, daemon=True).start()

    def catalogue(self) -> Json:
        """Each loading of the page opens the files anew, since they may have been replaced."""
        with self._lock:
            ready, self._ready = self._ready, None
            return ready or self._visit()

    def _visit(self) -> Json:
        number = next(self._numbers)
        if old := self.visits.pop(number - _OPEN_VISITS, None):
            old.close()
        self.visits[number] = Arrays(f"{number}/")
        return self._describe(self.visits[number])

    def server_close(self) -> None:
        super().server_close()
        for arrays in list(self.visits.values()):
            arrays.close()

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # without asking a name server for the host's name
        self.server_port = self.socket.getsockname()[1]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def handle(self) -> None:
        self._is_stranger = is_stranger(self.client_address, (HOST, self.server.server_port))
        with suppress(ConnectionError):  # the page has moved on
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_GET(self) -> None:
        if refusal := self._refusal():
            return self._say(HTTPStatus.FORBIDDEN, refusal)
        self._has_begun = False
        try:
            self._answer()
        except ConnectionError:
            raise
        except Exception as error:  # libraries raise almost anything on a damaged file
            if self._has_begun:
                self.close_connection = True
            else:
                self._say(HTTPStatus.UNPROCESSABLE_ENTITY, self.server.explain(error))

    def _refusal(self) -> str | None:
        host, site = self.headers.get("Host", ""), self.headers.get("Sec-Fetch-Site", "none")
        if not _LOOPBACK.fullmatch(host):
            return "this server answers only as localhost"
        is_link = self.path == "/" and self.headers.get("Sec-Fetch-Dest") == "document"
        if self.headers.get("Origin", f"http://{host}") != f"http://{host}" or not (
            site in ("none", "same-origin") or is_link
        ):
            return "this server answers only its own page"
        if self._is_stranger:
            return "this server answers only the user who started it"
        return None

    def _answer(self) -> None:
        url, server = urlsplit(self.path), self.server
        path = url.path.removeprefix("/") or "index.html"
        ends = [int(it) for box in parse_qs(url.query).get("box", ()) for it in box.split(",")]
        found = re.fullmatch(r"(\d+)/(values|labels|chunks)/(\d+)/?([\d.]*)", path)
        if asset := server.page.get(path):
            content = asset.read_bytes()
            if path == "index.html":
                content = content.replace(b"<body>", b"<body data-served>")
            self._send(io.BytesIO(content), _TYPES[asset.suffix])
        elif path == "catalogue.json":
            self._send(io.BytesIO(json.dumps(server.catalogue()).encode()), "application/json")
        elif location := server.files.get(path):
            with open_binary(location) as file:
                status = None if remote.is_url(location) else os.fstat(file.fileno())
                self._send(file, _BYTES, status and f'"{status.st_ino}-{status.st_mtime_ns}"')
        elif not found:
            self._say(HTTPStatus.NOT_FOUND, "there is no such file")
        elif arrays := server.visits.get(int(found[1])):
            self._read(arrays, found[2], int(found[3]), found[4], ends)
        else:
            raise LookupError("this tab has been open since before many others: reload it")

    def _read(self, arrays: Arrays, what: str, number: int, place: str, ends: list[int]) -> None:
        if what == "values":
            self._send(io.BytesIO(arrays.values(number, ends)), _BYTES)
        elif what == "labels":
            self._say(HTTPStatus.OK, arrays.label(number, ends))
        elif chunk := arrays.chunk(number, tuple(map(int, place.split(".")))):
            self._send(io.BytesIO(chunk), _BYTES)
        elif chunk is None:
            self._say(HTTPStatus.NOT_FOUND, "the chunk was never written")
        else:
            raise ValueError("a chunk is empty")

    def _send(self, file: BinaryIO, kind: str, version: str | None = None) -> None:
        size, status = file.seek(0, os.SEEK_END), HTTPStatus.OK
        start, stop, headers = 0, size, {"ETag": version} if version else {}
        if asked := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
            start, stop = int(asked[1]), min(int(asked[2] or size) + 1, size)
            if start >= stop:
                return self._say(HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE, "")
            headers["Content-Range"] = f"bytes {start}-{stop - 1}/{size}"
            status = HTTPStatus.PARTIAL_CONTENT
        self._begin(status, kind, stop - start, headers)
        file.seek(start)
        while start < stop:
            if not (block := file.read(min(stop - start, _BLOCK_BYTES))):
                raise OSError("the file has shrunk")
            start += self.wfile.write(block)

    def _say(self, status: HTTPStatus, text: str) -> None:
        self._begin(status, _TEXT, len(content := text.encode(errors="replace")), {})
        self.wfile.write(content)

    def _begin(self, status: HTTPStatus, kind: str, size: int, more: Mapping[str, str]) -> None:
        self._has_begun = True
        self.send_response(status)
        for name, value in {
            "Content-Type": kind,
            "Content-Length": str(size),
            **_HEADERS,
            **more,
        }.items():
            self.send_header(name, value)
        self.end_headers()
