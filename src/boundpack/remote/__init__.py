"""Files and folders behind fsspec URLs. Requests outlast a restart of the server."""

from .client import Entry
from .objects import (
    ReplacedError,
    blocks,
    download,
    entries,
    files_below,
    get,
    put,
    read,
    read_ranges,
    remove,
    require_writable,
    stat,
    upload,
)
from .urls import (
    as_path,
    canonical,
    child,
    container,
    hiding_credentials,
    is_url,
    name_of,
    parent,
    shown,
    without_credentials,
)

__all__ = [
    "Entry", "ReplacedError", "as_path", "blocks", "canonical", "child", "container", "download",
    "entries", "files_below", "get", "hiding_credentials", "is_url", "name_of", "parent", "put",
    "read", "read_ranges", "remove", "require_writable", "shown", "stat", "upload",
    "without_credentials",
]  # fmt: skip
