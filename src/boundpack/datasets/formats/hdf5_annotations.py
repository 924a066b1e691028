"""An HDF5 object's attributes, with notes of the forms that a writer would not choose by itself."""

from functools import partial
from posixpath import basename
from typing import Any

from h5py import h5a

from . import hdf5_attributes, hdf5_comments, notes
from .dataset import Attributes
from .hdf5_bookkeeping import BOOKKEEPING
from .hdf5_tree import Tree
from .hdf5_types import has_references, stored_dtype
from .notes import Notes

_BYTES = "latin-1"


def read(tree: Tree, path: str) -> Attributes:
    """What cannot be read is added to the tree's obstacles."""
    member, netcdf = tree.members[path], tree.as_netcdf
    attrs, forms, netcdf_forms = dict[str, Any](), dict[str, Any](), dict[str, Any]()
    old_names = notes.part(member.comment, "names")
    holds_characters = path in tree.arrays and tree.arrays[path].stored.kind == "S"
    for name, raw in member.attributes.items():
        # To netCDF, labels are an attribute like any other.
        if name in member.bookkeeping and not (netcdf and name == "DIMENSION_LABELS"):
            continue
        attribute = h5a.open(member.node.id, raw)
        try:
            value, form = hdf5_attributes.read(attribute, partial(tree.name_of, path), netcdf)
        except (LookupError, TypeError) as error:
            tree.obstacles[f"{path}@{name}"] = f"it is an attribute, and {error}"
            continue
        if name == "_FillValue" and isinstance(value, str) and holds_characters:
            value = value.encode() or b"\0"
        attrs[name] = value
        form |= {"name": raw.decode(_BYTES)} if raw != name.encode() else {}
        form |= {"named": at} if tree.types and (at := tree.type_path(attribute.get_type())) else {}
        if netcdf and not _refers(attribute, form):
            netcdf_forms[str(old_names.get(name, name))] = _netcdf_form(name, value, form)
        elif name in BOOKKEEPING or form != hdf5_attributes.default_form(value):
            forms[name] = form  # only with this does a writer let an attribute have such a name
    for name in notes.part(member.comment, "stand_ins"):
        forms.pop(name, None)
    attrs, spelled = hdf5_comments.restored(attrs, member.comment), basename(member.address)
    own = notes.some(
        attributes=forms,
        link=member.link,
        comment=member.comment.get("comment"),
        name=spelled != basename(path).encode() and spelled.decode(_BYTES),
    )
    attrs = notes.added(attrs, notes.HDF5, **own)
    return notes.added(attrs, notes.NETCDF, **notes.some(attributes=notes.some(**netcdf_forms)))


def _refers(attribute: Any, form: Notes) -> bool:
    said = form["type"]
    if isinstance(said, str):
        return said.startswith("STD_REF")
    return said["class"] != "string" and has_references(stored_dtype(attribute.get_type()))


def _netcdf_form(name: str, value: Any, form: Notes) -> Any:
    """Left to itself, netCDF4 writes a str as characters only if it is ASCII."""
    said = form["type"]
    if isinstance(said, str) or (name == "_FillValue" and said["class"] in ("string", "enum")):
        return None
    if said["class"] != "string" or "encoding" in form:
        return form
    usual = isinstance(value, bytes) or (isinstance(value, str) and value.isascii())
    if isinstance(value, list) or usual == bool(said["size"]):
        return None
    return "char" if said["size"] else "string"
