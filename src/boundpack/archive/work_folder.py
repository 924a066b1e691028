"""The hidden folder of a run that writes a tree: its lock, its journal and its drafts."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from posixpath import join

from filelock import FileLock, Timeout

from .manifest import JOURNAL, WORK
from .trees import Item, LocalTree, Tree

_LOCK = join(WORK, "lock")


@contextmanager
def working_in(tree: Tree, top: Item) -> Iterator[str]:
    """Marks the tree as unfinished, until `WORK` is removed. Gives a local folder for drafts."""
    with ExitStack() as stack:
        if isinstance(tree, LocalTree):
            tree.open_folder(Item("", "folder", mode=None if top.path else top.mode))
            tree.open_folder(Item(WORK, "folder", mode=0o700))
            try:
                stack.enter_context(FileLock(tree.location(_LOCK), timeout=0))
            except Timeout:
                raise ValueError(f"another run is at work on {tree.root}") from None
            tree.open_folder(Item(JOURNAL, "folder"))
            stack.callback(_sweep, tree)
            _sweep(tree)
            yield tree.location(WORK)
        else:
            tree.write(_LOCK, b"")
            yield stack.enter_context(tempfile.TemporaryDirectory(prefix="boundpack-"))


def _sweep(tree: LocalTree) -> None:
    """Removes the drafts of jobs that were stopped."""
    for it in list(tree.entries(WORK)) if tree.item(WORK) else ():
        if it.path not in (_LOCK, JOURNAL):
            tree.remove(it.path)


def scratch_of(tree: Tree) -> "tempfile.TemporaryDirectory[str]":
    """For one job. On a disk it is within the tree, so that a draft can be moved into place."""
    return tempfile.TemporaryDirectory(
        dir=tree.location(WORK) if isinstance(tree, LocalTree) else None
    )
