"""Reads and writes NIfTI 1 and 2. The header and its extensions are kept as bytes."""

import base64
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from posixpath import basename
from typing import Any

import numpy as np
from nibabel.nifti1 import Nifti1Header
from nibabel.nifti2 import Nifti2Header
from nibabel.spatialimages import HeaderDataError

from ..._util.boxes import Box
from ..._util.dtypes import Array
from . import cf, nifti_extensions, references
from .dataset import Attributes, Dataset, Piece, Variable
from .files import Files
from .loss import record
from .raw import NAME, Flat, as_floats_if_missing, trailing
from .write_source import Feed

_HEADER = "nifti_header"  # an attribute, in base64
_AXES = ("i", "j", "k", "time", "u", "v", "w")
# Intents: labels, NeuroNames, a mesh's points, triangles and node indices, and CIFTI's labels.
_EXACT = {1002, 1003, 1008, 1009, 2002, 3007}
_CIFTI = range(3000, 3100)  # intents whose axes an extension describes
_PLACING = ("qform_code", "sform_code", "xyzt_units", "intent_code")
_MEASURING = (
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("srow_x", "srow_y", "srow_z", "intent_p1", "intent_p2", "intent_p3"),
)
_INCIDENTAL = ("descrip", "aux_file", "intent_name", "cal_min", "cal_max", "slice_code")


def _parse(data: bytes) -> Any:
    kind: Any = Nifti2Header if data[4:5] == b"n" and data[6:8] == b"2\0" else Nifti1Header
    return kind(data[: kind.sizeof_hdr], check=False)


def read(path: str, files: Files) -> Dataset:
    with open(path, "rb") as file:
        header = _parse(file.read(Nifti2Header.sizeof_hdr))
        if header["magic"] != header.single_magic:
            raise ValueError("it is the header of a .hdr and .img pair: save them as one .nii")
        file.seek(0)
        start = max(header.get_data_offset(), header.single_vox_offset)
        flat = Flat(path, start, header.get_data_dtype(), header.get_data_shape(), fortran=True)
        variable = flat.variable(exact=int(header["intent_code"]) in _EXACT)
        variable.attrs[_HEADER] = base64.b64encode(before := file.read(start)).decode()
    if (scaling := _scaling(header)) != (1, 0):
        variable.attrs.update(scale_factor=scaling[0], add_offset=scaling[1])
    variable.attrs.update(record(nifti_extensions.stated(header, before[header.sizeof_hdr :]), {}))
    dataset = Dataset(obstacles=trailing(path, flat.end))
    dataset.add(NAME, variable, _AXES[: len(flat.shape)])
    return dataset


def _scaling(header: Any) -> tuple[float, float]:
    slope, intercept = header.get_slope_inter()
    return (1, 0) if slope is None else (slope, intercept)


def shared(owners: Sequence[Attributes]) -> Attributes:
    """What is true of joined files, from the attributes of a variable in each."""
    if not all(_HEADER in it for it in owners):
        return {}
    before, *others = (base64.b64decode(it[_HEADER]) for it in owners)
    header = _parse(before)
    if int(header["intent_code"]) in _CIFTI:
        raise ValueError("CIFTI files describe their axes in an extension, which cannot be joined")
    extensions = before[header.sizeof_hdr :]
    for data in others:
        other = _parse(data)
        spacing = np.s_[: min(header["dim"][0], other["dim"][0], 4) + 1]
        pairs = [(header[it], other[it]) for it in _MEASURING]
        pairs.append((header["pixdim"][spacing], other["pixdim"][spacing]))
        if any(header[it] != other[it] for it in _PLACING) or not all(
            np.allclose(*it, rtol=1e-6, atol=1e-6, equal_nan=True) for it in pairs
        ):
            raise ValueError("their affines, voxel sizes, units or intents differ")
        for field in _INCIDENTAL:
            if header[field] != other[field]:
                header[field] = np.zeros_like(header[field])
        theirs = nifti_extensions.lasting(other, data[other.sizeof_hdr :])
        if theirs != nifti_extensions.lasting(header, extensions):
            header.set_data_offset(header.single_vox_offset)
            extensions = bytes(header.single_vox_offset - header.sizeof_hdr)
    return {_HEADER: base64.b64encode(header.binaryblock + extensions).decode()}


def gist(text: str) -> tuple[Any, ...]:
    """What a faithful copy keeps of a header. Its cells may be unpacked."""
    header = _parse(data := base64.b64decode(text))
    for field in ("datatype", "bitpix", "scl_slope", "scl_inter", "vox_offset"):
        header[field] = 0
    return header.binaryblock, nifti_extensions.lasting(header, data[header.sizeof_hdr :])


def as_written(dataset: Dataset) -> Dataset:
    """With the axes and the header that joined volumes have in a NIfTI file."""
    variables = dict(dataset.variables)
    for name, it in dataset.variables.items():
        if (turned := _space_first(it)) is not it:
            header, extensions = _prelude(turned)
            attrs = it.attrs | {_HEADER: base64.b64encode(header.binaryblock + extensions).decode()}
            variables[name] = replace(turned, dims=_AXES[: len(turned.shape)], attrs=attrs)
    return replace(dataset, variables=variables)


def _space_first(variable: Variable) -> Variable:
    """The affine maps the first three axes, but a join puts its new one in front."""
    names = list(map(basename, variable.dims))
    if _HEADER not in variable.attrs or _AXES[0] not in names:
        return variable
    order: list[int | None] = [names.index(it) if it in names else None for it in _AXES[:3]]
    order += (names.index(it) for it in _AXES[3:] if it in names)
    order += (axis for axis in range(len(names)) if axis not in order)
    while order[-1] is None:
        order.pop()
    if order == [*range(len(names))]:
        return variable

    def turned(sides: Sequence[Any], absent: Any) -> tuple[Any, ...]:
        return tuple(absent if axis is None else sides[axis] for axis in order)

    def piece(box: Box) -> Piece:
        source = tuple(box[order.index(axis)] for axis in range(len(names)))
        return partial(_turn, variable.piece(source), order)

    return replace(
        variable,
        dims=turned(variable.dims, ""),
        shape=turned(variable.shape, 1),
        grain=variable.grain and turned(variable.grain, 1),
        piece=piece,
    )


def _turn(piece: Piece, order: Sequence[int | None], files: Files) -> Array:
    values = piece(files).transpose([axis for axis in order if axis is not None])
    return np.expand_dims(values, [at for at, axis in enumerate(order) if axis is None])


def _prelude(variable: Variable) -> tuple[Any, bytes]:
    """The header for this type and shape, and what lies between it and the cells."""
    if _HEADER in variable.attrs:
        header = _parse(before := base64.b64decode(variable.attrs[_HEADER]))
    else:
        header = Nifti1Header() if max(variable.shape, default=0) < 1 << 15 else Nifti2Header()
        header.set_data_offset(header.single_vox_offset)
        before = bytes(header.single_vox_offset)
    if not variable.dtype.names or variable.dtype.names != header.get_data_dtype().names:
        header.set_data_dtype(variable.dtype.newbyteorder(header.endianness))
    if header.get_data_shape() != variable.shape:
        if int(header["intent_code"]) in _CIFTI:
            raise HeaderDataError("its CIFTI extension describes another shape")
        added = np.s_[len(header.get_data_shape()) + 1 :]
        header.set_data_shape(variable.shape or (1,))
        header["pixdim"][added][header["pixdim"][added] == 0] = 1
    return header, before[header.sizeof_hdr :]


def _chosen(dataset: Dataset) -> Variable:
    return _space_first(cf.in_common_type(dataset.variables[references.only_variable(dataset)]))


def refusals(dataset: Dataset) -> dict[str, str]:
    try:
        _prelude(_chosen(dataset))
    except HeaderDataError as error:
        return {references.only_variable(dataset): f"{error}, so write a .nc or .h5"}
    return {}


def write(path: str, dataset: Dataset, feed: Feed) -> None:
    variable = as_floats_if_missing(_chosen(dataset), feed.files)
    if packing := variable.meaning.packing:
        # nibabel unpacks in float64, by factors that NIfTI-1 holds as float32.
        field = _prelude(variable)[0]["scl_slope"].dtype.type
        with np.errstate(over="ignore"):
            exact = all(field(it) == it for it in packing[:2])
        if not (
            exact and packing.steady and (packing.dtype == float or variable.dtype.kind == "f")
        ):
            variable, packing = cf.unpacked(variable), None
    header, extensions = _prelude(variable)
    extensions = nifti_extensions.stating(header, extensions, variable.attrs)
    scaling = packing[:2] if packing else (1, 0)
    if variable.numeric and scaling != _scaling(header):
        header.set_slope_inter(*scaling)
    with open(path, "wb") as file:
        file.write(header.binaryblock + extensions)
        flat = Flat(path, file.tell(), header.get_data_dtype(), variable.shape, fortran=True)
        flat.write(file, feed.values(variable, fortran=True))
