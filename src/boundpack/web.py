"""Checks that a web server has sent the bytes that were asked for, which fsspec takes on trust."""

import re
from functools import partial
from typing import Any


def checking(url: str, short: bool = False) -> dict[str, Any]:
    """fsspec's options for that URL. Allow `short` replies only if the rest is then asked for."""
    if not (match := re.match(r"(.*::)?(https?)://", url)):
        return {}
    options = {"raise_for_status": partial(check_reply, short=short and not match[1])}
    return {match[2]: options} if match[1] else options


async def check_reply(reply: Any, short: bool, tag: object = None) -> None:
    """aiohttp calls it before the body is read. `tag` is the file's ETag, if it must keep that."""
    if reply.method != "GET" or reply.status >= 300:
        return
    server = f"the server of {reply.url.path}"
    if reply.status not in (200, 203, 206):
        raise OSError(f"{server} sent no content (status {reply.status})")
    if tag and reply.headers.get("ETag", tag) != tag:
        raise OSError(f"{server} has replaced the file while it was being read")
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
