"""Web servers, with checks that they have sent what was asked for, which fsspec takes on trust."""

import errno
import html
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Self
from urllib.parse import unquote, urljoin, urlsplit

import aiohttp
from fsspec.asyn import sync

from .client import BLOCK_BYTES, DEEPEST, Client, Entry, Reply, nanoseconds
from .retrying import PassingError
from .urls import child, name_of, shown

FAULT_SECONDS = 10.0  # for a server that is up, yet fails
_PAST_THE_END = 416
_NO_LISTINGS = (errno.ENOENT, errno.EACCES, errno.ENOTSUP)
_LINK = re.compile(r"""<a\s[^>]*?href\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s>]+))""", re.IGNORECASE)


def options() -> dict[str, Any]:
    """aiohttp would allow any reply five minutes, whether it is large or never comes."""
    timeout = aiohttp.ClientTimeout(total=None, sock_connect=10, sock_read=60)
    return {"raise_for_status": check_reply, "timeout": timeout}


async def check_reply(reply: Any, short: bool = False) -> None:
    """aiohttp calls it before the body is read. A `short` one does if the rest is then fetched."""
    if reply.method != "GET" or reply.status >= 300:
        return
    server = f"the server of {reply.url.path}"
    if reply.status not in (200, 203, 206):
        raise OSError(f"{server} sent no content (status {reply.status})")
    asked = reply.request_info.headers.get("Range", "bytes=0-")
    first, last = asked.removeprefix("bytes=").split("-")
    sent = re.match(r"bytes[ =](\d+)-(\d+)(?:/(\d+))?", reply.headers.get("Content-Range", ""))
    if not sent:
        if reply.status != 206 and first != "0":
            raise OSError(f"{server} ignores byte ranges")
        return
    start, stop = int(sent[1]), int(sent[2]) + 1
    size = int(sent[3] or stop)
    wanted_start = int(first) if first else max(size - int(last), 0)
    wanted_stop = min(int(last) + 1, size) if first and last else size
    may_be_short = short and bool(first and last)
    if start != wanted_start or (stop < wanted_stop and not may_be_short):
        raise OSError(f"{server} sent bytes {sent[1]}-{sent[2]} when asked for {asked}")


class WebClient(Client):
    def _explained(self, error: Exception) -> OSError:
        if isinstance(error, aiohttp.ClientSSLError):
            return OSError(errno.EIO, str(error))
        if isinstance(error, aiohttp.ClientPayloadError):
            return PassingError("the server's reply has broken off", FAULT_SECONDS)
        if not isinstance(error, aiohttp.ClientResponseError):
            return super()._explained(error)
        if error.status in (404, 410):
            return super()._explained(FileNotFoundError())
        reason = f"the server answers {error.status} {error.message}"
        if error.status in (408, 429, 500, 502, 503, 504):
            return PassingError(reason, FAULT_SECONDS)
        numbers = dict.fromkeys((400, 405, 501), errno.ENOTSUP) | {403: errno.EACCES}
        return OSError(numbers.get(error.status, errno.EIO), reason)

    async def _open(
        self, method: str, url: str, span: str | None = None, plain: bool = True
    ) -> Any:
        """Sizes and places count a file's own bytes only if it is sent `plain`."""
        how = self.system.kwargs | {"raise_for_status": False, "allow_redirects": True}
        how["headers"] = dict(how.get("headers", {}))
        how["headers"] |= {"Accept-Encoding": "identity"} if plain else {}
        how["headers"] |= {"Range": f"bytes={span}"} if span else {}
        session = await self.system.set_session()
        reply = await session.request(method, self.system.encode_url(url), **how)
        if not (span and reply.status == _PAST_THE_END):
            reply.raise_for_status()
        return reply

    def stat(self) -> Entry | None:
        async def headers(method: str) -> Entry:
            async with await self._open(method, self.path) as reply:
                if reply.url.path.endswith("/") and _is_page(reply):
                    return Entry(name_of(self.url), True, 0)
                time = None
                with suppress(KeyError, ValueError):
                    time = nanoseconds(parsedate_to_datetime(reply.headers["Last-Modified"]))
                return Entry(name_of(self.url), False, _size(reply), time, _tag(reply))

        def attempt() -> Entry:
            with suppress(aiohttp.ClientResponseError):  # a signed URL allows GET alone
                if (entry := sync(self.system.loop, headers, "HEAD")).size >= 0:
                    return Entry(*entry)
            return Entry(*sync(self.system.loop, headers, "GET"))

        with suppress(FileNotFoundError):
            return self.request(attempt)
        return None

    def is_file(self) -> bool:
        with suppress(PermissionError):  # as a server that lists nothing may say of absent files
            return super().is_file()
        return False

    def files_among(self, names: Sequence[str]) -> list[str]:
        if "?" in self.url:  # a query is meant for one file, and may get it under any name
            return []
        listed = self._links()
        return super().files_among([it for it in names if not listed or it in listed])

    def names(self) -> list[str] | None:
        return None if (links := self._links()) is None else sorted(links)

    def _links(self) -> dict[str, bool] | None:
        """Those of its page that lead one level down, and whether each ends in a slash."""

        async def page() -> tuple[str, str]:
            async with await self._open("GET", child(self.path, "")) as reply:
                text = await reply.text(errors="replace") if _is_page(reply) else ""
                return reply.url.raw_path, text

        try:
            folder, text = self.request(lambda: sync(self.system.loop, page))
        except OSError as error:
            if error.errno in _NO_LISTINGS:
                return None
            raise
        links, host = dict[str, bool](), urlsplit(self.path).hostname
        for spellings in _LINK.findall(text):
            link = urlsplit(urljoin(folder, html.unescape("".join(spellings))))
            outer, _, name = link.path.rstrip("/").rpartition("/")
            if link.hostname in (None, host) and unquote(outer) == unquote(folder).rstrip("/"):
                links[unquote(name)] = link.path.endswith("/")
        return {name: it for name, it in links.items() if name not in ("", ".", "..")}

    def _inner(self, name: str) -> Self:
        return type(self)(url := child(self.url, name), self.system, url, self.halt)

    def entries(self) -> Iterator[Entry]:
        if (links := self._links()) is None and (top := self.stat()) and top.is_folder:
            raise OSError(errno.ENOTSUP, "the server does not list it", shown(self.url))
        for name, is_folder in sorted((links or {}).items()):
            entry = Entry(name, True, 0) if is_folder else self._inner(name).stat()
            yield entry or Entry(name, False, -1)  # even a broken link is not left out unseen

    def files_below(self, depth: int = 0) -> Iterator[Entry]:
        if depth > DEEPEST:
            raise ValueError(f"the folders of {shown(self.url)[:80]} link back to themselves")
        for entry in self.entries():
            if entry.is_folder:
                inside = self._inner(entry.name).files_below(depth + 1)
                yield from (it._replace(name=f"{entry.name}/{it.name}") for it in inside)
            else:
                yield entry

    def read(self, start: int | None, stop: int | None) -> Reply:
        async def fetch(span: str | None) -> tuple[Reply, bool]:
            async with await self._open("GET", self.path, span, plain=bool(span)) as reply:
                if reply.status == _PAST_THE_END:
                    return Reply(b"", None), True
                await check_reply(reply, short=True)
                if reply.status != 206 and stop is not None:  # the whole file is on its way
                    return Reply(await _take(reply, stop + 1), _tag(reply)), True
                end = re.search(r"-(\d+)/(\d+)", reply.headers.get("Content-Range", ""))
                is_last = bool(end and int(end[1]) + 1 == int(end[2]))
                return Reply(await reply.read(), _tag(reply)), is_last

        if start is None or stop is None:
            span = None if start is None else f"{start}-" if start >= 0 else str(start)
            return Reply(*sync(self.system.loop, fetch, span)[0])
        pieces: list[Reply] = []
        is_last = False
        while start < stop and not is_last:  # a server may send less than it was asked for
            piece, is_last = sync(self.system.loop, fetch, f"{start}-{stop - 1}")
            if len(piece.data) > stop - start:
                raise OSError(errno.ESPIPE, "the server ignores byte ranges")
            if not (piece.data or is_last):
                raise OSError("the server sent none of the bytes that were asked for")
            if pieces and piece.data and piece.tag != pieces[0].tag:
                raise OSError("it has been replaced while it was being read")
            pieces.append(piece)
            start += len(piece.data)
        return Reply(b"".join(it.data for it in pieces), pieces[0].tag)

    def stream(self, start: int) -> Generator[Reply, None, None]:
        loop = self.system.loop
        reply = sync(loop, self._open, "GET", self.path, f"{start}-" if start else None)
        try:
            if reply.status == _PAST_THE_END:
                raise OSError("it has been replaced while it was being read")
            if reply.status == 206 or not start:
                sync(loop, check_reply, reply)
            at = start if reply.status == 206 else 0  # without ranges, the start is sent again
            version = _tag(reply) or reply.headers.get("Last-Modified")
            while data := sync(loop, _take, reply, BLOCK_BYTES):
                if (at := at + len(data)) > start:
                    yield Reply(data[max(len(data) - (at - start), 0) :], version)
            if _size(reply) < 0:  # a reply without a length ends when its connection does
                entry = self.stat()
                if entry and at < entry.size:
                    raise OSError(f"the server sent {at:,} of its {entry.size:,} bytes")
            elif at < start:
                raise OSError("it has been replaced while it was being read")
        finally:
            loop.call_soon_threadsafe(reply.release)


async def _take(reply: Any, size: int) -> bytes:
    """Fewer only at the end."""
    pieces = []
    while size and (piece := await reply.content.read(size)):
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)


def _is_page(reply: Any) -> bool:
    return bool(reply.content_type == "text/html" or "Content-Type" not in reply.headers)


def _size(reply: Any) -> int:
    is_plain = reply.headers.get("Content-Encoding", "identity") in ("identity", "")
    return int(reply.headers.get("Content-Length", -1)) if is_plain else -1


def _tag(reply: Any) -> str | None:
    tag: str | None = reply.headers.get("ETag")
    return tag
