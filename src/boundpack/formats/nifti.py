"""Reads and writes NIfTI 1 and 2. The header and its extensions are kept as bytes."""

import base64
from typing import Any

import numpy as np
from nibabel.nifti1 import Nifti1Header
from nibabel.nifti2 import Nifti2Header
from nibabel.spatialimages import HeaderDataError

from . import cf, references
from .dataset import Dataset
from .feed import Feed
from .files import Files
from .flat import NAME, Flat

_HEADER = "nifti_header"  # an attribute, in base64
_AXES = ("i", "j", "k", "time", "u", "v", "w")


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
        variable = flat.variable(exact=False)
        variable.attrs[_HEADER] = base64.b64encode(file.read(start)).decode()
    slope, intercept = header.get_slope_inter()
    if slope is not None and (slope, intercept) != (1, 0):
        variable.attrs.update(scale_factor=slope, add_offset=intercept)
    dataset = Dataset()
    dataset.add(NAME, variable, _AXES[: len(flat.shape)])
    return dataset


def write(path: str, dataset: Dataset, feed: Feed) -> None:
    variable = dataset.variables[references.only_variable(dataset)]
    if variable.dtype.kind == "b" or variable.dtype == np.float16:
        variable = cf.converted(variable, np.dtype("u1" if variable.dtype.kind == "b" else "f4"))
    packing = variable.meaning.packing
    marked = variable.numeric and variable.meaning.missing.marks
    # NIfTI has no fill value, and scales in float32.
    rounded = packing and any(np.float32(it) != it for it in packing[:2])
    if (marked and (packing or variable.dtype.kind == "f")) or (
        rounded and _HEADER not in variable.attrs
    ):
        variable, packing = cf.unpacked(variable), None
    if _HEADER in variable.attrs:
        header = _parse(before := base64.b64decode(variable.attrs[_HEADER]))
    else:
        header = Nifti1Header() if max(variable.shape, default=0) < 1 << 15 else Nifti2Header()
        header.set_data_offset(header.single_vox_offset)
        before = bytes(header.single_vox_offset)
    try:
        header.set_data_dtype(variable.dtype.newbyteorder(header.endianness))
        if header.get_data_shape() != variable.shape:
            header.set_data_shape(variable.shape or (1,))
    except HeaderDataError as error:
        raise ValueError(f"NIfTI cannot hold this array: {error}") from error
    if packing or header.get_slope_inter() != (None, None):
        header.set_slope_inter(*(packing[:2] if packing else (1, 0)))
    with open(path, "wb") as file:
        file.write(header.binaryblock + before[header.sizeof_hdr :])
        flat = Flat(path, len(before), header.get_data_dtype(), variable.shape, fortran=True)
        flat.write(file, feed.values(variable, fortran=True))
