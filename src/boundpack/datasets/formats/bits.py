"""Rows of unsigned samples of up to 32 bits, highest bit first, as PNG and TIFF store them."""

import numpy as np

from ..._util.dtypes import Array


def packed(rows: Array, depth: int) -> Array:
    """The bytes of each row, which is all of the axes but the first."""
    if (highest := int(rows.max())) >> depth:
        raise ValueError(f"the image has {depth} bits to a sample, which cannot hold {highest}")
    size = 1 if depth <= 8 else 2 if depth <= 16 else 4
    data = np.ascontiguousarray(rows, f">u{size}").reshape(len(rows), -1).view(np.uint8)
    if depth == 8 * size:
        return data
    if depth > 1:
        data = np.unpackbits(data, axis=1).reshape(len(rows), -1, 8 * size)[..., -depth:]
    return np.packbits(data.reshape(len(rows), -1), axis=1)


def unpacked(lines: Array, depth: int, count: int) -> Array:
    """The first `count` samples of each row of bytes, for a depth that is a power of two."""
    if depth >= 8:
        return lines.view(f">u{depth // 8}")
    shifts = np.arange(8 - depth, -1, -depth, dtype=np.uint8)
    return (lines[..., np.newaxis] >> shifts & (1 << depth) - 1).reshape(len(lines), -1)[:, :count]
