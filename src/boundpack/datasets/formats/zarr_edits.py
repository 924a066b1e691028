"""Judges a Zarr store's metadata against the inventory: what is an append, and what is damage."""

from collections.abc import Iterator
from posixpath import join
from typing import Any

from .inventory import Finding
from .obstacles import listed
from .zarr_documents import CONSOLIDATED, INLINE, Document, structure
from .zarr_notes import NOTES
from .zarr_records import Record, attribute_digests


def differences(where: str, record: Record, document: Document) -> Iterator[Finding]:
    """Zarr and xarray grow an array, and xarray then replaces the attributes of its group."""
    old, new = record.structure, structure(document)
    fields = _differing(old, new)
    if "shape" in fields and _has_grown(old.get("shape"), new.get("shape")):
        fields.remove("shape")
        yield Finding("changed", where, f"it has grown from {old['shape']} to {new['shape']}")
    if fields:
        yield Finding("damaged", where, f"it has another {listed(fields)} than was written")
    digests = attribute_digests(document)
    names = _differing(record.attributes, digests)
    notes = record.attributes.get(NOTES)
    replaced = notes and NOTES not in digests and notes not in digests.values()
    if replaced and (names := [it for it in names if it != NOTES]):
        yield Finding("changed", where, f"an append has replaced the attribute {listed(names)}")
    elif names:
        yield Finding("damaged", where, f"the attribute {listed(names)} is not as it was written")


def _differing(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    return [name for name in old | new if old.get(name) != new.get(name)]


def _has_grown(old: Any, new: Any) -> bool:
    """Or stayed."""
    if not (isinstance(old, list) and isinstance(new, list) and len(old) == len(new)):
        return False
    return all(isinstance(b, int) and a <= b for a, b in zip(old, new))


def consolidated_differences(
    where: str,
    group: str,
    document: Document,
    nodes: dict[str, Document],
    records: dict[str, Record],
) -> Iterator[Finding]:
    """Each entry says what its group or array says now, or what it said before an append."""
    if (listing := document.get(CONSOLIDATED)) is None:
        return
    if not _is_listing(listing):
        yield Finding("damaged", where, "its consolidated metadata is damaged")
        return
    entries = {join(group, path): it for path, it in listing["metadata"].items()}
    inside = [it for it in records if it != group and it.startswith(join(group, ""))]
    wrong, stale = [it for it in inside if entries and it not in entries], list[str]()
    for path, entry in entries.items():
        node, record = nodes.get(path), records.get(path)
        if not isinstance(entry, dict) or not _is_listing(entry.get(CONSOLIDATED) or _EMPTY):
            wrong.append(path)
        elif node is None:
            wrong += [path] * (not record)  # if it is recorded, its loss is reported
        elif _said(entry) != _said(node):
            grown = "shape" not in node or _has_grown(entry.get("shape"), node["shape"])
            faults = record and any(it.kind == "damaged" for it in differences("", record, entry))
            (stale if grown and not faults else wrong).append(path)
    if wrong:
        yield Finding("damaged", where, f"its consolidated metadata is wrong about {listed(wrong)}")
    if stale:
        yield Finding("changed", where, f"its consolidated metadata is stale for {listed(stale)}")


_EMPTY = INLINE | {"metadata": {}}


def _is_listing(value: Any) -> bool:
    entries = value.get("metadata") if isinstance(value, dict) else None
    return isinstance(entries, dict) and value == INLINE | {"metadata": entries}


def _said(document: Document) -> tuple[Document, dict[str, str]]:
    return structure(document), attribute_digests(document)
