"""Files and folders behind fsspec URLs. Requests outlast a restart of the server."""

from .client import DEEPEST, DRAFT_PREFIX, Entry, draft_name
from .folders import UNFINISHED, ZARR_ROOTS, marked_state, state_of, writing_folder
from .objects import (
    ReplacedError,
    blocks,
    entries,
    files_below,
    get,
    is_file,
    names,
    neighbours,
    put,
    read,
    read_ranges,
    rely_on,
    remove,
    require_writable,
    stat,
    stat_file,
    upload,
)
from .urls import (
    as_path,
    canonical,
    child,
    container,
    hiding_credentials,
    is_url,
    is_web,
    name_of,
    parent,
    shown,
    without_credentials,
)

__all__ = [
    "DEEPEST", "DRAFT_PREFIX", "UNFINISHED", "ZARR_ROOTS", "Entry", "ReplacedError", "as_path",
    "blocks", "canonical", "child", "container", "draft_name", "entries", "files_below", "get",
    "hiding_credentials", "is_file", "is_url", "is_web", "marked_state", "name_of", "names",
    "neighbours", "parent", "put", "read", "read_ranges", "rely_on", "remove", "require_writable",
    "shown", "stat", "stat_file", "state_of", "upload", "without_credentials", "writing_folder",
]  # fmt: skip
