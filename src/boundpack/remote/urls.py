"""URLs as text. Only those of the web have escapes and queries; in all others a key is literal."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote, unquote

_WEB = re.compile(r"(?P<head>(?:\w+::)*https?://[^?#]*)(?P<tail>.*)", re.DOTALL)
_CHAIN = re.compile(r"::(?=(?:\w+::)*[A-Za-z][\w+.-]+://)")
_ARCHIVES = ("zip://", "tar://", "libarchive://", "reference://")  # any path may follow their ::
# A password may hold slashes, so it is told from a port by more than digits.
_USER = re.compile(r"(?<=://)[^/\s:@\[]*:(?!:|\d*/)[^\s@]*@(?:[^/\s@]*@)*|(https?://)[^/\s]*@")
_QUERY = re.compile(r"(https?://[^\s?]*)\?\S*?(?=[:,;)'\"]*(?:\s|$))")


def is_url(text: str) -> bool:
    return bool(re.match(r"(\w+::)*[A-Za-z][\w+.-]+://", text))


def is_web(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def is_chained(url: str) -> bool:
    """As in zip://a.nc::s3://bucket/all.zip, or simplecache::s3://bucket/a.nc."""
    return len(_links(url)) > 1


def _links(url: str) -> list[str]:
    return url.split("::") if url.startswith(_ARCHIVES) else _CHAIN.split(url)


def as_path(location: str) -> str:
    """A file:// URL becomes the path that it names. Any other location stays as it is."""
    if (match := re.match(r"(?:file|local)://(.*)", location, re.DOTALL)) is None:
        return location
    return os.path.abspath(os.path.expanduser(match[1]))


def _split(url: str) -> tuple[str, str]:
    """What ends in the path, and the query or the outer links of a chain."""
    if web := _WEB.fullmatch(url):
        return web["head"], web["tail"]
    links = _links(url)
    head = "::".join(links[: next(n for n, it in enumerate(links, 1) if "://" in it)])
    return head, url.removeprefix(head)


def child(url: str, relative_path: str) -> str:
    """It joins paths too."""
    if not is_url(url):
        return os.path.join(url, relative_path)
    head, tail = _split(url)
    inner = quote(relative_path) if _WEB.match(url) else relative_path
    return f"{head.removesuffix('/')}/{inner}{tail}"


def parent(url: str) -> str | None:
    """None of a bucket or a server."""
    head, tail = _split(url)
    scheme, _, path = head.partition("://")
    folder, slash, _ = path.rstrip("/").rpartition("/")
    rooted = path and (scheme == "memory" or (tail and not _WEB.match(url)))
    return f"{scheme}://{folder}{tail}" if slash or rooted else None


def name_of(location: str) -> str:
    """The last part of a path or URL, which holds no credentials."""
    if not is_url(location):
        return os.path.basename(os.path.normpath(location))
    name = _split(shown(location))[0].rstrip("/").rpartition("/")[2]
    return unquote(name) if _WEB.match(location) else name


def canonical(location: str) -> str:
    """One spelling for each file, as far as text and local links can tell."""
    if not is_url(location := as_path(location)):
        return os.path.realpath(location)
    if cached := re.fullmatch(r"(?:\w+::)+(.*)", location, re.DOTALL):
        return canonical(cached[1])
    head, tail = _split(_USER.sub(r"\1", location))
    scheme, _, path = head.partition("://")
    scheme = {"s3a": "s3", "gcs": "gs", "az": "abfs"}.get(scheme, scheme)
    return f"{scheme}://{unquote(path).rstrip('/') if is_web(head) else path.strip('/')}{tail}"


def container(location: str) -> str:
    """The file that a chain reads from in the end."""
    return _links(location)[-1] if is_url(location) else location


def shown(location: str) -> str:
    """Without its user, password and query, any of which may be a credential."""
    if not is_url(location):
        return location
    return re.sub(r"(https?://[^?]*)\?.*", r"\1", _USER.sub(r"\1", location), flags=re.DOTALL)


def without_credentials(text: str) -> str:
    """Each URL in it is as `shown` gives it."""
    return _QUERY.sub(r"\1", _USER.sub(r"\1", text))


@contextmanager
def hiding_credentials() -> Iterator[None]:
    """From the messages of errors."""
    try:
        yield
    except Exception as error:
        error.args = tuple(without_credentials(it) if type(it) is str else it for it in error.args)
        raise
