"""The other files that hold a dataset's values. HDF5 gives fill values for those it cannot open."""

import itertools
import os
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from importlib import import_module
from typing import Any

import h5py
from h5py import h5s

from ...hdf5 import FILTER_ID

_LZF = 32000  # which h5py brings
_MAX_NESTED = 16


def filters(array: Any) -> dict[int, Any]:
    """Their parameters, by number."""
    properties = array.id.get_create_plist()
    found = map(properties.get_filter, range(properties.get_nfilters()))
    return {number: parameters for number, _, parameters, _ in found}


def load_filters(array: Any) -> None:
    """netCDF may use zstd, bzip2 or blosc, which h5py's wheels lack."""
    numbers = filters(array)
    if any(it > h5py.h5z.FILTER_SCALEOFFSET and it not in (FILTER_ID, _LZF) for it in numbers):
        with suppress(ModuleNotFoundError):
            import_module("hdf5plugin")
    for number in numbers:
        if not h5py.h5z.filter_avail(number):
            raise LookupError(f"it needs the HDF5 filter {number}, which hdf5plugin may have")


def sources(array: Any, in_place: bool) -> list[str]:
    """Raises LookupError unless all can be read. A URL or a gzipped file is not `in_place`."""
    with ExitStack() as stack:
        search = _Search(stack, in_place)
        search.check(array, 0)
        return [*search.files, *search.raw]


def _covers(source: Any, properties: Any, mapping: int) -> bool:
    """HDF5 would read on past its end. A mapping without limit takes as much as there is."""
    mapped = properties.get_virtual_vspace(mapping)
    regular = mapped.get_select_type() == h5s.SEL_HYPERSLABS and mapped.is_regular_hyperslab()
    if regular and any(h5s.UNLIMITED in it for it in mapped.get_regular_hyperslab()):
        return True
    if not (needed := mapped.get_select_npoints()):
        return True
    if (taken := properties.get_virtual_srcspace(mapping)).get_select_type() == h5s.SEL_ALL:
        return bool(needed <= (source.size or 0))
    last, shape = taken.get_select_bounds()[1], source.shape or ()
    return len(last) == len(shape) and all(at < n for at, n in zip(last, shape))


class _Search:
    """Keeps the files open, as HDF5 will, since there may be more than a process can open."""

    def __init__(self, stack: ExitStack, in_place: bool) -> None:
        self._stack, self._in_place, self._checked = stack, in_place, set[Any]()
        self.files, self.raw = dict[str, Any](), list[str]()

    def check(self, array: Any, depth: int) -> None:
        if depth > _MAX_NESTED:
            raise LookupError("it is a virtual dataset whose sources lead back to it")
        if array.id in self._checked:
            return
        load_filters(array)
        for name, *_ in array.external or ():
            self._require_in_place(name)
            prefix = os.fsdecode(array.id.get_access_plist().get_efile_prefix())
            if not os.path.isfile(path := os.path.join(prefix, name)):
                raise LookupError(f"its values are in {name}, which is missing")
            self.raw.append(path)
        properties = array.id.get_create_plist()
        for n in range(properties.get_virtual_count() if array.is_virtual else 0):
            names = properties.get_virtual_filename(n), properties.get_virtual_dsetname(n)
            for source in self._series(array.file, *names):
                if not _covers(source, properties, n):
                    raise LookupError(
                        f"it is a virtual dataset, and its source {source.name} of "
                        f"{source.file.filename} is smaller than it expects"
                    )
                self.check(source, depth + 1)
        self._checked.add(array.id)

    def _require_in_place(self, name: str) -> None:
        if not self._in_place:
            raise LookupError(
                f"its values are in {name}, which HDF5 finds only from a local file that is not "
                "gzipped"
            )

    def _series(self, file: Any, *patterns: str) -> Iterator[Any]:
        """With %b in a name, the sources are numbered, and end before the first that is absent."""
        pieces = [it.split("%%") for it in patterns]
        for number in itertools.count():
            name, path = ("%".join(it.replace("%b", str(number)) for it in its) for its in pieces)
            holder = file if name == "." else self._open(file, name)
            source = None if holder is None else holder.get(path)
            if isinstance(source, h5py.Dataset):
                if source.file != holder:  # by an external link
                    self._require_in_place(path)
                    self.raw.append(source.file.filename)
                yield source
            elif not number:
                where = path if name == "." else f"{path} of {name}"
                raise LookupError(f"it is a virtual dataset, and its source {where} is missing")
            if source is None or not any("%b" in it for its in pieces for it in its):
                return

    def _open(self, file: Any, name: str) -> Any:
        """From the places that HDF5 tries, in its order."""
        self._require_in_place(name)
        folder, rest = os.path.dirname(file.filename), name
        if os.path.isabs(name):
            rest = os.path.basename(name)
        prefixes = os.environ.get("HDF5_VDS_PREFIX", "").replace("${ORIGIN}", folder or ".")
        folders = [*filter(None, prefixes.split(os.pathsep)), folder, ""]
        folders.append(os.path.dirname(os.path.realpath(file.filename)))
        places = [name] * os.path.isabs(name) + [os.path.join(it, rest) for it in folders]
        if (path := next(filter(os.path.isfile, places), None)) is None:
            return None
        if path not in self.files:
            try:
                self.files[path] = self._stack.enter_context(h5py.File(path, "r"))
            except OSError as error:
                raise LookupError(f"its source {path} cannot be opened ({error})") from error
        return self.files[path]
