"""Tells the .h5 stores in which the first release swapped the bytes of big-endian rows.

It took such rows from h5py, which calls them native, and so swapped them in each file that it
wrote: a store has them wrong, and what was decompressed from it has them right again.
"""

from collections.abc import Collection
from typing import Any

import h5py

from ...hdf5 import FILTER_ID
from .hdf5_sources import filters
from .notes import Notes


def is_from_release(nodes: Collection[Any], comments: Collection[Notes]) -> bool:
    """It tracked the order of every object's attributes, and wrote no comment and no time.

    Later writers leave a comment on a dataset with such rows.
    """
    if any(comments) or not all(isinstance(it, h5py.Group | h5py.Dataset) for it in nodes):
        return False
    # Bare dimensions, which it did not track, are scales.
    others = (it for it in nodes if not (isinstance(it, h5py.Dataset) and it.is_scale))
    lists = (it.id.get_create_plist() for it in others)
    return all(it.get_attr_creation_order() and not it.get_obj_track_times() for it in lists)


def is_compressed(arrays: Collection[Any]) -> bool:
    """Otherwise a store cannot be told from what was decompressed from it."""
    return any(FILTER_ID in filters(it) for it in arrays)
